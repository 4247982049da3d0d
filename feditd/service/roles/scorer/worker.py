"""The inference worker: scores the days whose score is pending, and records findings."""

import math
import time
from collections.abc import Collection, Sequence
from functools import partial

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.labels import hand_over_labels, labels
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.score_counts import count_scores
from feditd.alerts.findings.scores import delete_scores, rescore_outdated, rescores, scores
from feditd.alerts.findings.uses import forget_uses, uses
from feditd.detector.scoring.scorer import Scorer
from feditd.learning.registry import active_version
from feditd.narrowing import fault_of
from feditd.prefetch import two_at_once
from feditd.service.monitoring import metrics
from feditd.service.monitoring.status import CHECKED, digest_of
from feditd.service.roles.scorer.across_accounts import AcrossAccounts
from feditd.service.roles.scorer.active_model import ActiveScorer
from feditd.service.roles.scorer.rule_context import rescore_after_gaps
from feditd.service.roles.scorer.scheduler import Scheduler, Work, in_halves
from feditd.service.roles.scorer.scoring import Scoring, read_snapshots
from feditd.service.roles.scorer.shift_notices import record_shifts
from feditd.service.roles.scorer.unscored import begin_retries, end_retries, set_faults_aside
from feditd.service.runtime import Runtime
from feditd.service.supervisor import run_jobs
from feditd.storage.database import in_chunks, read_setting, settings, upsert
from feditd.stream.days.days import KEY
from feditd.stream.identity.teams import Teams
from feditd.stream.state.rebuilds import end_rebuild, rebuild_left, snapshots_changed_by_rebuild
from feditd.stream.state.set_aside import RETRY_EVERY_S, forget_set_aside, set_aside, set_days_aside
from feditd.stream.state.shard import require_state
from feditd.stream.state.site_history import SiteHistoryReader

_CHECK_WHEN_IDLE_S, _CHECK_WHEN_BUSY_S = 1, 60
_HISTORY_WAIT_S = 20  # well within a lease, and within the time after which a role counts as stalled


