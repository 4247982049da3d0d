"""One process of the service: its port, its stores, the chosen roles and the HTTP API."""

import logging
import os
from collections.abc import Collection
from contextlib import ExitStack, closing
from functools import partial
from typing import Self

import uvicorn
from fastapi import FastAPI

from feditd.config import Site
from feditd.detector.model.model import Model
from feditd.errors import InputError
from feditd.listening import join_address, listen
from feditd.service.monitoring.collectors import measuring
from feditd.service.roles.federation.role import federation_roles
from feditd.service.roles.feed import feed_role
from feditd.service.roles.flows import flow_roles
from feditd.service.roles.follow import following_roles
from feditd.service.roles.housekeeping.role import housekeeping_roles
from feditd.service.roles.pull.role import pulling_roles
from feditd.service.roles.trainer import trainer_role
from feditd.service.runtime import Runtime, Stores
from feditd.service.sinks import KafkaSink, LocalSink, Sink
from feditd.service.supervisor import Role, Supervisor, idle, repeat
from feditd.service.web.app import web_app

log = logging.getLogger(__name__)

ROLES = (
    "api",
    "intake",
    "sequencer",
    "scorer",
    "feed",
    "trainer",
    "housekeeping",
    "federation",
    "flows",
    "follow",
    "pull",
)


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
        # Register the model only now that building the scorer has shown that it runs.
        if runtime.registry.adopt(model):
            log.info("model %s is new to this site, and must pass the gate before it scores", model.version)
    if "feed" in chosen:
        roles["feed"] = feed_role(runtime)
    roles["trainer"] = trainer_role(runtime)
    roles |= housekeeping_roles(runtime) | federation_roles(runtime) | flow_roles(runtime)
    roles |= following_roles(runtime, sink)
    roles = {name: role for name, role in roles.items() if name in chosen} | pulling_roles(runtime, sink, chosen)
    supervisor = Supervisor(roles, runtime.database.probe)
    return web_app(runtime, sink, supervisor, api="api" in chosen)


class Server:
    def __init__(
        self, site: Site, stores: Stores, model: Model, host: str, port: int, roles: Collection[str] = ROLES
    ) -> None:
        """Open everything, so that a faulty set-up fails at the start. Port 0 picks a free one."""
        with ExitStack() as stack:
            self._socket = stack.enter_context(listen(host, port))
            stores.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not (stores.kafka or stores.lock(stack)):
                raise InputError("another feditd is serving from this folder, or rebuilding it", stores.data)
            self.runtime = stack.enter_context(closing(Runtime(site, stores)))
            if "api" in roles:
                stack.enter_context(measuring(self.runtime))
            # The access log would hold what people searched for, and who they are.
            config = uvicorn.Config(
                build_app(self.runtime, model, roles), log_config=None, access_log=False, timeout_graceful_shutdown=20
            )
            self._server = uvicorn.Server(config)
            self._cleanup = stack.pop_all()
        self._roles = roles
        self.url = f"http://{join_address(host, self._socket.getsockname()[1])}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def run(self) -> None:
        """Serve until `stop` is called or, in the main thread, until a signal says so."""
        log.info(
            "listening on %s as %s", self.url, ", ".join(self._roles) if self.runtime.broker else "embedded service"
        )
        if "api" in self._roles and "FEDITD_TOKEN" not in os.environ:
            log.info("the API's token is in %s", self.runtime.stores.data / "token")
        self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
