"""Wires the chosen roles, their health and the HTTP API into one application."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from feditd.alerts.outbox import Message, deliver
from feditd.detector.model import Model
from feditd.errors import FeditdError, InputError
from feditd.service.api import api_router
from feditd.service.broker import Broker
from feditd.service.receiving import KafkaSink, LocalSink, Sink
from feditd.service.roles import Pulse, Role, Supervisor, repeat
from feditd.service.runtime import Runtime
from feditd.storage.leases import Leases

ROLES = ("api", "intake", "sequencer", "scorer", "feed")
_KAFKA_FEED = "kafka"


def build_app(runtime: Runtime, model: Model, chosen: Collection[str] = ROLES) -> FastAPI:
    """The roles start and stop with the application. Only a process that scores imports torch."""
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

        inference = Inference(runtime, Scorer(model, runtime.site.model), [_KAFKA_FEED] if broker else [])
        roles["scorer"] = lambda pulse: repeat(pulse, inference.step, 0.1)
    supervisor = Supervisor({name: role for name, role in roles.items() if name in chosen})

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        supervisor.start()
        yield
        await run_in_threadpool(supervisor.stop)

    # The interactive documentation pages load their scripts from a CDN.
    app = FastAPI(title="feditd", lifespan=lifespan, docs_url=None, redoc_url=None, openapi_url="/api/v1/openapi.json")
    if "api" in chosen:
        app.include_router(api_router(runtime, sink))

    @app.exception_handler(FeditdError)
    def refuse(_: Request, error: FeditdError) -> JSONResponse:
        if isinstance(error, InputError):
            return JSONResponse({"detail": str(error)}, 400)
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "2"})

    @app.get("/healthz", include_in_schema=False)
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.get("/readyz", include_in_schema=False)
    async def readyz() -> JSONResponse:
        faults = supervisor.faults()
        return JSONResponse({"ready": not faults, "faults": faults}, 503 if faults else 200)

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return app


def _feed(runtime: Runtime, broker: Broker, pulse: Pulse) -> None:
    leases = Leases(runtime.database, runtime.clock)
    broker.create_topics(len(runtime.shards))

    def send(messages: list[Message]) -> None:
        broker.send(broker.findings, [(None, key.encode(), body) for key, body in messages])

    repeat(pulse, lambda: leases.acquire("feed", 15) and deliver(runtime.database, _KAFKA_FEED, send), 0.2)
