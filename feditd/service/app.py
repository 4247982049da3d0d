"""Wires the chosen roles, their health and the HTTP API into one application."""

from collections.abc import Collection
from functools import partial

from fastapi import FastAPI

from feditd.alerts.outbox import Message, deliver
from feditd.detector.model import Model
from feditd.service.broker import Broker
from feditd.service.federating import federation_roles
from feditd.service.flows import flow_roles
from feditd.service.housekeeping import housekeeping_roles
from feditd.service.receiving import KafkaSink, LocalSink, Sink
from feditd.service.roles import Pulse, Role, Supervisor, repeat
from feditd.service.runtime import Runtime
from feditd.service.web import web_app
from feditd.storage.leases import Leases

ROLES = ("api", "intake", "sequencer", "scorer", "feed", "trainer", "housekeeping", "federation", "flows")
_KAFKA_FEED = "kafka"


def build_app(runtime: Runtime, model: Model, chosen: Collection[str] = ROLES) -> FastAPI:
    """The roles start and stop with the application. Only a process that scores imports torch."""
    runtime.registry.adopt(model)
    roles: dict[str, Role] = {}
    sink: Sink
    if broker := runtime.broker:
        from feditd.service.agents import run_agents
        from feditd.service.shippers import Shippers

        sink = KafkaSink(runtime, broker)
        roles["intake"] = Shippers(runtime, broker).run
        roles["sequencer"] = partial(run_agents, runtime, broker)
        roles["feed"] = partial(_feed, runtime, broker)
    else:
        sink = LocalSink(runtime)
        sink.put({})
        roles["sequencer"] = sink.run
    if "scorer" in chosen:
        from feditd.detector.scorer import Scorer
        from feditd.service.inference import Inference

        inference = Inference(runtime, Scorer(model, runtime.site.model), runtime.destinations)
        roles["scorer"] = lambda pulse: repeat(pulse, inference.step, 0.1)
    roles |= housekeeping_roles(runtime) | federation_roles(runtime) | flow_roles(runtime)
    supervisor = Supervisor({name: role for name, role in roles.items() if name in chosen})
    return web_app(runtime, sink, supervisor, api="api" in chosen)


def _feed(runtime: Runtime, broker: Broker, pulse: Pulse) -> None:
    leases = Leases(runtime.database, runtime.clock)
    broker.create_topics(len(runtime.shards))

    def send(messages: list[Message]) -> None:
        broker.send(broker.findings, [(None, key.encode(), body) for key, body in messages])

    repeat(pulse, lambda: leases.acquire("feed", 15) and deliver(runtime.database, _KAFKA_FEED, send), 0.2)
