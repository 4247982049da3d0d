"""The steps of a round of scoring, from stored days to findings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.labels import malicious_days
from feditd.alerts.findings.measures import pack_measures
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.rules import Context, Hits
from feditd.alerts.findings.score_counts import read_calibrations
from feditd.alerts.findings.scores import delete_scores, record_scores, scores
from feditd.alerts.findings.snapshots import Snapshots
from feditd.alerts.findings.uses import forget_uses, uses
from feditd.detector.scoring.calibration import bins_of
from feditd.detector.scoring.explain import explain
from feditd.detector.scoring.reasons import Reason
from feditd.detector.scoring.scorer import Scorer
from feditd.service.roles.scorer.rule_context import read_context, record_uses
from feditd.service.roles.scorer.scheduler import Work
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations, compare
from feditd.stream.days.days import KEY, Days
from feditd.stream.state.records import DayKey, Pending, key_frame
from feditd.stream.state.set_aside import days_set_aside
from feditd.stream.state.shard import latest_date, read_peers, require_state
from feditd.stream.state.site_history import SiteHistoryReader, checksums_needed


class Inputs(NamedTuple):
    days: Days
    baselines: Baselines
    snapshots: Snapshots


class Assessed(NamedTuple):
    scored: pl.DataFrame
    deviations: Deviations
    reasons: list[list[Reason]]  # of the flagged days
    hits: Hits
    context: Context


def read_snapshots(runtime: Runtime, reader: SiteHistoryReader, tokens: list[int]) -> Snapshots:
    """Raises `UnavailableError` if a shard's state was lost or restored since `require_state` gave `tokens`."""
    peers = read_peers(runtime.shards, tokens)
    needed = checksums_needed(peers, latest_date(runtime.shards, runtime.clock()))
    closed = min(shard.require_progress().closed_through for shard in runtime.shards)
    ahead = {day: checksum for day, checksum in peers.checksums().items() if day <= closed and day not in needed}
    history, checksums = reader.read(needed, ahead)
    with runtime.database.read() as connection:
        return Snapshots(peers.with_history(history), checksums, read_calibrations(connection))


class Scoring(NamedTuple):
    runtime: Runtime
    scorer: Scorer
    policy: Policy
    history: SiteHistoryReader

    def read(self, taken: Sequence[Work], groups: Iterable[Iterable[int]]) -> tuple[list[Inputs], dict[DayKey, str]]:
        """Return what to score of each group of people, less the days set aside, and any days newly found damaged."""
        runtime = self.runtime
        erased_or_merged, tokens = runtime.people.erased_or_merged(), require_state(runtime.shards)
        with runtime.database.read() as connection:
            malicious, aside = malicious_days(connection), days_set_aside(connection, "scoring")
        parts, damaged = [], dict[DayKey, str]()
        for people in ({person for person in group if person not in erased_or_merged} for group in groups):
            found = [
                work.shard.affected({p: span for p, span in work.pending.items() if p in people}) for work in taken
            ]
            days, baselines = Days.concat([one[0] for one in found]), Baselines.concat([one[1] for one in found])
            if aside:
                days = days.only(days.keys().join(key_frame(aside), on=[*KEY], how="anti"))
            parts.append((days, baselines.without(malicious.filter(pl.col("person").is_in(people)))))
            damaged |= {key: fault for _, _, faults in found for key, fault in faults.items() if key not in aside}
        snapshots = read_snapshots(runtime, self.history, tokens)
        return [Inputs(*part, snapshots) for part in parts], damaged

    def score(self, inputs: Inputs) -> tuple[pl.DataFrame, Deviations]:
        days, baselines, snapshots = inputs
        deviations, version = compare(days, baselines, snapshots.peers), self.scorer.model.version
        margins = self.scorer.margins(deviations)
        scored = deviations.days.with_columns(
            *self.scorer.calibrated(deviations.days, margins, snapshots.calibration(version)),
            bins_of(deviations.days["person"], margins),
            threshold=self.scorer.threshold,
            model=pl.lit(version),
            snapshot=pl.col("day").replace_strict(snapshots.of(version), return_dtype=pl.String),
        )
        if scored["score"].is_nan().any():
            raise FloatingPointError("a score is not a number")
        return scored, deviations

    def assess(self, scored: pl.DataFrame, deviations: Deviations) -> Assessed:
        reasons = explain(self.scorer, deviations.take(np.flatnonzero(scored["flagged"].to_numpy())))
        context = read_context(self.runtime, deviations.days)
        scored = scored.with_columns(pack_measures(deviations))
        return Assessed(scored, deviations, reasons, self.policy.rules.match(deviations, context), context)

    def record(self, connection: sa.Connection, assessed: Assessed, pending: Mapping[int, Pending]) -> int:
        """Return how many findings are new."""
        scored, deviations, reasons, hits, context = assessed
        record_scores(connection, scored)
        record_uses(connection, scored, context, pending)
        return self.policy.record_days(connection, scored, deviations, reasons, hits, pending, self.runtime.clock())

    def forget_emptied_days(
        self, connection: sa.Connection, pending: Mapping[int, Pending], scored: pl.DataFrame
    ) -> None:
        """Delete the scores of days that a rebuild has left without events."""
        spans = {person: span for person, span in pending.items() if span.rebuilt}
        for some in in_chunks(list(spans)):
            stored = connection.execute(sa.select(scores.c.person, scores.c.day).where(scores.c.person.in_(some)))
            emptied = {(person, day) for person, day in stored if spans[person].first <= day <= spans[person].last}
            emptied -= {*scored[KEY.names()].iter_rows(), *days_set_aside(connection, "scoring")}
            for keys in in_chunks(list(emptied)):
                delete_scores(connection, sa.tuple_(scores.c.person, scores.c.day).in_(keys))
                forget_uses(connection, sa.tuple_(uses.c.person, uses.c.day).in_(keys))
                self.policy.clear_days(connection, keys, self.runtime.clock())
