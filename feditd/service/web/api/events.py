"""Taking events in."""

from typing import Annotated

import polars as pl
from fastapi import APIRouter, Header, Request

from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink, receive
from feditd.service.web.api.posts import Posts
from feditd.service.web.api.receipts import Receipt, origin_of, receipt
from feditd.service.web.auth import needs
from feditd.stream.events import Batch
from feditd.stream.parsing.pieces import in_pieces

_EVENTS_AT_ONCE = 300_000


def events_router(runtime: Runtime, sink: Sink) -> APIRouter:
    router = APIRouter(tags=["intake"], dependencies=[needs("events:write")])
    posts = Posts(runtime, metrics.LINES.labels("rejected").inc)

    @router.post("/events")
    async def post_events(
        request: Request,
        format: str | None = None,
        backfill: bool = False,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> Receipt:
        """Take JSON Lines, a JSON array, or CSV with its header. The answer comes once the events are durable."""

        def take(batch: Batch, body: bytes) -> Receipt:
            receive_post(runtime, sink, request, batch, "http", origin_of(body, idempotency_key), live=not backfill)
            return receipt(batch.events.height, batch.ignored.height, batch.rejected)

        return await posts.take(request, lambda body: runtime.parser(format).read_body(body), take)

    return router


def receive_post(
    runtime: Runtime, sink: Sink, request: Request, batch: Batch, source: str, origin: str | None, *, live: bool
) -> None:
    shipper = f"{source} {request.client.host}" if request.client else source
    for part in _parts(batch):
        receive(runtime, sink, part, source, origin, live=live, shipper=shipper, temporary=True)


def _parts(batch: Batch) -> list[Batch]:
    """Counting an event takes far more memory than holding it. Those of one line share a part, for their positions."""
    if batch.events.height <= _EVENTS_AT_ONCE:
        return [batch]
    line = pl.col("line")
    weights = batch.events.select(pl.len().over(line) * line.is_first_distinct()).to_series()
    first, *others = in_pieces(batch.events, weights)
    return [Batch(first, batch.rejected, batch.ignored), *map(Batch, others)]
