"""What a process serves over HTTP: its health and metrics and, in the `api` role, the API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from feditd.errors import FeditdError, InputError
from feditd.service.api import api_router
from feditd.service.receiving import Sink
from feditd.service.roles import Supervisor
from feditd.service.runtime import Runtime


def web_app(runtime: Runtime, sink: Sink, supervisor: Supervisor, *, api: bool) -> FastAPI:
    """The supervisor's roles start and stop with the application."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        supervisor.start()
        yield
        await run_in_threadpool(supervisor.stop)

    # The interactive documentation pages load their scripts from a CDN.
    app = FastAPI(title="feditd", lifespan=lifespan, docs_url=None, redoc_url=None, openapi_url="/api/v1/openapi.json")
    if api:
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
