"""The flows role: reads the topics of live network flows."""

from dataclasses import replace
from functools import partial

from feditd.errors import UnavailableError
from feditd.flows.parsing.parser import FlowParser
from feditd.service.admin.rejects import keep_rejected
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.consumer import Consumer, take_or_set_aside
from feditd.service.kafka.record_lines import Fetched
from feditd.service.roles.flows.intake import FlowIntake
from feditd.service.roles.flows.models import NO_MODEL, FlowModels
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Heartbeat, Role


def flow_roles(runtime: Runtime) -> dict[str, Role]:
    """There is a role only in a cluster that has a flow model, or that federates one."""
    if runtime.broker and (runtime.site.flows.model or runtime.site.flows.labelled):
        return {"flows": partial(_read_topics, runtime, runtime.broker)}
    return {}


def _read_topics(runtime: Runtime, broker: Broker, heartbeat: Heartbeat) -> None:
    models, intake, prefix = FlowModels(runtime), FlowIntake(runtime), broker.settings.prefix
    topics = runtime.site.flows.topics or (f"{prefix}.flows",)
    broker.create_topics(len(runtime.shards), topics)
    # Until a federation has agreed on a first model, the flows wait in Kafka.
    while models.current() is None and not heartbeat.stopping.wait(1):
        heartbeat.beat()

    def score(fetched: Fetched) -> None:
        if (model := models.current()) is None:
            raise UnavailableError(NO_MODEL)
        batch = FlowParser(model.card.features).read_records(fetched.lines)
        flows = batch.flows.with_columns(live=fetched.live.gather(batch.flows["line"]))
        flows, rejected = (
            part.with_columns(line=fetched.offsets.gather(part["line"])) for part in (flows, batch.rejected)
        )
        intake.receive(replace(batch, flows=flows, rejected=rejected), model, fetched.source, fetched.origin)

    def take(fetched: Fetched) -> None:
        take_or_set_aside(fetched, score, partial(keep_rejected, runtime, fetched.source))

    Consumer(broker, topics, f"{prefix}.flows", take).run(heartbeat)
