"""The sequencer: the one writer of a shard's days."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec
import polars as pl

from feditd.errors import StaleOwnerError
from feditd.stream.checkpoints import Draft, rebuild
from feditd.stream.closing import in_parts, retire
from feditd.stream.departures import Departures
from feditd.stream.folding import fold
from feditd.stream.frames import Frame
from feditd.stream.people import People
from feditd.stream.records import DayKey, Position, Progress, decode_position, encode
from feditd.stream.shard import PROGRESS, Shard
from feditd.stream.state import Writes

_DAY_S = 86_400
PASSING_ORIGIN_S = _DAY_S
CHECKPOINT_EVERY_S = 600
_CLOSE_AT_MOST_EVERY_S = 20
_QUIET_AFTER_S = 60
_FEW_DAYS = 2000  # so many are archived sooner than a finding is expected
_CLOSED_IN_A_TICK = 0.02  # of those left, so that a shard of any size is done in a few minutes
_BEHIND_AFTER_S, _LONGEST_BEHIND_S = 0.5, 3


class Sequencer:
    """Not thread-safe. After any error, drop it and make a new one, which reads back how far the shard got."""

    def __init__(self, shard: Shard, shards: int, people: People, grace_s: int, clock: Callable[[], float]) -> None:
        """Take the shard over from any other owner, rebuilding its hot state if that is lost or behind."""
        self._shard = shard
        self._people = people
        self._grace_s = grace_s
        self._clock = clock
        self._departures = Departures(shard, shards, people)
        self._checkpointed_at = self._heard_at = clock()
        self._progress = Progress()
        self._archiver = ThreadPoolExecutor(1, "archiver")
        self._storing: Future[Draft] | None = None
        self._closed: list[list[DayKey]] = []  # archived, and yet to leave hot state
        self._claim()

    @property
    def offset(self) -> int:
        """The offset of the last frame counted. After a rebuild, the frames that follow it must be applied again."""
        return self._progress.offset

    def follow(self, topic: str) -> None:
        """Name the id of the frames' topic. One that was deleted and made anew starts again from its first offset."""
        if topic != self._progress.topic:
            self._commit({}, msgspec.structs.replace(self._progress, topic=topic, offset=-1))

    def apply(self, frames: Sequence[Frame], offset: int | None = None) -> int:
        """Count the frames' acts, each at most once. Return how many were new. They are durable on return.

        1. Drop acts at or below their origin's highest position, and those of erased people.
        2. Work out the new days, evidence, tallies and scoring owed, dropping repeated ids.
        3. Write those, the new positions and `offset` in one transaction, which is refused under a stale token.
        """
        acts, positions = self._beyond_positions(frames)
        progress = msgspec.structs.replace(
            self._progress, revision=self._progress.revision + 1, offset=self.offset if offset is None else offset
        )
        writes: Writes = {}
        counted = 0
        if acts is not None:
            seals = self._people.seals(acts["person"].unique().to_list())
            acts = acts.filter(pl.col("person").is_in(list(seals)))
            since = min(frame.taken_at for frame in frames)
            writes, counted = fold(self._shard, acts, progress, seals, since)
            now, watermark = time.time(), max(progress.watermark, self._event_time(acts))
            behind_until = now + min(now - since - _BEHIND_AFTER_S, _LONGEST_BEHIND_S)
            progress = msgspec.structs.replace(progress, watermark=watermark, behind_until=behind_until)
        self._commit({**writes, "positions": positions}, progress)
        self._heard_at = self._clock()
        return counted

    def tick(self) -> None:
        """Do what is due by the clock: close days, take a checkpoint, let people go. Call it every second or so.

        A call does only a part of a large job, so that no event waits long for it.
        """
        if self._shard.progress() != self._progress:
            raise StaleOwnerError(f"shard {self._shard.number} has another owner, or its state was lost")
        now, progress = self._clock(), self._progress
        # While nothing arrives, event time is taken to go on at the speed of the clock.
        quiet_s = int(now - self._heard_at) if now - self._heard_at > _QUIET_AFTER_S else 0
        through = (progress.watermark + quiet_s - self._grace_s) // _DAY_S - 1
        waited_s = now - self._checkpointed_at
        closes = through > progress.closed_through and waited_s >= _CLOSE_AT_MOST_EVERY_S
        overdue = progress.revision > progress.checkpoint_revision and waited_s >= CHECKPOINT_EVERY_S
        if self._departures.waiting():
            self.checkpoint(through)
            self._token, checkpoint = self._shard.archive.claim(self._shard.number)
            self._departures.settle(self._token, checkpoint)
            self._claim()
        elif (closes or overdue) and not (self._storing or self._closed):
            self._begin_checkpoint(through)
        if self._storing and self._storing.done():
            self._end_checkpoint()
        for _ in range(math.ceil(len(self._closed) * _CLOSED_IN_A_TICK)):
            self._commit(retire(self._shard, self._closed.pop(), self._progress), self._progress)

    def checkpoint(self, close_through: int = -1) -> None:
        """Return once the archive has all that was counted."""
        self._end_checkpoint()
        self._begin_checkpoint(close_through)
        self._end_checkpoint()

    def _begin_checkpoint(self, close_through: int) -> None:
        draft = Draft.read(self._shard, self._progress, close_through, self._clock())
        self._commit({"positions": dict.fromkeys(draft.expired)}, self._progress)
        self._storing = self._archiver.submit(draft.store, self._shard.archive, self._shard.number, self._token)
        if len(draft.changed) <= _FEW_DAYS:
            self._end_checkpoint()

    def _end_checkpoint(self) -> None:
        if self._storing:
            draft, self._storing = self._storing.result(), None
            self._commit({}, self._progress.past(draft.checkpoint.progress))
            self._closed, self._checkpointed_at = in_parts(draft.closed), self._clock()

    def _claim(self) -> None:
        shard, self._closed = self._shard, []
        self._token, checkpoint = shard.archive.claim(shard.number)
        shard.state.claim(shard.number, self._token)
        progress, archived = shard.progress(), checkpoint.progress
        if progress and checkpoint.copies(progress):
            progress = progress.past(archived)  # and what was counted while it was being stored is kept
        if progress is None or progress.checkpoint != archived.checkpoint:
            rebuild(shard, self._token, checkpoint)
            progress = archived
        # Revisions never repeat, even where a rebuild has gone back to an earlier one.
        self._commit({}, msgspec.structs.replace(progress, revision=self._token << 32))

    def _commit(self, writes: Writes, progress: Progress) -> None:
        self._shard.state.commit(self._shard.number, self._token, {**writes, "progress": {PROGRESS: encode(progress)}})
        self._progress = progress

    def _beyond_positions(self, frames: Sequence[Frame]) -> tuple[pl.DataFrame | None, dict[str, bytes]]:
        origins = list({frame.origin for frame in frames if frame.origin})
        stored = zip(origins, self._shard.state.read(self._shard.number, "positions", origins), strict=True)
        positions = {origin: decode_position(data) for origin, data in stored if data}
        fresh = []
        for frame in frames:
            acts = frame.acts
            if frame.origin in positions:
                acts = acts.filter(pl.col("position") > positions[frame.origin].highest)
            if acts.height:
                fresh.append(acts)
                if frame.origin:
                    expires = self._clock() + PASSING_ORIGIN_S if frame.passing else None
                    positions[frame.origin] = Position(acts["position"][-1], expires)
        return pl.concat(fresh, rechunk=True) if fresh else None, {name: encode(at) for name, at in positions.items()}

    def _event_time(self, acts: pl.DataFrame) -> int:
        """The middle of the acts' times, leaving out any from the future, so that no wrong clock closes days."""
        times = acts["day"].cast(pl.Int64) * _DAY_S + acts["second"]
        middle = times.filter(times <= self._clock() + _DAY_S).median()
        return int(middle) if isinstance(middle, float) else 0
