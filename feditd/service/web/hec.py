"""Splunk's HTTP Event Collector, which many forwarders speak: its paths, its tokens and its answers."""

import base64
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from feditd.errors import FeditdError, InputError, SetupError
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink
from feditd.service.web.api.events import receive_post
from feditd.service.web.api.posts import Posts
from feditd.service.web.api.receipts import origin_of
from feditd.service.web.auth import PUBLIC, needs
from feditd.stream.events import Batch

_ROOT = "/services/collector"
_EVENT_PATHS = tuple(_ROOT + end for end in ("", "/", "/1.0", "/event", "/event/", "/event/1.0"))
_RAW_PATHS = (f"{_ROOT}/raw", f"{_ROOT}/raw/1.0")
INTAKE_PATHS = (*_EVENT_PATHS, *_RAW_PATHS)


class _Asked(BaseModel):
    acks: list[int]


def hec_router(runtime: Runtime, sink: Sink) -> APIRouter:
    router = APIRouter(route_class=_CollectorRoute)
    posts = Posts(runtime, metrics.LINES.labels("rejected").inc, "hec")

    async def collect(request: Request) -> JSONResponse:
        """A forwarder drops a refused batch or sends it for ever, so lines that cannot be read refuse none."""
        is_raw = request.url.path in _RAW_PATHS

        def read(body: bytes) -> Batch:
            return runtime.parser().read_body(body, concatenated=not is_raw)

        def take(batch: Batch, body: bytes) -> JSONResponse:
            if not body.strip():
                return _answer(400, 5, "No data")
            origin = origin_of(body, request.headers.get("idempotency-key"))
            receive_post(runtime, sink, request, batch, "hec", origin, live=True)
            if not is_raw and (number := _first_malformed(batch, body)) is not None:
                return _answer(400, 6, "Invalid data format", **{"invalid-event-number": number})
            counts = {
                "accepted": batch.events.height,
                "ignored": batch.ignored.height,
                "rejected": batch.rejected.height,
            }
            if "x-splunk-request-channel" in request.headers or "channel" in request.query_params:
                counts["ackId"] = time.time_ns() // 1000
            return _answer(200, 0, "Success", **counts)

        return await posts.take(request, read, take)

    for path in INTAKE_PATHS:
        router.post(path, dependencies=[needs("events:write")])(collect)

    @router.post(f"{_ROOT}/ack", dependencies=[needs("events:write")])
    async def acknowledge(request: Request) -> JSONResponse:
        """An id is given out only once its events are durable."""
        try:
            asked = _Asked.model_validate_json(await request.body())
        except ValidationError:
            return _answer(400, 6, "Invalid data format")
        return JSONResponse({"acks": {str(number): True for number in asked.acks}})

    @router.get(f"{_ROOT}/health", dependencies=[PUBLIC])
    @router.get(f"{_ROOT}/health/1.0", dependencies=[PUBLIC])
    async def health() -> JSONResponse:
        return _answer(200, 17, "HEC is healthy")

    return router


def _first_malformed(batch: Batch, body: bytes) -> int | None:
    """The place, from 0, of the first envelope that is at fault itself. As in Splunk, those before it have counted."""
    rejected = batch.rejected
    if b'"event"' in body:
        rejected = rejected.filter(
            pl.col("reason").str.starts_with("is not JSON"), pl.col("text").str.contains('"event"')
        )
    return rejected["line"][0] - 1 if rejected.height else None


class _CollectorRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        handle = super().get_route_handler()

        async def translating(request: Request) -> Response:
            given = request.headers.get("authorization")
            others = [header for header in request.scope["headers"] if header[0] != b"authorization"]
            request.scope["headers"] = [*others, (b"authorization", b"Bearer " + _token(given))] if given else others
            try:
                return await handle(Request(request.scope, request.receive))
            except HTTPException as error:
                if error.status_code == 401:
                    return _answer(403, 4, "Invalid token") if given else _answer(401, 2, "Token is required")
                return _answer(error.status_code, 4 if error.status_code == 403 else 6, error.detail)
            except FeditdError as error:
                if isinstance(error, InputError) and not isinstance(error, SetupError):
                    return _answer(400, 6, str(error))
                return JSONResponse({"text": str(error), "code": 9}, 503, {"Retry-After": "2"})

        return translating


def _token(authorization: str) -> bytes:
    """It follows the word `Splunk`, or is the password of any user."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(token).partition(b":")[2]
    return token.strip().encode("latin-1")


def _answer(status: int, code: int, text: str, **more: int) -> JSONResponse:
    return JSONResponse({"text": text, "code": code, **more}, status)
