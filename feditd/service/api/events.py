"""Taking events in."""

from typing import Annotated

from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool

from feditd.service.access import needs
from feditd.service.api.receipts import Receipt, origin_of, receipt
from feditd.service.bodies import read_body
from feditd.service.receiving import Sink, receive
from feditd.service.runtime import Runtime
from feditd.stream.reading.parser import Parser


def events_router(runtime: Runtime, sink: Sink) -> APIRouter:
    router = APIRouter(tags=["intake"], dependencies=[needs("events:write")])

    def take(body: bytes, format: str | None, key: str | None, backfill: bool) -> Receipt:
        batch = Parser(runtime.site, format).read_body(body)
        receive(runtime, sink, batch, "http", origin_of(body, key), live=not backfill)
        return receipt(batch.events.height, batch.ignored.height, batch.rejected)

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
