"""Reads topics of JSON records in batches, and commits only what has been taken."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from sqlalchemy.exc import IntegrityError

from feditd.errors import FeditdError, UnavailableError
from feditd.service.broker import Broker
from feditd.service.kafka_security import security_options
from feditd.service.record_lines import Fetched, split_records
from feditd.service.roles import Pulse
from feditd.stream.events import reject

_RECORDS_AT_ONCE = 50_000
_PATIENCE_S = 15  # aiokafka itself tries to commit, or to stop, for as long as Kafka is away


def take_or_set_aside(
    fetched: Fetched, take: Callable[[Fetched], None], set_aside: Callable[[pl.DataFrame], None]
) -> None:
    """If `take` raises, halve the records until the one at fault is alone. `set_aside` gets its lines as rejected."""
    try:
        take(fetched)
    except (FeditdError, IntegrityError, MemoryError, OSError):  # no fault of a record: trying again may work
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        lines, offsets = fetched.lines, fetched.offsets.gather(fetched.lines["line"])
        if offsets[0] == offsets[-1]:
            set_aside(reject(lines.with_columns(line=offsets), f"cannot be processed ({type(error).__name__})"))
            return
        first_half = offsets <= (offsets[0] + offsets[-1]) // 2
        for half in (first_half, ~first_half):
            take_or_set_aside(replace(fetched, lines=lines.filter(half)), take, set_aside)


class Consumer:
    def __init__(self, broker: Broker, topics: Sequence[str], group: str, take: Callable[[Fetched], None]) -> None:
        """`take` returns once its work is durable. After a failure or a rebalance it may get records again."""
        self._broker = broker
        self._topics = topics
        self._group = group
        self._take = take
        self._followed: dict[tuple[str, int], tuple[str, int]] = {}  # the topic's id, and the offset expected next

    def run(self, pulse: Pulse) -> None:
        try:
            asyncio.run(self._consume(pulse))
        except (KafkaError, TimeoutError) as error:
            raise UnavailableError(f"Kafka failed: {str(error) or 'it does not answer'}") from error

    async def _consume(self, pulse: Pulse) -> None:
        consumer = AIOKafkaConsumer(
            *self._topics,
            bootstrap_servers=self._broker.servers,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            # A batch costs as much as some thousand events, however small it is.
            fetch_min_bytes=1 << 20,
            fetch_max_wait_ms=150,
            max_partition_fetch_bytes=8 << 20,
            metadata_max_age_ms=30_000,
            **security_options(self._broker.settings),
        )
        try:
            await consumer.start()
            while not pulse.stopping.is_set():
                fetched = await consumer.getmany(timeout_ms=500, max_records=_RECORDS_AT_ONCE)
                if not fetched:
                    await asyncio.to_thread(self._broker.require_alive)
                for records in fetched.values():
                    await asyncio.to_thread(self._hand_over, records)
                try:
                    if fetched:
                        offsets = {place: records[-1].offset + 1 for place, records in fetched.items()}
                        await asyncio.wait_for(consumer.commit(offsets), _PATIENCE_S)
                except (CommitFailedError, IllegalStateError):
                    continue  # the partition has moved; its new owner sends these again, and positions drop them
                pulse.beat()
        finally:
            # A fetch that is waiting to try again lets its cancellation out, which would hide why the role ended.
            with suppress(asyncio.CancelledError, TimeoutError):
                await asyncio.wait_for(consumer.stop(), _PATIENCE_S)

    def _hand_over(self, records: Sequence[Any]) -> None:
        topic, partition = place = records[0].topic, records[0].partition
        topic_id, expected = self._followed.get(place, ("", -1))
        if records[0].offset != expected:
            topic_id = self._broker.topic_id(topic)
        self._followed[place] = topic_id, records[-1].offset + 1
        for fetched in split_records(records, f"{topic}:{partition}", f"{topic_id}:{partition}"):
            self._take(fetched)
