"""Reads topics of JSON records in batches, and commits offsets only after the records were processed."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from feditd.errors import UnavailableError
from feditd.narrowing import narrow
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.fetching import fetch, hold_value
from feditd.service.kafka.record_lines import Fetched, Records, split_records
from feditd.service.kafka.security import security_options
from feditd.service.supervisor import Heartbeat
from feditd.stream.events import reject

_TIMEOUT_S = 15  # aiokafka itself retries a commit or a stop for as long as Kafka is unreachable


def take_or_set_aside(
    fetched: Fetched, take: Callable[[Fetched], None], set_aside: Callable[[pl.DataFrame], None]
) -> None:
    """If `take` raises, halve the records until the one at fault is alone. `set_aside` gets its lines as rejected."""

    def offsets(part: Fetched) -> pl.Series:
        return part.offsets.gather(part.lines["line"])

    def split(part: Fetched) -> list[Fetched]:
        first = offsets(part) <= (offsets(part)[0] + offsets(part)[-1]) // 2
        return [] if first.all() else [replace(part, lines=part.lines.filter(half)) for half in (first, ~first)]

    for part, fault in narrow(fetched, take, split):
        set_aside(reject(part.lines.with_columns(line=offsets(part)), f"cannot be processed ({fault})"))


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    happened = False

    def on_partitions_revoked(self, revoked: object) -> None:
        self.happened = True

    def on_partitions_assigned(self, assigned: object) -> None:
        self.happened = True


class Consumer:
    def __init__(self, broker: Broker, topics: Sequence[str], group: str, take: Callable[[Fetched], None]) -> None:
        """`take` returns once its work is durable. After a failure or a rebalance it may get records again."""
        self._broker = broker
        self._topics = topics
        self._group = group
        self._take = take

    def run(self, heartbeat: Heartbeat) -> None:
        try:
            while not heartbeat.stopping.is_set():
                asyncio.run(self._consume(heartbeat))
        except (KafkaError, TimeoutError) as error:
            raise UnavailableError(f"Kafka failed: {str(error) or 'it does not answer'}") from error

    async def _consume(self, heartbeat: Heartbeat) -> None:
        """Return when it is time to stop, or when a topic has been deleted and made anew."""
        ids, rebalances = self._broker.topic_ids(self._topics), _Rebalances()
        committed: dict[TopicPartition, int] = {}
        consumer = AIOKafkaConsumer(
            bootstrap_servers=self._broker.servers,
            group_id=self._group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            # A batch costs as much as some thousand events, however small it is.
            fetch_min_bytes=1 << 20,
            fetch_max_wait_ms=150,
            max_partition_fetch_bytes=8 << 20,
            value_deserializer=hold_value,
            metadata_max_age_ms=30_000,
            **security_options(self._broker.settings),
        )
        try:
            consumer.subscribe(list(self._topics), listener=rebalances)
            await consumer.start()
            while not heartbeat.stopping.is_set():
                if rebalances.happened:
                    rebalances.happened, committed = False, {}
                    await self._resume(consumer)
                fetched = await fetch(consumer, timeout_ms=500)
                if rebalances.happened:
                    continue  # these may have been fetched from an offset that is left from an earlier topic
                # If the partitions move meanwhile, their new owner sends the records again; duplicates are dropped.
                with suppress(CommitFailedError, IllegalStateError):
                    reached = await asyncio.wait_for(_positions(consumer), _TIMEOUT_S)
                    # A fetch carries no topic id, so check for a recreated topic. This also detects a dead broker.
                    if await asyncio.to_thread(self._broker.topic_ids, self._topics) != ids:
                        return
                    for place, records in fetched.items():
                        await asyncio.to_thread(self._hand_over, records, place, ids[place.topic])
                    moved = {place: (at, ids[place.topic]) for place, at in reached.items() - committed.items()}
                    if moved and not rebalances.happened:
                        await asyncio.wait_for(consumer.commit(moved), _TIMEOUT_S)
                    committed = reached
                    heartbeat.beat()
        finally:
            # A fetch that is waiting to try again raises its cancellation, which would hide why the role ended.
            with suppress(asyncio.CancelledError, TimeoutError):
                await asyncio.wait_for(consumer.stop(), _TIMEOUT_S)

    async def _resume(self, consumer: AIOKafkaConsumer) -> None:
        uncommitted = await asyncio.to_thread(self._broker.uncommitted, self._group, self._topics)
        for place in consumer.assignment():
            consumer.seek(place, uncommitted.get(place, range(0)).start)

    def _hand_over(self, records: Records, place: TopicPartition, topic_id: str) -> None:
        for fetched in split_records(records, f"{place.topic}:{place.partition}", f"{topic_id}:{place.partition}"):
            self._take(fetched)


async def _positions(consumer: AIOKafkaConsumer) -> dict[TopicPartition, int]:
    """Unlike the last record's offset, a position is past transactions' markers and aborted records too."""
    return {place: await consumer.position(place) for place in consumer.assignment()}
