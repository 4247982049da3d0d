"""The sequencer role in a cluster: a Faust agent that folds frames into days in Redis.

Faust's offsets only say where to start reading. The offset that counts is the one written with the days, so frames
that Faust delivers twice are skipped, and any that it skips, or that Redis forgets, are read again from Kafka.
"""

import asyncio
import logging
import tempfile
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import faust
import polars as pl

from feditd.errors import UnavailableError
from feditd.service.broker import Broker
from feditd.service.kafka_security import faust_credentials
from feditd.service.receiving import apply_frames
from feditd.service.rejects import keep_rejected
from feditd.service.roles import Pulse
from feditd.service.runtime import Runtime
from feditd.storage.seals import BrokenSealError
from feditd.stream.events import REJECTED
from feditd.stream.frames import Frame
from feditd.stream.sequencer import Sequencer

log = logging.getLogger(__name__)

_FRAMES_AT_ONCE = 64
_GATHER_S = 0.1
_TICK_S = 1


class OwnedShards:
    """The sequencers of the partitions that this process has. All calls come from one thread."""

    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._seal = runtime.keys.seal("frames")
        self._sequencers: dict[int, Sequencer] = {}

    def apply(self, shard: int, records: list[tuple[int, bytes]]) -> None:
        """Count frames, given with their offsets in rising order."""
        sequencer = self._take(shard)
        if records[0][0] <= sequencer.offset:
            sequencer.follow(self._broker.topic_id(self._broker.frames))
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

    def tick(self, assigned: set[int]) -> None:
        self._sequencers = {shard: sequencer for shard, sequencer in self._sequencers.items() if shard in assigned}
        for shard in sorted(assigned):
            sequencer = self._take(shard)
            sequencer.tick()
            self._sequencers[shard] = sequencer
        self._broker.require_alive()

    def _take(self, shard: int) -> Sequencer:
        """The caller puts the sequencer back unless something fails, and then the next call makes a new one."""
        if sequencer := self._sequencers.pop(shard, None):
            return sequencer
        sequencer = self._runtime.sequencer(shard)
        sequencer.follow(self._broker.topic_id(self._broker.frames))
        self._catch_up(sequencer, shard, self._broker.ends([self._broker.frames])[self._broker.frames, shard])
        return sequencer

    def _catch_up(self, sequencer: Sequencer, shard: int, end: int) -> None:
        if sequencer.offset + 1 >= end:
            return
        for records in self._broker.read(self._broker.frames, shard, sequencer.offset + 1, end):
            if records and sequencer.offset >= 0 and records[0][0] > sequencer.offset + 1:
                log.error("Kafka dropped %d frames of shard %d unread", records[0][0] - sequencer.offset - 1, shard)
            self._count(sequencer, shard, records)
            sequencer.tick()

    def _count(self, sequencer: Sequencer, shard: int, records: list[tuple[int, bytes]]) -> None:
        frames, foreign = [], []
        for offset, sealed in records:
            try:
                frames.append(Frame.from_bytes(sealed or b"", self._seal))
            except BrokenSealError:
                foreign.append((offset, (sealed or b"").decode(errors="replace"), "is no frame of this site"))
        keep_rejected(self._runtime, f"{self._broker.frames}:{shard}", pl.DataFrame(foreign, REJECTED, orient="row"))
        if records:
            apply_frames(sequencer, frames, records[-1][0])


def run_agents(runtime: Runtime, broker: Broker, pulse: Pulse) -> None:
    broker.create_topics(len(runtime.shards))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1, "sequencer") as worker:
        asyncio.run(_serve(OwnedShards(runtime, broker), broker, pulse, worker, scratch))


async def _serve(owned: OwnedShards, broker: Broker, pulse: Pulse, worker: ThreadPoolExecutor, scratch: str) -> None:
    loop = asyncio.get_running_loop()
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
        broker_commit_livelock_soft_timeout=float(1 << 30),  # a quiet night is no livelock
    )

    def assigned() -> set[int]:
        return {place.partition for place in app.consumer.assignment() if place.topic == broker.frames}

    @app.agent(app.topic(broker.frames, key_serializer="raw", value_serializer="raw", allow_empty=True), concurrency=1)
    async def sequence(stream: Any) -> None:
        batches: AsyncIterator[list[Any]] = stream.noack_take(_FRAMES_AT_ONCE, within=_GATHER_S)
        async for events in batches:
            by_shard: dict[int, list[tuple[int, bytes]]] = {}
            for event in events:
                by_shard.setdefault(event.message.partition, []).append((event.message.offset, event.message.value))
            for shard, records in by_shard.items():
                # Faust would acknowledge the batch if this raised. After a failure the next tick takes the shard
                # anew, and reads from Kafka whatever was not counted.
                try:
                    if shard in assigned():
                        await loop.run_in_executor(worker, owned.apply, shard, records)
                except Exception as error:
                    pulse.fail(error)
            for event in events:
                await stream.ack(event)

    try:
        await app.start()
        while not pulse.stopping.is_set():
            if app.crashed or app.should_stop:
                raise UnavailableError(f"Faust stopped: {app.crash_reason!r}")
            try:
                if not app.rebalancing:
                    await loop.run_in_executor(worker, owned.tick, assigned())
                    pulse.beat()
            except Exception as error:
                pulse.fail(error)
            await asyncio.sleep(_TICK_S)
    finally:
        await app.stop()
