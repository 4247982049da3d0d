"""The intake role: reads the shippers' topics in batches, and commits offsets once their frames are durable."""

from dataclasses import replace

import polars as pl

from feditd.service.kafka.broker import Broker
from feditd.service.kafka.consumer import Consumer, take_or_set_aside
from feditd.service.kafka.record_lines import Fetched
from feditd.service.runtime import Runtime
from feditd.service.sinks import KafkaSink, receive
from feditd.service.supervisor import Heartbeat
from feditd.stream.events import Batch


class IntakeRole:
    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._sink = KafkaSink(runtime, broker)
        self._parser = runtime.parser(stream=True)

    def run(self, heartbeat: Heartbeat) -> None:
        self._broker.create_topics(len(self._runtime.shards))
        Consumer(self._broker, self._broker.settings.topics, self._broker.intake_group, self.take).run(heartbeat)

    def take(self, fetched: Fetched) -> None:
        def set_aside(rejected: pl.DataFrame) -> None:
            receive(self._runtime, self._sink, Batch(rejected=rejected), fetched.source, fetched.origin, live=False)

        take_or_set_aside(fetched, self._receive, set_aside)

    def _receive(self, fetched: Fetched) -> None:
        batch = self._parser.read_records(fetched.lines)
        live = fetched.live.gather(batch.events["line"])
        events, rejected = (
            part.with_columns(line=fetched.offsets.gather(part["line"])) for part in (batch.events, batch.rejected)
        )
        batch = replace(batch, events=events, rejected=rejected)
        receive(self._runtime, self._sink, batch, fetched.source, fetched.origin, live=live)
