"""The sequencer role in a cluster: a Faust agent that folds frames into days in Redis.

Faust's offsets only say where to start reading. The authoritative offset is the one written with the days, so frames
that Faust delivers twice are skipped, and any that it skips, or that Redis loses, are read again from Kafka.
"""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import faust
import polars as pl
from faust.types import TP

from feditd.errors import UnavailableError
from feditd.narrowing import fault_of
from feditd.service.admin.rejects import keep_rejected
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.frame_losses import deleted_topic, record_loss
from feditd.service.kafka.frame_retention import FrameRetention
from feditd.service.kafka.security import faust_credentials
from feditd.service.runtime import Runtime
from feditd.service.sinks import apply_frames
from feditd.service.supervisor import Heartbeat, run_jobs
from feditd.stream.events import REJECTED
from feditd.stream.sequencer.frames import Frame
from feditd.stream.sequencer.sequencer import Sequencer
from feditd.stream.state.records import Progress

_FRAMES_AT_ONCE = 64
_GATHER_S = 0.1
_TICK_S = 1
_GONE = "the topic {} has been deleted"


class OwnedShards:
    """The sequencers of the partitions that this process has, in one frames' topic. All calls come from one thread."""

    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._seal = runtime.keys.seal("frames")
        self._topic_id = broker.topic_id(broker.frames)
        self._sequencers: dict[int, Sequencer] = {}
        self._behind: dict[int, int] = {}  # the offsets of the shards that had frames waiting at the last tick

    def topic_is_gone(self) -> bool:
        """Whether the topic was deleted or recreated. Counting must then stop: a fetched frame may be from either."""
        found = self._broker.describe([self._broker.frames])
        return [topic.id for topic in found.values()] != [self._topic_id]

    def apply(self, shard: int, records: list[tuple[int, bytes]]) -> None:
        """Count frames, given with their offsets in rising order."""
        sequencer = self._take(shard)
        run: list[tuple[int, bytes]] = []
        for offset, sealed in records:
            if offset > (run[-1][0] if run else sequencer.offset) + 1:
                self._count(sequencer, shard, run)
                self._catch_up(sequencer, shard, offset)
                run = []
            if offset > (run[-1][0] if run else sequencer.offset):
                run.append((offset, sealed))
        self._count(sequencer, shard, run)
        self._sequencers[shard] = sequencer

    def tick(self, assigned: set[int]) -> dict[int, int]:
        """Return the next offset of each shard whose frames had not been delivered, and were read here."""
        self._sequencers = {shard: sequencer for shard, sequencer in self._sequencers.items() if shard in assigned}
        ends, behind, self._behind = self._broker.ends([self._broker.frames]), self._behind, {}
        undelivered = {}

        def tick(shard: int) -> None:
            sequencer, end = self._take(shard), ends.get((self._broker.frames, shard), 0)
            sequencer.tick()
            if behind.get(shard) == sequencer.offset:
                self._catch_up(sequencer, shard, end)
                undelivered[shard] = sequencer.offset + 1
            elif sequencer.offset + 1 < end:
                self._behind[shard] = sequencer.offset
            self._sequencers[shard] = sequencer

        run_jobs(partial(tick, shard) for shard in sorted(assigned))
        return undelivered

    def _take(self, shard: int) -> Sequencer:
        """Remove the shard's sequencer from the cache, or build one. The caller puts it back only on success."""
        if sequencer := self._sequencers.pop(shard, None):
            return sequencer
        self._require_topic()
        sequencer = self._runtime.sequencer(shard)
        progress = self._runtime.shards[shard].progress() or Progress()
        if progress.topic != self._topic_id:
            if deleted := deleted_topic(self._runtime, progress, self._topic_id):
                record_loss(self._runtime, shard, deleted, sequencer.offset + 1, None)
            sequencer.follow(self._topic_id)
            sequencer.checkpoint()  # what was counted from the earlier topic cannot be read again
        self._catch_up(sequencer, shard, self._broker.ends([self._broker.frames]).get((self._broker.frames, shard), 0))
        return sequencer

    def _require_topic(self) -> None:
        if self.topic_is_gone():
            raise UnavailableError(_GONE.format(self._broker.frames))

    def _catch_up(self, sequencer: Sequencer, shard: int, end: int) -> None:
        if sequencer.offset + 1 >= end:
            return
        with closing(self._broker.read(self._broker.frames, shard, sequencer.offset + 1, end)) as batches:
            for records in batches:
                if records:
                    self._skip_to(sequencer, shard, records[0][0])
                self._count(sequencer, shard, records)
                sequencer.tick()
        self._skip_to(sequencer, shard, end)

    def _skip_to(self, sequencer: Sequencer, shard: int, offset: int) -> None:
        """Skip offsets that Kafka gave no record for. Record those below the partition's start as lost frames."""
        if (wanted := sequencer.offset + 1) < offset:
            start = self._broker.starts([self._broker.frames]).get((self._broker.frames, shard), 0)
            self._require_topic()
            if start > wanted:
                record_loss(self._runtime, shard, self._topic_id, wanted, min(start, offset) - wanted)
            apply_frames(sequencer, [], offset - 1)

    def _count(self, sequencer: Sequencer, shard: int, records: list[tuple[int, bytes]]) -> None:
        if not records:
            return
        self._require_topic()
        frames, foreign = list[Frame](), []

        def read(sealed: bytes) -> None:
            frames.append(Frame.from_bytes(sealed, self._seal))

        for offset, sealed in records:
            if fault := fault_of(partial(read, sealed or b"")):
                cause = "is no frame of this site" if fault == "BrokenSealError" else f"cannot be processed ({fault})"
                foreign.append((offset, (sealed or b"").decode(errors="replace"), cause))
        keep_rejected(self._runtime, f"{self._broker.frames}:{shard}", pl.DataFrame(foreign, REJECTED, orient="row"))
        apply_frames(sequencer, frames, records[-1][0])


