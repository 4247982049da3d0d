"""Wires the chosen roles, their health and the HTTP API into one application."""

import logging
from collections.abc import Collection
from functools import partial

from fastapi import FastAPI

from feditd.detector.model.model import Model
from feditd.service.roles.federation.role import federation_roles
from feditd.service.roles.feed import feed_role
from feditd.service.roles.flows.role import flow_roles
from feditd.service.roles.follow import following_roles
from feditd.service.roles.housekeeping.role import housekeeping_roles
from feditd.service.roles.trainer import trainer_role
from feditd.service.runtime import Runtime
from feditd.service.sinks import KafkaSink, LocalSink, Sink
from feditd.service.supervisor import Role, Supervisor, idle, repeat
from feditd.service.web.app import web_app

log = logging.getLogger(__name__)

ROLES = ("api", "intake", "sequencer", "scorer", "feed", "trainer", "housekeeping", "federation", "flows", "follow")


def build_app(runtime: Runtime, model: Model, chosen: Collection[str] = ROLES) -> FastAPI:
    """The roles start and stop with the application. Only a process that scores loads a model."""
    roles: dict[str, Role] = {"api": idle}
    sink: Sink
    if broker := runtime.broker:
        from feditd.service.roles.intake import IntakeRole
        from feditd.service.roles.sequencer import run_agents

        sink = KafkaSink(runtime, broker)
        roles["intake"] = IntakeRole(runtime, broker).run
        roles["sequencer"] = partial(run_agents, runtime, broker)
    else:
        sink = LocalSink(runtime)
        sink.put({})
        roles["sequencer"] = sink.run
    if "scorer" in chosen:
        from feditd.detector.scoring.scorer import Scorer
        from feditd.service.roles.scorer.worker import ScorerWorker

        inference = ScorerWorker(runtime, Scorer(model, runtime.site.model), runtime.destinations)
        roles["scorer"] = lambda heartbeat: repeat(heartbeat, inference.step, 0.1)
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
