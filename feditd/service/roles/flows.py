"""The flows role: reads the topics of live network flows. The route for flows shares its `FlowSink`."""

from dataclasses import replace
from functools import partial

from feditd.errors import UnavailableError
from feditd.flows.gate import NO_MODEL, FlowModels
from feditd.flows.intake import FlowIntake
from feditd.flows.model.model import FlowModel
from feditd.flows.parsing.parser import FlowBatch, FlowParser
from feditd.service.admin.rejects import keep_rejected
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.consumer import Consumer, take_or_set_aside
from feditd.service.kafka.record_lines import Fetched
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Heartbeat, Role


class FlowSink:
    """Passes parsed flows to `FlowIntake`, keeps the rejected lines, and counts both in the metrics."""

    def __init__(self, runtime: Runtime) -> None:
        """Raises `InputError` if the site's flow model cannot be loaded."""
        self.models = FlowModels(runtime.site.flows.model, runtime.database, runtime.clock)
        self._runtime = runtime
        self._intake = FlowIntake(runtime.site, runtime.database, runtime.people, runtime.keys, runtime.destinations)

    def receive(self, batch: FlowBatch, model: FlowModel, source: str, origin: str | None) -> int:
        """Return the number of hostile flows, once their findings are durable."""
        keep_rejected(self._runtime, source, batch.rejected)
        received = self._intake.receive(batch.flows, model, origin, self._runtime.clock())
        self._runtime.arrivals.note(source, ["network flows"] if len(batch.flows) else [])
        metrics.FINDINGS.inc(received.new_findings)
        metrics.HOSTILE_FLOWS.inc(received.counted)
        lines = {"flow": len(batch.flows), "ignored": batch.ignored, "rejected": len(batch.rejected)}
        for outcome, count in lines.items():
            metrics.FLOW_LINES.labels(outcome).inc(count)
        return received.flagged


def flow_roles(runtime: Runtime) -> dict[str, Role]:
    """There is a role only in a cluster that has a flow model, or that federates one."""
    if runtime.broker and (runtime.site.flows.model or runtime.site.flows.labelled):
        return {"flows": partial(_read_topics, runtime, runtime.broker)}
    return {}


def _read_topics(runtime: Runtime, broker: Broker, heartbeat: Heartbeat) -> None:
    sink, prefix = FlowSink(runtime), broker.settings.prefix
    topics = runtime.site.flows.topics or (f"{prefix}.flows",)
    broker.create_topics(len(runtime.shards), topics)
    # Until a federation has agreed on a first model, the flows wait in Kafka.
    while sink.models.current() is None and not heartbeat.stopping.wait(1):
        heartbeat.beat()

    def score(fetched: Fetched) -> None:
        if (model := sink.models.current()) is None:
            raise UnavailableError(NO_MODEL)
        batch = FlowParser(model.card.features).read_records(fetched.lines)
        flows = batch.flows.with_columns(live=fetched.live.gather(batch.flows["line"]))
        flows, rejected = (
            part.with_columns(line=fetched.offsets.gather(part["line"])) for part in (flows, batch.rejected)
        )
        sink.receive(replace(batch, flows=flows, rejected=rejected), model, fetched.source, fetched.origin)

    def take(fetched: Fetched) -> None:
        take_or_set_aside(fetched, score, partial(keep_rejected, runtime, fetched.source))

    Consumer(broker, topics, f"{prefix}.flows", take).run(heartbeat)
