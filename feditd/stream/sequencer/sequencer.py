"""The sequencer: the one writer of a shard's days."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import polars as pl
import sqlalchemy as sa

from feditd.dates import DAY_S
from feditd.errors import StaleOwnerError
from feditd.narrowing import fault_of, halves, narrow
from feditd.storage.encryption import Seal
from feditd.stream.archive.events import EventArchive
from feditd.stream.archive.segments import SegmentName, Segments
from feditd.stream.archive.upgrade import archive_evidence_of_format_1
from feditd.stream.days.wrong_clocks import Dated, latest_of, still_wrong
from feditd.stream.sequencer.checkpoints import Draft, restore_hot_state
from feditd.stream.sequencer.closing import in_parts, retire
from feditd.stream.sequencer.erase_and_merge import ErasuresAndMerges
from feditd.stream.sequencer.fold import fold
from feditd.stream.sequencer.frames import Frame
from feditd.stream.sequencer.intake import Intake
from feditd.stream.sequencer.rebuild import Rebuild
from feditd.stream.sequencer.unclosed import Unclosed
from feditd.stream.sequencer.uncounted import Uncounted, fold_what_can_be
from feditd.stream.state.archive import Checkpoint
from feditd.stream.state.base import Writes
from feditd.stream.state.damage import ReadableArchive
from feditd.stream.state.records import FORMAT_VERSION, DayKey, Position, Progress, decode_position, encode
from feditd.stream.state.set_aside import RETRY_EVERY_S, set_days_aside
from feditd.stream.state.shard import PROGRESS, Shard

TEMPORARY_ORIGIN_S = DAY_S
CHECKPOINT_EVERY_S = 600
_CLOSE_AT_MOST_EVERY_S = 20
_QUIET_AFTER_S = 60
# A checkpoint is also taken at so many events or batches, which keeps reading a person's events quick.
_MOST_EVENTS, _MOST_SEGMENTS, _FULLEST = 300_000, 2000, 3
_FEW_DAYS, _FEW_EVENTS = 2000, 50_000  # so many are archived sooner than a finding is expected
_CLOSED_IN_A_TICK = 0.02  # of those left, so that a shard of any size is done in a few minutes
_RETRIED_IN_A_TICK = 10  # days


class Sequencer:
    """Not thread-safe. After any error, drop it and make a new one, which reads back how far the shard got."""

    def __init__(
        self, shard: Shard, events: EventArchive, intake: Intake, grace_s: int, clock: Callable[[], float]
    ) -> None:
        """Take the shard over from any other owner, restoring its hot state if that is lost or behind."""
        self._shard = shard
        self._events = events
        self._people = events.people
        self._grace_s = grace_s
        self._clock = clock
        self._erasures_and_merges = ErasuresAndMerges(shard, events)
        self._rebuild = Rebuild(shard, events, intake)
        self._segments: list[SegmentName] = []  # in hot state
        self._checkpointed_at = self._heard_at = clock()
        self._progress = Progress()
        self._archiver = ThreadPoolExecutor(1, "archiver")
        self._storing: Future[Draft] | None = None
        self._closed: list[list[DayKey]] = []  # archived, and yet to leave hot state
        self._uncounted, self._unclosed = Uncounted(shard), Unclosed(shard, len(events.shards), clock)
        self._retries: list[list[sa.Row[Any]]] = []  # the events that were set aside, by person and day
        self._retried_at = -math.inf
        self._claim()
        if moved := archive_evidence_of_format_1(shard):
            self.checkpoint()
            self._commit({"evidence": dict.fromkeys(moved)}, self._progress)

    @property
    def offset(self) -> int:
        """The offset of the last frame counted. Once hot state is restored, the later frames must be applied again."""
        return self._progress.offset

    def follow(self, topic: str) -> None:
        """Name the id of the frames' topic. One that was deleted and made anew starts again from its first offset."""
        if topic != self._progress.topic:
            self._commit({}, msgspec.structs.replace(self._progress, topic=topic, offset=-1))

    def apply(self, frames: Sequence[Frame], offset: int | None = None) -> int:
        """Count the frames' events, each at most once. Return how many were new. They are durable on return.

        1. Drop events at or below their origin's highest position, and those of erased people.
        2. Work out the new days, the events' segment, the site counts and the pending scores, dropping repeated ids.
           Events on which that raises are set aside in the database.
        3. Write those, the new positions and `offset` in one transaction, which is refused under a stale token.
        """
        classified, positions = self._beyond_positions(frames)
        progress = msgspec.structs.replace(
            self._progress, revision=self._progress.revision + 1, offset=self.offset if offset is None else offset
        )
        writes: Writes = {}
        counted = 0
        if classified is not None:
            seals = self._people.seals(classified["person"].unique().to_list())
            classified = classified.filter(pl.col("person").is_in(list(seals)))
            since = min(frame.taken_at for frame in frames)
            writes, counted, kept = self._fold(classified, progress, seals, since, self._clock())
            positions |= kept
            progress = self._note_dates(classified, progress)
        self._commit({**writes, "positions": positions}, msgspec.structs.replace(progress, last_batch=counted))
        if self._fullness() >= _FULLEST:
            self.checkpoint()  # counting waits for the archive, or hot state would grow without bound
        return counted

    def tick(self) -> None:
        """Do what is due by the clock: checkpoints, erasures and merges, closing days, retries, and any rebuild.

        Call it every second or so. A call does only a part of a large job, so that no event waits long for it.
        A job that fails keeps no other from running.
        """
        if self._shard.progress() != self._progress:
            raise StaleOwnerError(f"shard {self._shard.number} has another owner, or its state was lost")
        with ExitStack() as jobs:  # which runs every one, last first, and then raises
            for job in (self._rebuild_some, self._retry_some, self._close_some, self._archive):
                jobs.callback(job)

    def _archive(self) -> None:
        now, progress = self._clock(), self._progress
        # While nothing arrives, event time is taken to go on at the speed of the clock.
        quiet_s = int(now - self._heard_at) if now - self._heard_at > _QUIET_AFTER_S else 0
        through = (progress.watermark + quiet_s - self._grace_s) // DAY_S - 1
        waited_s = now - self._checkpointed_at
        closes = through > progress.closed_through and waited_s >= _CLOSE_AT_MOST_EVERY_S
        overdue = progress.revision > progress.checkpoint_revision and waited_s >= CHECKPOINT_EVERY_S
        if self._erasures_and_merges.waiting():
            self.erase_and_merge(through)
        elif not self._storing and (self._fullness() >= 1 or ((closes or overdue) and not self._closed)):
            self._begin_checkpoint(through)
        if self._storing and self._storing.done():
            self._end_checkpoint()

    def erase_and_merge(self, close_through: int = -1) -> None:
        """Take out the days of people who were erased or merged, and add those that were handed to this shard."""
        self.checkpoint(close_through)
        self._token, checkpoint = self._shard.archive.claim(self._shard.number)
        try:
            self._erasures_and_merges.apply(self._token, checkpoint)
        finally:
            self._claim()

    def _fullness(self) -> float:
        """At 1, hot state holds enough events for a checkpoint."""
        return max(sum(name.events for name in self._segments) / _MOST_EVENTS, len(self._segments) / _MOST_SEGMENTS)

    def _rebuild_some(self) -> None:
        """If this fails, hot state may be behind the archive, so nothing else may run after it in the same tick."""
        if not (people := self._rebuild.waiting()) or self._erasures_and_merges.waiting():
            return
        if stepped := self._rebuild.step(people, self._token, self.checkpoint()):
            checkpoint, writes = stepped
            self._commit(writes, self._progress.past(checkpoint.progress))

    def _close_some(self) -> None:
        def close(keys: Sequence[DayKey]) -> None:
            self._commit(retire(self._shard, keys, self._progress), self._progress)

        for _ in range(math.ceil(len(self._closed) * _CLOSED_IN_A_TICK)):
            faults = narrow(self._closed.pop(), close, halves, lambda: close([]))
            self._unclosed.keep({keys[0]: fault for keys, fault in faults})

    def _retry_some(self) -> None:
        if not self._retries and self._clock() - self._retried_at >= RETRY_EVERY_S:
            by_day: dict[DayKey, list[sa.Row[Any]]] = {}
            for row in self._uncounted.rows():
                by_day.setdefault((row.person, row.day), []).append(row)
            self._retries, self._retried_at = list(by_day.values()), self._clock()
        for _ in range(min(len(self._retries), _RETRIED_IN_A_TICK)):
            fault_of(partial(self._retry, self._retries.pop()))  # rows that cannot be read stay as they are

    def _retry(self, rows: Sequence[sa.Row[Any]]) -> None:
        person, ids = rows[0].person, [row.id for row in rows]
        seals = self._people.seals([person])
        if seals and (parts := self._uncounted.classified(ids, seals[person])):
            progress = msgspec.structs.replace(self._progress, revision=self._progress.revision + 1)
            writes, _, kept = self._fold(pl.concat(parts), progress, seals, time.time(), rows[0].since)
            self._commit({**writes, "positions": {**dict.fromkeys(ids), **kept}}, progress)

    def checkpoint(self, close_through: int = -1) -> Checkpoint:
        """Return once the archive has all that was counted."""
        self._end_checkpoint()
        checkpoint = self._begin_checkpoint(close_through)
        self._end_checkpoint()
        return checkpoint

    def _begin_checkpoint(self, close_through: int) -> Checkpoint:
        progress = msgspec.structs.replace(self._progress, revision=self._progress.revision + 1)
        self._unclosed.release(progress.revision, lambda days: self._commit({"days": days}, progress))
        draft = self._unclosed.without_damaged(Draft.read(self._shard, self._progress, close_through, self._clock()))
        self._commit({"positions": dict.fromkeys(draft.expired)}, self._progress)
        self._storing = self._archiver.submit(draft.store, self._shard, self._token, self._events)
        if len(draft.changed) <= _FEW_DAYS and sum(name.events for name in draft.segments) <= _FEW_EVENTS:
            self._end_checkpoint()
        return draft.checkpoint

    def _end_checkpoint(self) -> None:
        if self._storing:
            draft, self._storing = self._storing.result(), None
            progress = self._progress.past(draft.checkpoint.progress)
            archived = [name for name in self._segments if name.revision <= progress.checkpoint_revision]
            self._commit(Segments.delete(archived), progress)
            self._segments = self._segments[len(archived) :]
            self._closed, self._checkpointed_at = in_parts(draft.closed), self._clock()
            self._uncounted.purge(draft.checkpoint)

    def _claim(self) -> None:
        shard = self._shard
        self._token, checkpoint = shard.archive.claim(shard.number)
        shard.state.claim(shard.number, self._token)
        progress, archived = shard.progress(), checkpoint.progress
        if progress and checkpoint.copies(progress):
            progress = progress.past(archived)  # and what was counted while it was being stored is kept
        if progress is None or progress.checkpoint != archived.checkpoint:
            self._restore(checkpoint)
            progress = archived
        # Revisions never repeat, even where restoring has gone back to an earlier one.
        revision, last_heard = self._token << 32, shard.last_heard(self._clock())
        upgraded = {"last_heard": last_heard, "format_version": FORMAT_VERSION}
        self._commit({}, msgspec.structs.replace(progress, revision=revision, **upgraded))
        self._segments = Segments.names(shard)

    def _restore(self, checkpoint: Checkpoint) -> None:
        self._closed, self._retries, self._retried_at = [], [], -math.inf
        if fault_of(partial(restore_hot_state, self._shard, self._token, checkpoint)):
            archive = ReadableArchive(self._shard.archive.database, self._clock)
            restore_hot_state(replace(self._shard, archive=archive), self._token, checkpoint)
            with archive.database.write() as connection:
                set_days_aside(connection, "scoring", archive.damaged, self._clock())

    def _fold(
        self,
        classified: pl.DataFrame,
        progress: Progress,
        seals: Mapping[int, Seal],
        taken_at: float,
        failing_since: float,
    ) -> tuple[Writes, int, dict[str, bytes]]:
        """Return what `fold` does, and the positions that name the events which were set aside."""
        segments = self._events.segments
        folded, failed = fold_what_can_be(
            classified, lambda some: fold(self._shard, some, progress, segments, taken_at)
        )
        return *folded, self._uncounted.keep(failed, seals, progress.revision, failing_since)

    def _commit(self, writes: Writes, progress: Progress) -> None:
        self._shard.state.commit(self._shard.number, self._token, {**writes, "progress": {PROGRESS: encode(progress)}})
        self._progress = progress
        self._segments += [SegmentName.parse(name) for name, data in writes.get("segments", {}).items() if data]

    def _beyond_positions(self, frames: Sequence[Frame]) -> tuple[pl.DataFrame | None, dict[str, bytes]]:
        origins = list({frame.origin for frame in frames if frame.origin})
        stored = zip(origins, self._shard.state.read(self._shard.number, "positions", origins), strict=True)
        positions = {origin: decode_position(data) for origin, data in stored if data}
        fresh = []
        for frame in frames:
            classified = frame.classified
            if frame.origin in positions:
                classified = classified.filter(pl.col("position") > positions[frame.origin].highest)
            if classified.height:
                fresh.append(classified)
                if frame.origin:
                    expires = self._clock() + TEMPORARY_ORIGIN_S if frame.temporary else None
                    positions[frame.origin] = Position(classified["position"][-1], expires)
        return pl.concat(fresh, rechunk=True) if fresh else None, {name: encode(at) for name, at in positions.items()}

    def _note_dates(self, classified: pl.DataFrame, progress: Progress) -> Progress:
        """Only plausible dates move event time on, end a quiet spell, or show that a source is reporting."""
        now = self._clock()
        dated = Dated(classified, progress.watermark, now)
        if dated.plausible.height:
            self._heard_at = now
        return msgspec.structs.replace(
            progress,
            watermark=dated.watermark,
            last_heard=latest_of(progress.last_heard or {}, dated.last_heard()),
            wrong_clocks=still_wrong([*progress.wrong_clocks, *dated.wrong_clocks()], now),
        )
