"""The steps of a round of scoring, from stored days to findings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from feditd.alerts.labels import malicious_days
from feditd.alerts.policy import Policy
from feditd.alerts.scores import record_scores
from feditd.detector.explaining import explain
from feditd.detector.reasons import Reason
from feditd.detector.scorer import Scorer
from feditd.service.runtime import Runtime
from feditd.service.scheduling import Work
from feditd.stream.baselines import Baselines
from feditd.stream.days import KEY, Days
from feditd.stream.deviations import Deviations, compare
from feditd.stream.peers import Peers
from feditd.stream.records import DayKey, key_frame
from feditd.stream.set_aside import days_set_aside
from feditd.stream.shard import read_peers, require_state


class Inputs(NamedTuple):
    days: Days
    baselines: Baselines
    peers: Peers


class Scoring(NamedTuple):
    runtime: Runtime
    scorer: Scorer
    policy: Policy

    def read(self, taken: Sequence[Work], wanted: Callable[[int], bool]) -> tuple[Inputs, dict[DayKey, str]]:
        """Return what to score of the `wanted` people, less the days set aside, and any days newly found damaged."""
        runtime = self.runtime
        departed = runtime.people.departed()
        tokens = require_state(runtime.shards)
        owed = [{p: span for p, span in work.owed.items() if p not in departed and wanted(p)} for work in taken]
        found = [work.shard.affected(theirs) for work, theirs in zip(taken, owed, strict=True)]
        peers = read_peers(runtime.shards, tokens)
        with runtime.database.read() as connection:
            malicious, aside = malicious_days(connection), days_set_aside(connection, "scoring")
        malicious = malicious.filter(pl.col("person").is_in([person for theirs in owed for person in theirs]))
        days = Days.concat([days for days, _, _ in found])
        if aside:
            days = days.only(days.keys().join(key_frame(aside), on=[*KEY], how="anti"))
        damaged = {key: fault for _, _, faults in found for key, fault in faults.items() if key not in aside}
        return Inputs(days, Baselines.concat([theirs for _, theirs, _ in found]).without(malicious), peers), damaged

    def judge(self, inputs: Inputs) -> tuple[pl.DataFrame, Deviations]:
        deviations = compare(*inputs)
        scored = deviations.days.with_columns(
            self.scorer.judge(deviations),
            threshold=self.scorer.threshold,
            model=pl.lit(self.scorer.model.version),
            snapshot=pl.col("day").replace_strict(inputs.peers.digests(), return_dtype=pl.String),
        )
        if scored["score"].is_nan().any():
            raise FloatingPointError("a score is not a number")
        return scored, deviations

    def explain(self, scored: pl.DataFrame, deviations: Deviations) -> list[list[Reason]]:
        return explain(self.scorer, deviations.take(np.flatnonzero(scored["flagged"].to_numpy())))

    def record(
        self, connection: sa.Connection, scored: pl.DataFrame, deviations: Deviations, reasons: list[list[Reason]]
    ) -> int:
        """Return how many findings are new."""
        record_scores(connection, scored)
        return self.policy.record_days(connection, scored, deviations, reasons, self.runtime.clock())
