"""Which of the pending scoring goes into the next round."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sqlalchemy as sa

from feditd.alerts.findings.scores import rescores
from feditd.service.runtime import Runtime
from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.state.base import PENDING, PENDING_URGENT, Table
from feditd.stream.state.records import Pending, Progress, decode_pending
from feditd.stream.state.shard import Shard

_LEASE_S = 30
_LONGEST_REST = 5  # in lengths of a round
_ROUND_S = 0.5  # aimed for when there is more urgent work than one round can take
# Routine work fills only a part of a round, so that an urgent change never waits long behind it.
_ROUTINE_PART, _ROUTINE_PART_BESIDE_URGENT = 1 / 2, 1 / 20
_FEWEST_DAYS, _USUAL_DAYS, _MOST_DAYS = 4, 128, 5000  # from each shard
_LOOKED_AT = 20  # for each that a round can take, to find the most urgent
_LONGEST_HISTORY_DAYS = 500
_EXPLAINED_AT_ONCE = 50  # flagged days, each of which takes as long as ten others


@dataclass
class Work:
    """What one round takes from one shard."""

    shard: Shard
    closed_through: int
    days: int = 0  # roughly
    pending: dict[int, Pending] = field(default_factory=dict)
    entries: dict[Table, dict[str, bytes]] = field(default_factory=lambda: {PENDING_URGENT: {}, PENDING: {}})
    requests: dict[int, int] = field(default_factory=dict)  # the person of each

    @property
    def lease(self) -> str:
        return f"scorer of shard {self.shard.number}"

    def add(self, person: int, span: Pending) -> None:
        known = self.pending.get(person)
        self.pending[person] = wider = span | (known or span)
        self.days += self._days_in(wider) - (self._days_in(known) if known else 0)

    def _days_in(self, span: Pending) -> int:
        reach = min(span.last + HORIZON_DAYS, max(span.last, self.closed_through))
        return min(reach - span.first + 1, _LONGEST_HISTORY_DAYS)

    def drop(self, people: Collection[int]) -> None:
        """They stay pending."""
        self.pending = {person: span for person, span in self.pending.items() if person not in people}
        self.requests = {request: person for request, person in self.requests.items() if person not in people}
        for table, entries in self.entries.items():
            self.entries[table] = {name: data for name, data in entries.items() if int(name) not in people}

    def take(self, table: Table, entries: dict[str, bytes], most_days: float) -> None:
        for name, data in entries.items():
            if self.days >= most_days:
                break
            self.entries[table][name] = data
            self.add(int(name), decode_pending(data))


def postpone_flood(taken: list[Work], flagged: Counter[int]) -> set[int]:
    """Given people's flagged days, take the least urgent people out of a round that has too many. They stay pending."""
    urgency = {person: span.urgency for work in taken for person, span in work.pending.items()}
    ranked = sorted(flagged, key=lambda person: -urgency[person])
    ahead = itertools.accumulate((flagged[person] for person in ranked), initial=0)
    later = {person for person, days in zip(ranked, ahead, strict=False) if days >= _EXPLAINED_AT_ONCE}
    for work in taken if later else ():
        work.drop(later)
    return later


class Scheduler:
    """Leases each shard that has work for one round, and learns how much a round can take."""

    def __init__(self, runtime: Runtime) -> None:
        self.leases = runtime.leases()
        self._runtime = runtime
        self._days_at_once = _USUAL_DAYS
        self._behind_s = self._rests_until = 0.0

    @property
    def resting(self) -> bool:
        """While counting is behind, rounds are spaced out: their days are about to change, and it needs the CPU."""
        return time.monotonic() < self._rests_until

    def take(self) -> list[Work]:
        shards, state = self._runtime.shards, self._runtime.state
        progresses = [shard.progress() or Progress() for shard in shards]
        self._behind_s = max(progress.behind_until for progress in progresses) - time.time()
        with self._runtime.database.read() as connection:
            requested = [connection.scalar(self._requests(shard).limit(1)) is not None for shard in shards]
        any_urgent = any(state.count(shard.number, PENDING_URGENT) for shard in shards)
        room = math.ceil(self._days_at_once * (_ROUTINE_PART_BESIDE_URGENT if any_urgent else _ROUTINE_PART))
        taken = []
        for shard, progress, asked in zip(shards, progresses, requested, strict=True):
            work = Work(shard, progress.closed_through)
            if (asked or shard.people_pending()) and self.leases.acquire(work.lease, _LEASE_S):
                self._take_pending(work, room)
                if asked:
                    self._take_requests(work, room)
                taken.append(work)
        return taken

    def learn(self, taken: list[Work], seconds: float) -> None:
        """Fit the size of rounds to how long this one took. It at most halves, since a store may have been slow."""
        self._rests_until = time.monotonic() + min(self._behind_s, _LONGEST_REST * min(seconds, _ROUND_S))
        size, fitting = self._days_at_once, max(work.days for work in taken) * _ROUND_S / seconds
        if seconds > _ROUND_S:
            size = int(np.clip(fitting, size // 2, size))
        else:
            size = int(np.clip(max(fitting, _USUAL_DAYS), size, 2 * size))
        self._days_at_once = int(np.clip(size, _FEWEST_DAYS, _MOST_DAYS))

    def _take_pending(self, work: Work, room: int) -> None:
        state, number = work.shard.state, work.shard.number
        waiting = state.sample(number, PENDING_URGENT, self._days_at_once * _LOOKED_AT).items()
        ranked = sorted(waiting, key=lambda entry: -decode_pending(entry[1]).urgency)
        work.take(PENDING_URGENT, dict(ranked), self._days_at_once)
        soon = list(work.entries[PENDING_URGENT])
        also = zip(soon, state.read(number, PENDING, soon), strict=True)
        work.take(PENDING, {name: data for name, data in also if data}, math.inf)
        work.take(PENDING, state.sample(number, PENDING, room), work.days + room)

    def _take_requests(self, work: Work, room: int) -> None:
        most_days = work.days + room
        with self._runtime.database.read() as connection:
            for request in connection.execute(self._requests(work.shard).order_by("id").limit(room)).all():
                if work.days >= most_days:
                    break
                span = Pending(request.first, request.last, rebuilt=request.rebuilt, relabelled=request.relabelled)
                work.add(request.person, span)
                work.requests[request.id] = request.person

    def _requests(self, shard: Shard) -> sa.Select[Any]:
        return sa.select(rescores).where(rescores.c.person % len(self._runtime.shards) == shard.number)