def run_agents(runtime: Runtime, broker: Broker, heartbeat: Heartbeat) -> None:
    broker.create_topics(len(runtime.shards))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1, "sequencer") as worker:
        asyncio.run(_serve(runtime, broker, heartbeat, worker, scratch))
    if not heartbeat.stopping.is_set():
        raise UnavailableError(_GONE.format(broker.frames))


async def _serve(
    runtime: Runtime, broker: Broker, heartbeat: Heartbeat, worker: ThreadPoolExecutor, scratch: str
) -> None:
    owned, retention, loop = OwnedShards(runtime, broker), FrameRetention(runtime, broker), asyncio.get_running_loop()
    app = faust.App(
        broker.sequencer_group,
        broker=[f"kafka://{server}" for server in broker.servers],
        broker_credentials=faust_credentials(broker.settings),
        loop=loop,
        datadir=scratch,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_buffer_maxsize=2 * _FRAMES_AT_ONCE,
        stream_recovery_delay=0,
        broker_session_timeout=15,
        broker_rebalance_timeout=30,
        broker_request_timeout=40,
        broker_commit_livelock_soft_timeout=float(1 << 30),  # hours without frames are normal
    )

    def assigned() -> set[int]:
        """Return this process's shards. Partitions beyond the number of shards stay empty, and are ignored."""
        places = app.consumer.assignment()
        return {place.partition for place in places if place.topic == broker.frames} & {*range(len(runtime.shards))}

    async def tick() -> None:
        undelivered = await loop.run_in_executor(worker, owned.tick, assigned())
        for shard in undelivered.keys() & assigned():
            await app.consumer.seek(TP(broker.frames, shard), undelivered[shard])
        heartbeat.beat()

    async def count(messages: list[Any]) -> None:
        by_shard: dict[int, list[tuple[int, bytes]]] = {}
        for message in messages:
            by_shard.setdefault(message.partition, []).append((message.offset, message.value))
        for shard, records in by_shard.items():
            # Faust would acknowledge the batch if this raised. After a failure the next tick builds a new
            # sequencer, which reads from Kafka whatever was not counted.
            try:
                if shard in assigned():
                    await loop.run_in_executor(worker, owned.apply, shard, records)
            except Exception as error:
                heartbeat.fail(error)

    @app.agent(app.topic(broker.frames, key_serializer="raw", value_serializer="raw", allow_empty=True), concurrency=1)
    async def sequence(stream: Any) -> None:
        batches: AsyncIterator[list[Any]] = stream.noack_take(_FRAMES_AT_ONCE, within=_GATHER_S)
        async for events in batches:
            await count([event.message for event in events])
            for event in events:
                await stream.ack(event)

    try:
        await app.start()
        while not heartbeat.stopping.is_set():
            if app.crashed or app.should_stop:
                raise UnavailableError(f"Faust stopped: {app.crash_reason!r}")
            try:
                if await asyncio.to_thread(owned.topic_is_gone):
                    heartbeat.fail(UnavailableError(_GONE.format(broker.frames)))
                    return  # Faust's offsets and the frames that it holds are of no use any more
                if 0 in assigned():
                    await asyncio.to_thread(retention.step)
                if not app.rebalancing:
                    await tick()
            except Exception as error:
                heartbeat.fail(error)
            await asyncio.sleep(_TICK_S)
    finally:
        await app.stop()
