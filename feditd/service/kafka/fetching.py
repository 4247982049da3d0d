"""Fetching in bounded memory. Kafka limits the bytes that it sends, but they may decompress to 1,000 times that."""

import zlib
from collections import defaultdict
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords

from feditd.service.kafka.record_lines import MAX_RECORD_BYTES, Records

_RECORDS_AT_ONCE = 120_000
_BYTES_AT_ONCE = 32 << 20
_RECORDS_IN_A_STEP = 64
_PLAIN_BYTES = 1 << 20


class _Packed:
    """A large value, kept compressed until it is processed. Bytes beyond `MAX_RECORD_BYTES` are dropped."""

    def __init__(self, value: bytes) -> None:
        self._size = len(value)
        self._packed = zlib.compress(memoryview(value)[:MAX_RECORD_BYTES], 1)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return zlib.decompress(self._packed)


def hold_value(value: bytes | None) -> bytes | _Packed | None:
    """The `value_deserializer` of a consumer that `fetch` is used on."""
    return _Packed(value) if value and len(value) > _PLAIN_BYTES else value


class _RawRecords(PartitionRecords):  # type: ignore[misc]
    """Gives a small record as it was parsed. Copying it into a `ConsumerRecord` is half of aiokafka's time.

    This and `_give_raw_records` use aiokafka's private names, so its version is held to one minor release.
    """

    def _consumer_record(self, place: TopicPartition, record: Any) -> Any:
        return super()._consumer_record(place, record) if len(record.value or b"") > _PLAIN_BYTES else record


def _give_raw_records(consumer: AIOKafkaConsumer) -> None:
    for result in consumer._fetcher._records.values():
        if isinstance(result, FetchResult) and result.has_more():
            result._partition_records.__class__ = _RawRecords


async def fetch(consumer: AIOKafkaConsumer, timeout_ms: int) -> dict[TopicPartition, Records]:
    """Like `getmany`, which unpacks records only as they are asked for, but limited in bytes as well."""
    fetched: dict[TopicPartition, Records] = defaultdict(lambda: Records([], [], []))
    count = size = 0
    while count < _RECORDS_AT_ONCE and size < _BYTES_AT_ONCE:
        # Only the first step waits, so no rebalance comes between two of them.
        step = await consumer.getmany(timeout_ms=0 if count else timeout_ms, max_records=_RECORDS_IN_A_STEP)
        if not step:
            break
        if not count:
            _give_raw_records(consumer)
        for place, records in step.items():
            count += len(records)
            size += fetched[place].add(records)
    return fetched
