"""Deletes frames once they are archived and old. Kafka's own retention, which goes by age alone, is kept off."""

import logging
import math
from typing import TYPE_CHECKING

import msgspec
import sqlalchemy as sa

from feditd.errors import FeditdError
from feditd.service.runtime import Runtime
from feditd.service.supervisor import run_jobs
from feditd.storage.database import read_setting, settings, upsert
from feditd.stream.state.archive import Checkpoint, shards

if TYPE_CHECKING:
    from feditd.service.kafka.broker import Broker

log = logging.getLogger(__name__)

_FAULT = "frame retention fault"
_EVERY_S = 60


class FrameRetention:
    def __init__(self, runtime: Runtime, broker: "Broker") -> None:
        self._runtime = runtime
        self._broker = broker
        self._done_at = -math.inf
        self._fault = ""

    def step(self) -> None:
        """Call it often. A refusal by Kafka is not raised, but logged and stored for the site's status."""
        if self._runtime.clock() - self._done_at < _EVERY_S:
            return
        self._done_at, fault = self._runtime.clock(), ""
        try:
            run_jobs([self._broker.keep_all_frames, self._delete_old])
        except FeditdError as error:
            if (fault := str(error)) != self._fault:
                log.error("%s", fault)
        self._fault = fault
        with self._runtime.database.write() as connection:
            upsert(connection, settings, [{"name": _FAULT, "value": fault.encode()}])

    def _delete_old(self) -> None:
        runtime, broker, topic = self._runtime, self._broker, self._broker.frames
        with runtime.database.read() as connection:
            stored = connection.execute(sa.select(shards.c.shard, shards.c.checkpoint))
            archived = {shard: msgspec.msgpack.decode(data, type=Checkpoint).progress for shard, data in stored}
        # A restored backup needs the frames since its own checkpoint.
        young = broker.ends([topic], max(int(runtime.clock() - broker.settings.retention_hours * 3600), 0) * 1000)
        topic_id, before = broker.topic_id(topic), {}
        for shard, progress in archived.items():
            if progress.topic == topic_id:
                first_young = young.get((topic, shard), 0)
                before[shard] = progress.offset + 1 if first_young < 0 else min(progress.offset + 1, first_young)
        broker.delete_frames(before)


def read_retention_fault(connection: sa.Connection) -> str | None:
    return (read_setting(connection, _FAULT) or b"").decode() or None
