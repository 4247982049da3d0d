"""The simulated companies that the starter learns from and that the gate tests on."""

import dataclasses
import functools
import io
from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np
import polars as pl

from feditd.detector.cache import CachedFile, code_stamp
from feditd.detector.training.examples import LABELS, Examples
from feditd.detector.training.planted import planted_examples
from feditd.simulator import SCENARIOS, Company, Plan, activities, cloud, simulate
from feditd.simulator.workplace import simulate_workplace
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import Days
from feditd.stream.identity.resolver import Identities
from feditd.stream.vocabulary.behaviours import SOURCES

# What real sites tend to collect: an endpoint agent and a proxy, a cloud suite, a domain controller, or everything.
_COLLECTIONS = (
    {"logon", "device", "file", "mail", "web"},
    {*SOURCES, cloud.SOURCE},
    {"logon"},
    {"logon", "device", "file", "mail", "web", "transfer"},
    {"logon", "remote", "transfer", "mail", "admin", "file", cloud.SOURCE},
    None,
)
# Whether looking for a job is worth a flag is for a site's labels to decide, so simulated job searches are left out.
NO_JOB_SEARCH = pl.col("malicious") | pl.col("episode").is_null()
_MADE_BY = ("config", "detector", "simulator", "stream")
_STAGED_AGAIN = ("theft_before_leaving", "sabotage", "grab", "theft_before_leaving", "prying", "grab")
_OFTEN_UNLOGGED = (
    (activities.READ, activities.WRITE, activities.DELETE, activities.ARCHIVE, activities.EXECUTABLE),
    (activities.FAILED_LOGON,),
    (activities.READ_MAIL, activities.MAILBOX_RULE),
)


def varied_plan(seed: int, scenarios: Sequence[str] = tuple(SCENARIOS), people: int = 60, days: int = 210) -> Plan:
    """A company that differs from the next in size of day, in the logs that it collects, and in when they fail."""
    rng = np.random.default_rng([seed, 2])
    sources = _COLLECTIONS[seed % len(_COLLECTIONS)] or {"logon", *(s for s in SOURCES if rng.random() < 0.55)}
    outages = {}
    for source in sorted(sources):
        if len(sources) > 1 and rng.random() < 0.12:
            start = int(rng.integers(days)) if rng.random() < 0.5 else 0
            outages[source] = range(start, start + int(rng.integers(10, days // 2)))
    return Plan(
        seed=seed,
        people=people,
        days=days,
        insiders=0.5 if len(sources) > 2 else 0.1,
        # The scenarios that look most like benign activity are staged most often.
        scenarios=[*scenarios, *(name for name in _STAGED_AGAIN if name in scenarios)],
        sources=frozenset(sources),
        outages=outages,
        unlogged=frozenset(activity for group in _OFTEN_UNLOGGED if rng.random() < 0.45 for activity in group),
        volume=float(rng.uniform(0.6, 1.5)),
    )


def _corpus(company: Company, *, teams: bool) -> Corpus:
    identities = Identities(company.site)
    team = {identities.person(user): identities.hash_value(name) for user, name in company.teams.items()}
    return Corpus(
        [company.events],
        company.site,
        teams=(lambda keys: keys["person"].replace_strict(team).to_numpy()) if teams else None,
    )


def examples_of(company: Company, *, cuts: int = 1, teams: bool = False, benign: bool = True) -> Examples:
    """Label a company's days. They also get `scenario`, null unless malicious, and job `episode`."""
    with _corpus(company, teams=teams) as corpus:
        key, searches = (
            days.select(
                "scenario",
                person=pl.Series([corpus.identities.person(user) for user in days["user"]], dtype=pl.Int64),
                day=pl.col("day").cast(pl.Int32),
                malicious=True,
            )
            for days in (company.malicious, company.job_searches)
        )
        labels, parts = key.select(*LABELS), []
        for share in corpus:
            wanted = share.days if benign else share.days.only(labels.drop("malicious"))
            parts.append(Examples.of(wanted, Baselines.of(share.days), corpus.peers, labels, complete=True, cuts=cuts))
        found = Examples.concat(parts).deviations
    days = found.days.join(key.drop("malicious"), on=["person", "day"], how="left", maintain_order="left")
    searches = searches.group_by("person", "day").agg(episode=pl.col("scenario").min())
    days = days.join(searches, on=["person", "day"], how="left", maintain_order="left")
    return Examples(Deviations(days, found.behaviours, found.cells))


def _kept_apart(examples: Examples, seed: int) -> Examples:
    """Companies' accounts repeat, and their people must not be taken for each other."""
    part = examples.deviations
    days = part.days.with_columns(pl.col("person").xor(seed), company=pl.lit(seed, pl.Int64))
    return Examples(Deviations(days, part.behaviours, part.cells))


def _has_directory(seed: int) -> bool:
    return seed % 7 < 2


def simulated_examples(plans: Iterable[Plan], *, cuts: int = 1, benign_share: float = 1) -> Examples:
    """Examples from several companies, with all their malicious days and `benign_share` of the others."""
    parts = []
    for plan in plans:
        part = examples_of(simulate(plan), cuts=cuts, teams=_has_directory(plan.seed), benign=benign_share > 0)
        parts.append(_kept_apart(_thinned(part, benign_share, plan.seed), plan.seed))
    return Examples.concat(parts)


def workplace_examples(seeds: Iterable[int], *, cuts: int = 1, benign_share: float = 1) -> Examples:
    """Examples from sites with a single source, in whose days misuse is planted."""
    parts = []
    for seed in seeds:
        with _corpus(simulate_workplace(seed), teams=_has_directory(seed)) as corpus:
            days = Days.concat([share.days for share in corpus])
            part = planted_examples(
                days, corpus.peers, np.random.default_rng([seed, 5]), None, benign_share, cuts
            ).deviations
        parts.append(
            _kept_apart(Examples(Deviations(part.days.with_columns(reviewed=True), part.behaviours, part.cells)), seed)
        )
    return Examples.concat(parts)


def _thinned(examples: Examples, benign_share: float, seed: int) -> Examples:
    drawn = np.random.default_rng(seed).random(len(examples)) < benign_share
    return examples.where(examples.malicious | drawn) if benign_share < 1 else examples


def _cached(make: Callable[[], Examples]) -> Callable[[], Examples]:
    """Simulate once for each release, since it takes longer than training on a small site does."""

    @functools.cache
    @functools.wraps(make)
    def load() -> Examples:
        file = CachedFile(make.__name__, code_stamp(_MADE_BY, ("numpy", "polars")), "days")
        if content := file.read():
            return Examples(Deviations(*map(pl.read_ipc, msgspec.msgpack.decode(content))))
        found = make().deviations
        tables = [io.BytesIO() for _ in range(3)]
        for rows, table in zip((found.days, found.behaviours, found.cells), tables, strict=True):
            rows.write_ipc(table, compression="lz4")
        file.write(msgspec.msgpack.encode([table.getbuffer() for table in tables]))
        return Examples(found)

    return load


@_cached
def replay_set() -> Examples:
    """Simulated days to mix into a site's training, so that attacks which it has never seen are not forgotten."""
    plans = (dataclasses.replace(varied_plan(seed, people=40, days=140), insiders=0.9) for seed in range(2000, 2006))
    return simulated_examples(plans)


@_cached
def gate_set() -> Examples:
    """The malicious days of simulated companies that no model is trained on."""
    plans = (
        dataclasses.replace(varied_plan(seed, people=30, days=150), insiders=1) for seed in (3000, 3001, 3003, 3004)
    )
    return simulated_examples(plans, cuts=0, benign_share=0)
