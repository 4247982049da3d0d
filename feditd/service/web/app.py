"""What a process serves over HTTP: its health and metrics and, in the `api` role, the API and the console."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.metadata import version
from urllib.parse import urlencode

import sqlalchemy as sa
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from feditd.alerts.incidents.incidents import history
from feditd.errors import ConflictError, FeditdError, InputError, SetupError, using_setup
from feditd.service.kafka.frame_losses import remember_first_topic
from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink
from feditd.service.supervisor import Supervisor
from feditd.service.web.api import PREFIX, api_router
from feditd.service.web.auth import PUBLIC, route_permissions
from feditd.service.web.auth.accounts import accounts
from feditd.service.web.console import investigation, pages, sign_in, stamps
from feditd.service.web.console.rendering import render
from feditd.service.web.hec import INTAKE_PATHS, hec_router
from feditd.service.web.limits import SmallBodies
from feditd.service.web.validation import describe
from feditd.storage.audit import audit, forbid
from feditd.stream.sequencer.frames import Frame

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
}


def web_app(runtime: Runtime, sink: Sink, supervisor: Supervisor, *, api: bool) -> FastAPI:
    """The supervisor's roles start and stop with the application."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        remember_first_topic(runtime)
        supervisor.start()
        yield
        await run_in_threadpool(supervisor.stop)

    # The interactive documentation pages load their scripts from a CDN.
    app = FastAPI(
        title="feditd",
        version=version("feditd"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        openapi_url=f"{PREFIX}/openapi.json",
    )
    app.state.runtime = runtime
    app.add_middleware(SmallBodies, exempt={f"{PREFIX}/events", f"{PREFIX}/flows", *INTAKE_PATHS})
    app.add_middleware(_SafeHeaders)
    for kind in (FeditdError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _refuse)
    if api:
        _add_console(app, runtime, sink)

    @app.get("/healthz", include_in_schema=False, dependencies=[PUBLIC])
    async def healthz() -> dict[str, str]:
        return {"status": "alive"}

    @app.get("/readyz", include_in_schema=False, dependencies=[PUBLIC])
    async def readyz() -> JSONResponse:
        faults = supervisor.faults()
        return JSONResponse({"ready": not faults, "faults": faults}, 503 if faults else 200)

    @app.get("/metrics", include_in_schema=False, dependencies=[PUBLIC])
    def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    route_permissions(app)
    return app


def _add_console(app: FastAPI, runtime: Runtime, sink: Sink) -> None:
    with runtime.database.write() as connection:
        forbid(connection, audit, "UPDATE", "DELETE")
        forbid(connection, history, "UPDATE")
        if not runtime.site.access.oidc and connection.scalar(sa.select(accounts.c.name).limit(1)) is None:
            log.info("the console has no accounts yet; add one with: feditd accounts add NAME --role analyst")
    app.state.token = runtime.token()
    app.include_router(api_router(runtime, _SiteSink(sink)))
    app.include_router(hec_router(runtime, _SiteSink(sink)), include_in_schema=False)
    for router in (pages.router, investigation.router, stamps.router, sign_in.sign_in_router(runtime)):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("feditd.service.web.console", "static")]))


def _refuse(request: Request, error: Exception) -> Response:
    """One line that names the cause: as JSON to a program, and as a page to a browser."""
    headers: Mapping[str, str] | None = None
    if isinstance(error, HTTPException):
        status, said, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, said = 422, describe(error.errors()[0])
    elif isinstance(error, InputError) and not isinstance(error, SetupError):
        status, said = 409 if isinstance(error, ConflictError) else 400, str(error)
    else:
        status, said, headers = 503, str(error), {"Retry-After": "2"}
    path = request.url.path
    if path.startswith(f"{PREFIX}/") or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": said}, status, headers)
    if status == 401:
        return RedirectResponse("/sign-in?" + urlencode({"then": f"{path}?{request.url.query}".rstrip("?")}), 303)
    return render(request, "error.html", status=status, said=said)


class _SiteSink:
    """Frames are made of input that has been checked, so a failure to store them is never the shipper's fault."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink

    def put(self, frames: dict[int, Frame]) -> None:
        with using_setup():
            self._sink.put(frames)


class _SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def adding(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(_HEADERS | {"Cache-Control": caching})
            await send(message)

        await self._app(scope, receive, adding)
