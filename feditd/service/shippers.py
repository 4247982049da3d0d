"""The intake role: reads the shippers' topics in batches, and commits only what is durable as frames."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
from aiokafka import AIOKafkaConsumer
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError

from feditd.errors import UnavailableError
from feditd.service.broker import BACKFILL_HEADER, Broker
from feditd.service.receiving import KafkaSink, receive
from feditd.service.roles import Pulse
from feditd.service.runtime import Runtime
from feditd.stream.events import LINES
from feditd.stream.reading.parser import Parser

_RECORDS_AT_ONCE = 50_000


class Shippers:
    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._sink = KafkaSink(runtime, broker)
        self._parser = Parser(runtime.site, stream=True)
        self._followed: dict[tuple[str, int], tuple[str, int]] = {}  # the topic's id, and the offset expected next

    def run(self, pulse: Pulse) -> None:
        self._broker.create_topics(len(self._runtime.shards))
        try:
            asyncio.run(self._consume(pulse))
        except KafkaError as error:
            raise UnavailableError(f"Kafka failed: {error}") from error

    async def _consume(self, pulse: Pulse) -> None:
        consumer = AIOKafkaConsumer(
            *self._broker.settings.topics,
            bootstrap_servers=self._broker.servers,
            group_id=self._broker.intake_group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_partition_fetch_bytes=8 << 20,
            metadata_max_age_ms=30_000,
        )
        try:
            await consumer.start()
            while not pulse.stopping.is_set():
                fetched = await consumer.getmany(timeout_ms=500, max_records=_RECORDS_AT_ONCE)
                for records in fetched.values():
                    await asyncio.to_thread(self._take, records)
                try:
                    if fetched:
                        await consumer.commit({place: records[-1].offset + 1 for place, records in fetched.items()})
                except (CommitFailedError, IllegalStateError):
                    continue  # the partition has moved; its new owner sends these again, and positions drop them
                pulse.beat()
        finally:
            await consumer.stop()

    def _take(self, records: Sequence[Any]) -> None:
        topic, partition = place = records[0].topic, records[0].partition
        topic_id, expected = self._followed.get(place, ("", -1))
        if records[0].offset != expected:
            topic_id = self._broker.topic_id(topic)
        self._followed[place] = topic_id, records[-1].offset + 1

        values = pl.DataFrame(
            {
                "offset": [record.offset for record in records],
                "text": [(record.value or b"").decode("utf-8", "replace") for record in records],
                "live": [BACKFILL_HEADER not in record.headers for record in records],
            }
        )
        # A record is one JSON object, however it is laid out, or several with each on a line of its own.
        text = pl.col("text").str.strip_chars()
        several = text.str.contains(r"\A[^\n]*\}\r?\n")
        lines = values.with_columns(text=pl.when(several).then(text.str.split("\n")).otherwise(pl.concat_list(text)))
        lines = lines.explode("text").with_row_index("line")
        batch = self._parser.read_records(lines.select(LINES.names()).cast(LINES))
        live = lines["live"].gather(batch.events["line"])
        events, rejected = (
            part.with_columns(line=lines["offset"].gather(part["line"])) for part in (batch.events, batch.rejected)
        )
        batch = replace(batch, events=events, rejected=rejected)
        receive(self._runtime, self._sink, batch, f"{topic}:{partition}", f"{topic_id}:{partition}", live=live)
