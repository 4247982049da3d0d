"""A site with one main kind of log, whose people work as irregularly as real ones do. Nobody in it is an insider."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from feditd.config import Site
from feditd.dates import DAY_S, to_day
from feditd.simulator.activities import DOMAIN
from feditd.simulator.company import Company
from feditd.simulator.objects import Catalogue, between
from feditd.simulator.person import HOUR, Floats, Numbers
from feditd.stream.events import EVENT

_FIRST_DAY = date(2025, 1, 6)
_MOST_EVENTS = 120_000


@dataclass(frozen=True)
class _Log:
    action: str
    kinds: tuple[str, ...]  # of catalogue
    target: str  # a pattern for a container's number and an object's
    kilobytes: int = 0


_FILES = ("cases", "documents")
_LOGS = (
    _Log("file_read", _FILES, "folder{container}/record{object}"),
    _Log("mail_send", ("fixed",), "colleague{object}@" + DOMAIN),
    _Log("file_write", _FILES, "folder{container}/file{object}"),
    _Log("download", _FILES, f"https://files.{DOMAIN}/library{{container}}/file{{object}}", 600),
    _Log("process_start", ("fixed",), "/opt/{container}/program{object}"),
    _Log("file_read", ("cases", "documents", "fixed"), "folder{container}/record{object}"),
    _Log("mail_send", ("fixed",), "colleague{object}@" + DOMAIN),
    _Log("file_write", ("documents",), "folder{container}/file{object}"),
    _Log("web_visit", ("fixed", "documents"), "https://site{object}.domain{container}.example/"),
    _Log("mail_send", ("fixed", "documents"), "contact{object}@partner{container}.example", 80),
)
# An action, its target, the chance that a site logs it, and how often it happens in a day.
_ROUTINES = (
    ("logon", None, 0.85, 1),
    ("logoff", None, 0.5, 1),
    ("web_visit", "https://news{object}.example/", 0.3, 4),
    ("mail_send", "desk{object}@" + DOMAIN, 0.3, 2),
    ("mail_read", "inbox", 0.25, 3),
    ("process_start", "office{object}.exe", 0.2, 3),
)


def simulate_workplace(seed: int) -> Company:
    """The same seed always gives the same site."""
    rng = np.random.default_rng([seed, 3])
    log = _LOGS[seed % len(_LOGS)]
    staff, days = int(between(rng, 25, 160)), int(between(rng, 130, 1500 if rng.random() < 0.35 else 400))
    person, day = np.nonzero(_calendars(rng, staff, days))
    kind = str(rng.choice(log.kinds))
    visits, sweeps = _volumes(rng, person, day, staff)
    sweeps *= kind != "cases" or rng.random() < 0.25
    revisits = between(rng, 1, 5) if rng.random() < 0.45 else 1  # events for each visit to an object
    if (too_many := visits.sum() * revisits / _MOST_EVENTS) > 1:
        kept = person < max(staff / too_many, 12)
        person, day, visits, sweeps = person[kept], day[kept], visits[kept], sweeps[kept]

    row = np.repeat(np.arange(len(visits)), visits + sweeps)
    sweep = (row + 1) * (np.arange(len(row)) - np.searchsorted(row, row) >= visits[row])
    teams = rng.random(max(staff // int(rng.integers(6, 25)), 1))
    team = rng.integers(len(teams), size=staff)
    catalogue = Catalogue.draw(rng, days, staff, len(row) / days, kind)
    objects = catalogue.choose(rng, person[row], teams[team], day[row], sweep)

    # Several objects may be touched in one go, such as the files of a commit or the recipients of a mail.
    together = rng.uniform(0.1, 0.45) if log.action == "mail_send" else rng.choice([0, rng.uniform(0.3, 0.9)])
    follows = np.append(False, (row[1:] == row[:-1]) & (sweep[1:] == sweep[:-1]))
    batch = np.cumsum(~(follows & ((rng.random(len(row)) < together) | (sweep > 0)))) - 1
    seconds = _seconds(rng, person, row[np.unique(batch, return_index=True)[1]], staff)[batch]
    uses = pl.DataFrame(
        {
            "person": person[row],
            "time": (day[row] + to_day(_FIRST_DAY)) * DAY_S + seconds,
            "batch": batch,
            "container": catalogue.containers[objects],
            "object": objects,
        }
    )
    uses = uses.with_columns(target=pl.format(log.target))
    if log.action == "mail_send":
        events = uses.group_by("batch", maintain_order=True).agg(
            pl.first("person", "time"), pl.col("target").str.join(";")
        )
    else:
        events = uses[np.repeat(np.arange(len(row)), np.where(sweep > 0, 1, rng.geometric(1 / revisits, len(row))))]
    sizes = log.kilobytes * 1000 * rng.lognormal(0, 1.3, events.height) * (rng.random() < 0.6)
    events = events.with_columns(
        user=pl.format("worker{}", "person"),
        action=pl.lit(log.action),
        zoned=False,
        failed=False,
        size=pl.Series(sizes.astype(np.int64)).replace(0, None),
        host=pl.format("pc-{}", "person") if rng.random() < 0.3 else None,
    )
    events = pl.concat([events, *_other_sources(np.random.default_rng([seed, 6]), events)], how="diagonal_relaxed")
    events = events.sort("time", maintain_order=True).with_row_index("line", 1)
    events = pl.concat([EVENT.to_frame(), events], how="diagonal_relaxed").select(EVENT.names()).cast(EVENT)
    nothing = pl.DataFrame(schema={"user": pl.String, "day": pl.Date, "scenario": pl.String})
    listed = {f"worker{number}": f"team{its}" for number, its in enumerate(team)}
    return Company(Site(internal_domains=(DOMAIN,)), events, nothing, nothing, listed)


def _other_sources(rng: np.random.Generator, events: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Half the sites also log some routine, which must not make misuse in the main log look any more ordinary."""
    days = events.group_by("user", "person", pl.col("time") // DAY_S, maintain_order=True).agg(
        first=pl.min("time"), last=pl.max("time")
    )
    for action, target, chance, mean in _ROUTINES if rng.random() < 0.5 else ():
        if rng.random() < chance:
            rows = days[np.repeat(np.arange(days.height), rng.poisson(mean, days.height) if target else 1)]
            within = rng.random(rows.height) if target else float(action == "logoff")
            rows = rows.with_columns(
                time=pl.col("first") + ((pl.col("last") - pl.col("first")) * within).cast(pl.Int64),
                object=pl.col("person") + rng.geometric(0.3, rows.height),
            )
            own = {"host": pl.format("pc-{}", "person"), "target": pl.format(target) if target else None}
            yield rows.select("user", "time", action=pl.lit(action), zoned=False, failed=False, **own)


