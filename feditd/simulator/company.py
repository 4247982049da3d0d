"""A whole company from one seed: its site file, its events and its answer key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import polars as pl

from feditd.config import PersonSettings, Site
from feditd.dates import to_day
from feditd.simulator import activities as do
from feditd.simulator import cloud
from feditd.simulator.activities import Activity
from feditd.simulator.lookalikes import LOOKALIKES
from feditd.simulator.person import HOUR, JOB_EPISODES, Employee, PlannedEvents
from feditd.simulator.routine import Culture, hire, write_routine
from feditd.simulator.scenarios import SCENARIOS
from feditd.simulator.shared_targets import shared_targets
from feditd.stream.events import EVENT, Action
from feditd.stream.vocabulary.behaviours import SOURCES

_OFFICES = ("Europe/London", "America/New_York", "Europe/Berlin", "Asia/Kolkata", "Asia/Tokyo")
_QUIET_START_DAYS = 21
_OFFICE_NETWORK = 1 << 16


@dataclass(frozen=True)
class Plan:
    seed: int = 0
    people: int = 100
    days: int = 120
    first_day: date = date(2025, 1, 6)
    insiders: float = 0.1  # as a share of the people
    scenarios: Sequence[str] = tuple(SCENARIOS)
    attacks_begin: tuple[int, int] | None = None  # between these days of the simulation
    sources: frozenset[str] = frozenset(SOURCES)
    outages: Mapping[str, range] = field(default_factory=dict)  # the days on which a source is silent
    unlogged: frozenset[Activity] = frozenset()  # what the site's sources do not record
    volume: float = 1
    night_shifts: float | None = None  # a share of the people, whatever their role


@dataclass(frozen=True)
class Company:
    site: Site
    events: pl.DataFrame  # in time order
    malicious: pl.DataFrame  # `user`, `day` (a local date) and `scenario`, for each day with an attack's event
    job_searches: pl.DataFrame  # the same for days of looking for another job, which is no attack
    teams: Mapping[str, str] = field(default_factory=dict)  # by account


def simulate(plan: Plan) -> Company:
    """The same plan always gives the same company."""
    rng = np.random.default_rng([plan.seed, 0])
    weekdays = (plan.first_day.weekday() + np.arange(plan.days)) % 7
    culture = Culture.draw(rng, weekdays, plan.volume, plan.night_shifts, in_cloud=cloud.SOURCE in plan.sources)
    possible = [name for name in plan.scenarios if plan.sources.intersection(SCENARIOS[name].shows_in)]
    insiders = rng.permutation(plan.people)[: round(plan.people * plan.insiders) if possible else 0]
    offset = int(rng.integers(len(SCENARIOS)))
    scenario_of = {int(number): possible[(at + offset) % len(possible)] for at, number in enumerate(insiders)}
    zones = rng.choice(_OFFICES, plan.people, p=[0.7, 0.12, 0.08, 0.06, 0.04])

    people = [_simulate_person(number, plan, culture, scenario_of.get(number)) for number in range(plan.people)]
    staff = pl.DataFrame(
        {
            "user": [f"{person.role}{person.number:04}" for person in people],
            "zone": zones,
        }
    )
    abroad = staff.filter(pl.col("zone") != _OFFICES[0]).select("user", "zone")
    site = Site(
        timezone=_OFFICES[0],
        internal_domains=(do.DOMAIN,),
        competitor_domains=do.COMPETITORS,
        people={user: PersonSettings(timezone=zone) for user, zone in abroad.iter_rows()},
    )
    log = _log(people, staff, plan)
    days = log.select("user", day=pl.col("wall").dt.date(), scenario="episode").drop_nulls().unique().sort(pl.all())
    searching = pl.col("scenario").is_in(JOB_EPISODES)
    events = pl.concat([EVENT.to_frame(), log], how="diagonal_relaxed").select(EVENT.names()).cast(EVENT)
    teams = dict(zip(staff["user"], (person.role for person in people), strict=True))
    return Company(site, events, days.filter(~searching), days.filter(searching), teams)


def _simulate_person(number: int, plan: Plan, culture: Culture, scenario: str | None) -> Employee:
    rng = np.random.default_rng([plan.seed, 1, number])
    person = hire(
        number, max(plan.people, 40), culture, rng, SCENARIOS[scenario].role if scenario and number % 2 else None
    )
    for episode, yearly in (LOOKALIKES | (cloud.LOOKALIKES if culture.cloud else {})).items():
        for first in rng.integers(0, plan.days, rng.poisson(yearly * plan.days / 365)):
            episode(person, int(first))
    if scenario:
        hired = int(person.works.argmax())
        earliest, latest = plan.attacks_begin or (hired + _QUIET_START_DAYS, plan.days - 10)
        person.episode = scenario
        SCENARIOS[scenario].write(
            person, min(int(rng.uniform(earliest, max(earliest, latest))), plan.days - 1), plan.sources
        )
        person.episode = None
    write_routine(person)
    return person


def _log(people: list[Employee], staff: pl.DataFrame, plan: Plan) -> pl.DataFrame:
    """Turn planned events into the events that the site's sources record."""
    entries: list[tuple[int, PlannedEvents]] = [
        (person.number, entry)
        for person in people
        for entry in person.planned
        if entry.activity.source in plan.sources and entry.activity not in plan.unlogged
    ]
    activities = list(dict.fromkeys(entry.activity for _, entry in entries))
    lengths = [len(entry.times) for _, entry in entries]
    kind = np.repeat([activities.index(entry.activity) for _, entry in entries], lengths)
    times, hosts, addresses, targets, sizes = (
        np.concatenate([getattr(entry, name) for _, entry in entries])
        for name in ("times", "hosts", "addresses", "targets", "sizes")
    )
    choices = np.array([max(len(activity.targets), 1) for activity in activities])
    all_targets = pl.Series([target for a in activities for target in a.targets or (None,)], dtype=pl.String)
    texts = dict.fromkeys(("source", "category", "label", "risk", "grantee", "shared"), pl.String)
    fields = {"action": Action, "attachments": pl.Int64, "failed": pl.Boolean, "blocked": pl.Boolean} | texts
    table = pl.DataFrame([[getattr(a, name) for name in fields] for a in activities], fields, orient="row")
    log = pl.concat([staff[np.repeat([number for number, _ in entries], lengths)], table[kind]], how="horizontal")
    log = log.with_columns(
        second=times.astype(np.int64),
        number=np.repeat([number for number, _ in entries], lengths),
        machine=hosts,
        address_number=addresses % (1 << 17),
        target=all_targets.gather((choices.cumsum() - choices)[kind] + targets % choices[kind]),
        size=pl.Series(sizes.astype(np.int64)).replace(0, None),
        episode=pl.Series([entry.episode for _, entry in entries], dtype=pl.String).gather(
            np.repeat(np.arange(len(entries)), lengths)
        ),
    )

    day, network = pl.col("second") // (24 * HOUR), pl.col("address_number")
    silent = [(pl.col("source") == name) & day.is_between(d.start, d.stop - 1) for name, d in plan.outages.items()]
    log = log.filter(day.is_between(0, plan.days - 1), ~pl.any_horizontal(False, *silent))
    log = log.with_columns(day=day).sort("number", "second", maintain_order=True)
    roles, rng = [person.role for person in people], np.random.default_rng([plan.seed, 4])
    log = log.with_columns(shared_targets(log, roles, plan.days, rng))
    # A cloud suite sees no machine, and every sign-in comes from an address, the office's too.
    only_cloud = cloud.SOURCE in plan.sources and "device" not in plan.sources
    if only_cloud:
        remote = pl.when(pl.col("action") == "logon").then(pl.lit("remote"))
        log = log.with_columns(network.replace(0, _OFFICE_NETWORK), category=pl.coalesce("category", remote))
    log = log.with_columns(wall=pl.from_epoch(pl.col("second") + to_day(plan.first_day) * 24 * HOUR))
    instant = pl.coalesce(
        pl.when(pl.col("zone") == zone).then(
            pl.col("wall").dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("s")
        )
        for zone in _OFFICES
    )
    log = log.with_columns(time=instant).drop_nulls("time").sort("time", maintain_order=True).with_row_index("line", 1)
    return log.with_columns(
        zoned=True,
        id=pl.format("{}-{}", pl.lit(plan.seed), "line"),
        host=None if only_cloud else pl.format("pc-{}", "machine"),
        # 198.18.0.0/15 is reserved for tests.
        address=pl.when(network > 0).then(
            pl.format("198.{}.{}.{}", 18 + network // 65_536, network // 256 % 256, network % 256)
        ),
    )
