"""Records into Kafka, one event each and keyed by person: all at once, or by a timetable."""

import asyncio
import time

import polars as pl
from aiokafka import AIOKafkaProducer

from feditd.simulator.log_writers import as_microsoft_365
from feditd.stream.events import as_json_lines

BEATS_A_SECOND = 10
_AT_ONCE = 100_000


def records(events):
    return _keyed(events["user"], as_json_lines(events))


def microsoft_365_records(events):
    """The audit log does not record every event, so these are fewer."""
    lines = pl.Series(as_microsoft_365(events).decode().splitlines())
    return _keyed(lines.str.extract(r'"UserId":"([^@]*)'), lines)


def _keyed(users, lines):
    return pl.DataFrame({"key": users.cast(pl.Binary), "value": lines.cast(pl.Binary), "partition": users.hash() % 2})


def _producer(cluster):
    return AIOKafkaProducer(bootstrap_servers=cluster.kafka.servers, max_batch_size=1 << 19)


async def _send(producer, topic, keyed):
    for (partition,), theirs in keyed.partition_by("partition", as_dict=True).items():
        batch, sent = producer.create_batch(), []
        for key, value in theirs["key", "value"].iter_rows():
            if batch.append(key=key, value=value, timestamp=None) is None:
                sent.append(await producer.send_batch(batch, topic, partition=partition))
                batch = producer.create_batch()
                batch.append(key=key, value=value, timestamp=None)
        await asyncio.gather(*sent, await producer.send_batch(batch, topic, partition=partition))


async def fill(cluster, topic, keyed):
    async with _producer(cluster) as producer:
        for part in keyed.iter_slices(_AT_ONCE):
            await _send(producer, topic, part)


async def send_by_timetable(cluster, keyed, began):
    """Send each record at its `due` second after `began`, a moment of `time.perf_counter`."""
    async with _producer(cluster) as producer:
        for (due,), part in sorted(keyed.partition_by("due", as_dict=True).items()):
            await asyncio.sleep(began + due - time.perf_counter())
            await _send(producer, cluster.topic, part)


def due_at(rate):
    """The timetable of rows that are sent in their order, at `rate` a second."""
    return (pl.int_range(pl.len()) * BEATS_A_SECOND // rate / BEATS_A_SECOND).alias("due")