def _calendars(rng: np.random.Generator, staff: int, days: int) -> np.ndarray:
    """Who is active on which date: regulars, part-timers, people who come in spells, and those who look in once."""
    casual = rng.random(staff) < rng.choice([0.05, 0.3, 0.7] if days < 400 else [0.7, 0.9])
    chance = np.where(casual, np.exp(rng.uniform(np.log(0.004), np.log(0.3), staff)), rng.beta(3, 1.1, staff))[:, None]
    weekend = rng.choice([0.02, 0.15, 0.6]) * rng.lognormal(0, 0.7, (staff, 1))
    chance = chance * np.where(np.arange(days) % 7 >= 5, weekend.clip(max=1), 1)
    away = np.cumsum(rng.random((staff, days)) < 1 / rng.uniform(6, 25), axis=1, dtype=np.int64)
    chance = chance * np.take_along_axis(rng.random((staff, days + 1)) > rng.uniform(0.05, 0.3), away, axis=1)
    dates = np.arange(days)
    joins, leaves, goes = rng.integers(days, size=(3, staff, 1))
    present = (dates >= joins * (rng.random((staff, 1)) < 0.35)) & ((dates < leaves) | (rng.random((staff, 1)) < 0.8))
    on_leave = (dates >= goes) & (dates < goes + rng.integers(30, 180, (staff, 1))) & (rng.random((staff, 1)) < 0.08)
    return np.asarray((rng.random((staff, days)) < chance) & present & ~on_leave)


def _volumes(rng: np.random.Generator, person: Numbers, day: Numbers, staff: int) -> tuple[Numbers, Numbers]:
    """Return each day's visits to objects, and how many more objects it sweeps through."""
    own = between(rng, 2, 25) * rng.lognormal(0, rng.uniform(0.4, 1), staff)
    drift = np.cumsum(rng.normal(0, rng.uniform(0.005, 0.05), (staff, day.max() + 1)), axis=1)
    unevenness = rng.uniform(0.35, 1.2) * rng.lognormal(0, 0.25, staff)
    noise = rng.standard_t(rng.uniform(6, 30), len(day)) * unevenness[person]
    # Where the day's length bounds the work, a slow day is likelier than a frantic one.
    noise = np.where(noise > 0, noise * rng.uniform(0.5, 1), noise)
    busy = rng.lognormal(0, rng.uniform(0.05, 0.3), day.max() + 1)[day]
    mean = own[person] * np.exp(drift[person, day] - drift.mean(axis=1)[person] + noise) * busy
    sweeping = rng.choice([0.001, 0.005, 0.02, 0.05]) * rng.lognormal(-0.5, 1.2, staff)
    sweeps = (rng.random(len(day)) < sweeping[person]) * 10 * (1 + rng.pareto(1, len(day)))
    return 1 + rng.poisson(mean.clip(max=1500)), sweeps.clip(max=600).astype(np.int64)


def _seconds(rng: np.random.Generator, person: Numbers, row: Numbers, staff: int) -> Numbers:
    """Return a time of day for each batch, given the day that it is part of."""
    spread = rng.choice([0.7, 1.5, 6], p=[0.45, 0.25, 0.3])
    middle = rng.normal(rng.uniform(11, 14), spread, staff)
    shifts = rng.choice([0, 5], len(person), p=[0.75, 0.25]) * (rng.random(staff) < rng.choice([0, 0.6]))[person]
    centre: Floats = middle[person] + shifts + rng.normal(0, between(rng, 0.2, 3), len(person))
    length = (rng.uniform(5, 11, staff)[person] * rng.lognormal(0, 0.2, len(person))).clip(max=16)
    hours = centre[row] + (rng.random(len(row)) - 0.5) * length[row]
    # Now and then someone adds a little in the evening, or at any hour.
    late = rng.random(len(person)) < between(rng, 0.004, 0.12) * rng.lognormal(-0.5, 1, staff)[person]
    extra = centre + (length / 2 + rng.exponential(2.2, len(person))) * rng.choice([1, -1], len(person), p=[0.8, 0.2])
    strays = late[row] & (rng.random(len(row)) < (rng.random(len(person)) ** 2)[row])
    hours = np.where(strays, extra[row] + rng.normal(0, 0.3, len(row)), hours)
    return np.asarray((hours % 24 * HOUR).astype(np.int64))
