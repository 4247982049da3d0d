"""The intake role: reads the shippers' topics in batches, and commits only what is durable as frames."""

from dataclasses import replace

import polars as pl

from feditd.errors import FeditdError
from feditd.service.broker import Broker
from feditd.service.consuming import Consumer, Fetched
from feditd.service.receiving import KafkaSink, receive
from feditd.service.roles import Pulse
from feditd.service.runtime import Runtime
from feditd.stream.events import Batch, reject
from feditd.stream.reading.parser import Parser


class Shippers:
    def __init__(self, runtime: Runtime, broker: Broker) -> None:
        self._runtime = runtime
        self._broker = broker
        self._sink = KafkaSink(runtime, broker)
        self._parser = Parser(runtime.site, stream=True)

    def run(self, pulse: Pulse) -> None:
        self._broker.create_topics(len(self._runtime.shards))
        Consumer(self._broker, self._broker.settings.topics, self._broker.intake_group, self.take).run(pulse)

    def take(self, fetched: Fetched, lines: pl.DataFrame | None = None) -> None:
        """If reading raises, halve the records until the one at fault is alone, and reject that one."""
        lines = fetched.lines if lines is None else lines
        try:
            self._receive(fetched, self._parser.read_records(lines))
        except (FeditdError, MemoryError):
            raise
        except (Exception, pl.exceptions.PanicException) as error:
            offsets = fetched.offsets.gather(lines["line"])
            if offsets[0] == offsets[-1]:
                self._receive(fetched, Batch(rejected=reject(lines, f"cannot be processed ({type(error).__name__})")))
                return
            first_half = offsets <= (offsets[0] + offsets[-1]) // 2
            self.take(fetched, lines.filter(first_half))
            self.take(fetched, lines.filter(~first_half))

    def _receive(self, fetched: Fetched, batch: Batch) -> None:
        live = fetched.live.gather(batch.events["line"])
        events, rejected = (
            part.with_columns(line=fetched.offsets.gather(part["line"])) for part in (batch.events, batch.rejected)
        )
        batch = replace(batch, events=events, rejected=rejected)
        receive(self._runtime, self._sink, batch, fetched.source, fetched.origin, live=live)
