"""Taking events in."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from feditd.errors import InputError
from feditd.service.access import needs
from feditd.service.bodies import read_body
from feditd.service.receiving import Sink, receive
from feditd.service.runtime import Runtime
from feditd.stream.reading.parser import Parser

_REJECTIONS_LISTED = 100


class Rejection(BaseModel):
    line: int
    reason: str


class Receipt(BaseModel):
    accepted: int
    ignored: int
    rejected: int
    rejections: list[Rejection]


def events_router(runtime: Runtime, sink: Sink) -> APIRouter:
    router = APIRouter(tags=["intake"], dependencies=[needs("events:write")])

    def take(body: bytes, format: str | None, key: str | None, backfill: bool) -> Receipt:
        batch = Parser(runtime.site, format).read_body(body)
        # The body is part of the origin, so that a key used twice by mistake loses nothing.
        origin = key and hashlib.blake2b(body, key=hashlib.sha256(key.encode()).digest(), digest_size=16).hexdigest()
        receive(runtime, sink, batch, "http", origin or None, live=not backfill)
        first = batch.rejected.sort("line").head(_REJECTIONS_LISTED)
        if first.height and not batch.events.height + batch.ignored.height:
            raise InputError(first["reason"][0], line=first["line"][0])
        return Receipt(
            accepted=batch.events.height,
            ignored=batch.ignored.height,
            rejected=batch.rejected.height,
            rejections=[Rejection(**row) for row in first.select("line", "reason").to_dicts()],
        )

    @router.post("/events")
    async def post_events(
        request: Request,
        format: str | None = None,
        backfill: bool = False,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> Receipt:
        """Take JSON Lines, a JSON array, or CSV with its header. The answer comes once the events are durable."""
        return await run_in_threadpool(take, await read_body(request), format, idempotency_key, backfill)

    return router
