"""Wires the chosen roles, their health and the HTTP API into one application."""

import logging
from collections.abc import Collection
from functools import partial

from fastapi import FastAPI

from feditd.detector.model import Model
from feditd.service.federating import federation_roles
from feditd.service.feeding import feed_role
from feditd.service.flows import flow_roles
from feditd.service.following import following_roles
from feditd.service.housekeeping import housekeeping_roles
from feditd.service.learning import trainer_role
from feditd.service.receiving import KafkaSink, LocalSink, Sink
from feditd.service.roles import Role, Supervisor, idle, repeat
from feditd.service.runtime import Runtime
from feditd.service.web import web_app

log = logging.getLogger(__name__)

ROLES = ("api", "intake", "sequencer", "scorer", "feed", "trainer", "housekeeping", "federation", "flows", "follow")


def build_app(runtime: Runtime, model: Model, chosen: Collection[str] = ROLES) -> FastAPI:
    """The roles start and stop with the application. Only a process that scores loads a model."""
    roles: dict[str, Role] = {"api": idle}
    sink: Sink
    if broker := runtime.broker:
        from feditd.service.agents import run_agents
        from feditd.service.shippers import Shippers

        sink = KafkaSink(runtime, broker)
        roles["intake"] = Shippers(runtime, broker).run
        roles["sequencer"] = partial(run_agents, runtime, broker)
    else:
        sink = LocalSink(runtime)
        sink.put({})
        roles["sequencer"] = sink.run
    if "scorer" in chosen:
        from feditd.detector.scorer import Scorer
        from feditd.service.inference import Inference

        inference = Inference(runtime, Scorer(model, runtime.site.model), runtime.destinations)
        roles["scorer"] = lambda pulse: repeat(pulse, inference.step, 0.1)
        # Only here is the model known to run.
        if runtime.registry.adopt(model):
            log.info("model %s is new to this site, and must pass the gate before it scores", model.version)
    if "feed" in chosen:
        roles["feed"] = feed_role(runtime)
    roles["trainer"] = trainer_role(runtime)
    roles |= housekeeping_roles(runtime) | federation_roles(runtime) | flow_roles(runtime)
    roles |= following_roles(runtime, sink)
    supervisor = Supervisor({name: role for name, role in roles.items() if name in chosen}, runtime.database.probe)
    return web_app(runtime, sink, supervisor, api="api" in chosen)
