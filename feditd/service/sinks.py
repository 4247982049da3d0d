"""The way in that HTTP and the shippers' topics share: from a parsed batch to durable frames."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import polars as pl

from feditd.combining import Combiner
from feditd.service.admin.rejects import keep_rejected
from feditd.service.kafka.broker import Broker
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Heartbeat, repeat
from feditd.stream.events import Batch
from feditd.stream.sequencer.frames import Frame
from feditd.stream.sequencer.sequencer import Sequencer


class Sink(Protocol):
    def put(self, frames: dict[int, Frame]) -> None:
        """Return once the frames, given by shard, are durable."""


def receive(
    runtime: Runtime,
    sink: Sink,
    batch: Batch,
    source: str,
    origin: str | None,
    *,
    live: bool | pl.Series,
    shipper: str = "",
    temporary: bool = False,
) -> None:
    """Make a batch durable. `source` is where it came from, and `origin` what its positions count in, if anything.

    Health lists it under `shipper`, or else its source. A `temporary` origin is forgotten after a day.
    """
    keep_rejected(runtime, source, batch.rejected)
    sink.put(runtime.intake.frames(batch.events, origin, temporary=temporary, live=live))
    filled = (column.name for column in batch.events if column.null_count() < len(column))
    runtime.arrivals.note(shipper or source, batch.events["product"].unique(), filled)
    metrics.INTAKE_BATCH.observe(batch.events.height)
    for outcome, lines in (("event", batch.events), ("ignored", batch.ignored), ("rejected", batch.rejected)):
        metrics.LINES.labels(outcome).inc(lines.height)


def apply_frames(sequencer: Sequencer, frames: list[Frame], offset: int | None = None) -> None:
    counted = sequencer.apply(frames, offset)
    metrics.EVENTS_COUNTED.inc(counted)
    metrics.EVENTS_DROPPED.inc(sum(frame.classified.height for frame in frames) - counted)


class LocalSink:
    """The embedded service has one shard, and hands frames straight to its sequencer."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._sequencer: Sequencer | None = None
        self._together = Combiner(self._apply)

    def put(self, frames: dict[int, Frame]) -> None:
        """Frames that several threads bring at once are counted in one transaction. Without any, it ticks."""
        if frames:
            self._together(frames[0])
        else:
            with self._owned() as sequencer:
                sequencer.tick()

    def _apply(self, frames: list[Frame]) -> list[None]:
        with self._owned() as sequencer:
            apply_frames(sequencer, frames)
        return [None] * len(frames)

    @contextmanager
    def _owned(self) -> Iterator[Sequencer]:
        with self._lock:
            # If this fails, the next call starts from what is stored.
            sequencer, self._sequencer = self._sequencer or self._runtime.sequencer(0), None
            yield sequencer
            self._sequencer = sequencer

    def run(self, heartbeat: Heartbeat) -> None:
        """The sequencer's role: close days on time, and leave the archive complete at the end."""
        repeat(heartbeat, lambda: self.put({}), 1)
        with self._lock:
            if self._sequencer:
                self._sequencer.checkpoint()


class KafkaSink:
    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._broker = broker
        self._seal = runtime.keys.seal("frames")
        self._shards = len(runtime.shards)
        self._has_topics = False

    def put(self, frames: dict[int, Frame]) -> None:
        if not self._has_topics:
            self._broker.create_topics(self._shards)
            self._has_topics = True
        # A part is sent only after the one before it is durable, or its positions would hide that one's loss.
        for parts in itertools.zip_longest(*(frame.to_bytes(self._seal) for frame in frames.values())):
            self._broker.send(self._broker.frames, [(n, None, p) for n, p in zip(frames, parts, strict=True) if p])