class ScorerWorker:
    """Any number of these may run: each leases a shard for one round, and its writes fail if the lease has passed."""

    def __init__(self, runtime: Runtime, scorer: Scorer, destinations: Sequence[str]) -> None:
        """`scorer` serves until the registry has an active model."""
        self._active = ActiveScorer(runtime, scorer)
        self._runtime = runtime
        self._policy = Policy(runtime.site, destinations)
        self._scheduler = Scheduler(runtime)
        self._across_accounts = AcrossAccounts(runtime, self._policy, runtime.leases())
        self._history = SiteHistoryReader(runtime.shards, Teams(runtime.identities), _HISTORY_WAIT_S)
        self._checked: dict[int, str] = {}  # dates whose stored scores are known to have used this snapshot
        self._checked_at = 0.0
        self._retried_at = -math.inf
        self._forgotten: set[int] = set()
        self._scored_at: dict[int, float] = {}

    def step(self) -> int:
        """Do one round, and return the number of people that it took."""
        taken: list[Work] = []
        run_jobs([partial(self._do_round, taken), self._add_up_uses, lambda: self._check_if_due(busy=bool(taken))])
        return sum(len(work.pending) for work in taken)

    def _do_round(self, taken: list[Work]) -> None:
        self._active.refresh()
        started = time.monotonic()
        taken += self._scheduler.take()
        if taken:
            scoring = Scoring(self._runtime, self._active.scorer, self._policy, self._history)
            try:
                if fault_of(partial(self._score, scoring, taken)):
                    self._score(scoring, taken, set_faults_aside(scoring, taken))
            finally:
                self._scheduler.note_duration(taken, elapsed := time.monotonic() - started)
            metrics.SCORING_SECONDS.observe(elapsed)

    def _add_up_uses(self) -> None:
        metrics.FINDINGS.inc(self._across_accounts.step())

    def _check_if_due(self, *, busy: bool) -> None:
        if self._runtime.clock() - self._checked_at > (_CHECK_WHEN_BUSY_S if busy else _CHECK_WHEN_IDLE_S):
            self._checked_at = self._runtime.clock()
            run_jobs([self._check_snapshots, self._forget_erased_or_merged, self._retry_set_aside])

    def _score(self, scoring: Scoring, taken: list[Work], unreadable: Collection[int] = ()) -> None:
        runtime, began = self._runtime, time.time()
        parts, damaged = scoring.read(taken, ({*half} - {*unreadable} for half in in_halves(taken)))
        assessed = list(two_at_once(lambda inputs: scoring.assess(*scoring.score(inputs)), parts))
        scored = pl.concat(part.scored[KEY.names()] for part in assessed)

        with runtime.database.write() as connection:
            if active_version(connection, hold=True) != self._active.version:
                return  # all of it stays pending: a model that was rolled back meanwhile must leave no score behind
            for work in taken:
                self._scheduler.leases.release(connection, work.lease)
                connection.execute(sa.delete(rescores).where(rescores.c.id.in_(list(work.requests))))
            set_days_aside(connection, "scoring", damaged, runtime.clock())
            end_retries(connection, {person for work in taken for person in work.requests.values()})
            pending = {person: span for work in taken for person, span in work.pending.items()}
            raised = sum(scoring.record(connection, part, pending) for part in assessed)
            rescore_after_gaps(connection, pending)
            if not unreadable:
                scoring.forget_emptied_days(connection, pending, scored)
            states = parts[0].snapshots.states
            if outdated := [day for day in scored["day"].unique() if self._checked.get(day) != states[day]]:
                connection.execute(sa.delete(settings).filter_by(name=CHECKED))
        for work in taken:
            for table, entries in work.entries.items():
                runtime.state.delete_unchanged(work.shard.number, table, entries)
        for day in outdated:
            self._checked.pop(day, None)
        metrics.DAYS_SCORED.inc(scored.height)
        metrics.FINDINGS.inc(raised)
        metrics.SCORING_BATCH.observe(scored.height)
        now = time.time()
        for person, span in (entry for entry in pending.items() if entry[1].since <= now):
            # An entry that changed during the last round keeps its old `since`, which that round has counted already.
            metrics.FINDING_DELAY.observe(now - max(span.since, self._scored_at.get(person, 0)))
            self._scored_at[person] = began

    def _retry_set_aside(self) -> None:
        if (now := self._runtime.clock()) - self._retried_at >= RETRY_EVERY_S:
            with self._runtime.database.write() as connection:
                begin_retries(connection)
            self._retried_at = now

    def _check_snapshots(self) -> None:
        """A late event can change the peers' snapshot of later dates, and with it other people's scores."""
        runtime = self._runtime
        count_scores(runtime.database)
        snapshots = read_snapshots(runtime, self._history, require_state(runtime.shards))
        states = snapshots.states
        with runtime.database.read() as connection:
            if rebuild_left(connection):
                return  # the snapshots keep changing until it ends
            rebuilt = snapshots_changed_by_rebuild(connection)
            is_checked = states == self._checked and read_setting(connection, CHECKED) == digest_of(states)
        metrics.FINDINGS.inc(record_shifts(runtime, self._policy, snapshots.peers))
        if is_checked and not rebuilt:
            return
        with runtime.database.write() as connection:
            changed = [day for day, state in states.items() if self._checked.get(day) != state]
            rescore_outdated(connection, changed, snapshots, rebuilt=rebuilt)
            if rebuilt:
                end_rebuild(connection)
            upsert(connection, settings, [{"name": CHECKED, "value": digest_of(states)}])
        self._checked = dict(states)

    def _forget_erased_or_merged(self) -> None:
        """An erased person leaves nothing behind. A merged one's days are scored again as the merge target's."""
        runtime = self._runtime
        erased_or_merged = {
            p: merge_target for p, merge_target in runtime.people.erased_or_merged().items() if p not in self._forgotten
        }
        for people in in_chunks(list(erased_or_merged)):
            merge_targets = {
                person: merge_target for person in people if (merge_target := erased_or_merged[person]) is not None
            }
            seals = runtime.people.seals({*merge_targets, *merge_targets.values()})
            with runtime.database.write() as connection:
                for person, merge_target in merge_targets.items():
                    if merge_target in seals:
                        hand_over_labels(connection, person, merge_target, seals)
                self._policy.withdraw(connection, merge_targets.keys(), runtime.clock())
                delete_scores(connection, scores.c.person.in_(people))
                for table in (findings, labels):
                    connection.execute(sa.delete(table).where(table.c.person.in_(people)))
                forget_uses(connection, uses.c.person.in_(people))
                forget_set_aside(connection, [person for person in people if person not in merge_targets])
                # A merged person's events are still to be counted, but their days are the merge target's now.
                connection.execute(
                    sa.delete(set_aside).where(set_aside.c.person.in_(merge_targets), set_aside.c.classified.is_(None))
                )
        self._forgotten.update(erased_or_merged)
