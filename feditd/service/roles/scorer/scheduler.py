"""Which of the pending scoring goes into the next round."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from feditd.alerts.findings.scores import rescores
from feditd.service.runtime import Runtime
from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.base import PENDING, PENDING_URGENT, Table
from feditd.stream.state.records import Pending, Progress, decode_pending
from feditd.stream.state.shard import Shard

_LEASE_S = 30
# Work is counted in days. A round takes about half a second, so an urgent change never waits long for the next.
_ROUND = 1800
_PAST = 4  # what reading a person's past costs
_RANKED = 2000  # of a shard's urgent changes, so that a backlog of any size costs a round the same
# Batches get so large only while events wait to be counted. The days are then about to change again, and counting needs
# the processor, so rounds come only now and then until no such batch has been seen for a moment.
_BACKLOG_BATCH, _BACKLOG_OVER_AFTER_S, _BACKLOG_ROUND_EVERY_S = 15_000, 1, 4


@dataclass
class Work:
    """What one round takes from one shard."""

    shard: Shard
    latest_day: int
    size: int = 0
    pending: dict[int, Pending] = field(default_factory=dict)
    entries: dict[Table, dict[str, bytes]] = field(default_factory=lambda: {PENDING_URGENT: {}, PENDING: {}})
    requests: dict[int, int] = field(default_factory=dict)  # the person of each

    @property
    def lease(self) -> str:
        return f"scorer of shard {self.shard.number}"

    def add(self, person: int, span: Pending) -> None:
        known = self.pending.get(person)
        self.pending[person] = wider = span | known if known else span
        self.size += self._size_of(wider) - (self._size_of(known) if known else 0)

    def take(self, table: Table, entries: Iterable[tuple[str, bytes | None]], until: float) -> None:
        for name, data in entries:
            if self.size >= until:
                break
            if data:
                self.entries[table][name] = data
                self.add(int(name), decode_pending(data))

    def _size_of(self, span: Pending) -> int:
        return _PAST + max(min(span.last + HORIZON_DAYS, self.latest_day) - span.first, 0) + 1


def in_halves(taken: list[Work]) -> list[list[int]]:
    """Split the people of a round for two threads, unless they are few."""
    people = [person for work in taken for person in work.pending]
    return [people[::2], people[1::2]] if sum(work.size for work in taken) > _ROUND / 2 else [people]


class Scheduler:
    """Leases each shard that has work for one round: urgent changes first, then other changes, then requests."""

    def __init__(self, runtime: Runtime) -> None:
        self.leases = runtime.leases()
        self._runtime = runtime
        self._round = _ROUND
        self._revisions: set[tuple[int, int]] = set()
        self._backlog_seen_at = self._taken_at = -math.inf

    def take(self) -> list[Work]:
        shards, taken = self._runtime.shards, list[Work]()
        progresses = [shard.progress() or Progress() for shard in shards]
        if self._waits_for_counting(progresses):
            return taken
        with self._runtime.database.read() as connection:
            requests = connection.execute(sa.select(rescores).order_by("id").limit(self._round // _PAST + 1)).all()
        for shard, progress in zip(shards, progresses, strict=True):
            work = Work(shard, max(progress.closed_through, *(progress.last_heard or {}).values(), 0))
            theirs = [request for request in requests if shard_of(request.person, len(shards)) == shard.number]
            changed = any(shard.state.sample(shard.number, table, 1) for table in work.entries)
            if (theirs or changed) and self.leases.acquire(work.lease, _LEASE_S):
                self._fill(work, theirs, self._round / len(shards))
                taken.append(work)
        return taken

    def note_duration(self, taken: list[Work], seconds: float) -> None:
        """With a slow backbone, keep rounds well within their lease. Two scorers would take it from each other."""
        self._round = min(round(sum(work.size for work in taken) * _LEASE_S / 3 / seconds) + 1, _ROUND)

    def _waits_for_counting(self, progresses: list[Progress]) -> bool:
        now, seen = self._runtime.clock(), self._revisions
        self._revisions = {(n, one.revision) for n, one in enumerate(progresses) if one.last_batch >= _BACKLOG_BATCH}
        if self._revisions - seen:
            self._backlog_seen_at = now
        if 0 <= now - self._backlog_seen_at < _BACKLOG_OVER_AFTER_S and now - self._taken_at < _BACKLOG_ROUND_EVERY_S:
            return True
        self._taken_at = now
        return False

    def _fill(self, work: Work, requests: list[sa.Row[Any]], room: float) -> None:
        """A queue behind one that has work gets a fifth of a round: it neither waits for ever nor delays a finding."""
        state, number = work.shard.state, work.shard.number
        urgent = state.sample(number, PENDING_URGENT, _RANKED).items()
        work.take(PENDING_URGENT, sorted(urgent, key=lambda entry: -decode_pending(entry[1]).urgency), room)
        names = list(work.entries[PENDING_URGENT])
        work.take(PENDING, zip(names, state.read(number, PENDING, names), strict=True), math.inf)
        until = work.size + room / 5 if work.size else room
        work.take(PENDING, state.sample(number, PENDING, int(room / _PAST) + 1).items(), until)
        until = work.size + room / 5 if work.size else room
        for request in requests:
            if work.size >= until:
                break
            span = Pending(request.first, request.last, rebuilt=request.rebuilt, relabelled=request.relabelled)
            work.add(request.person, span)
            work.requests[request.id] = request.person
