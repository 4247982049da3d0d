"""Taking network flows in."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from feditd.flows.gate import NO_MODEL
from feditd.flows.parsing.parser import FlowBatch, FlowParser
from feditd.service.monitoring import metrics
from feditd.service.roles.flows import FlowSink
from feditd.service.runtime import Runtime
from feditd.service.web.api.posts import Posts
from feditd.service.web.api.receipts import Receipt, origin_of, receipt


class FlowReceipt(Receipt):
    flagged: int
    model: str


def flow_router(runtime: Runtime) -> APIRouter:
    """Raises `InputError` if the site's flow model cannot be loaded."""
    sink, router = FlowSink(runtime), APIRouter()
    posts = Posts(runtime, metrics.FLOW_LINES.labels("rejected").inc)

    @router.post("/flows")
    async def post_flows(
        request: Request, backfill: bool = False, idempotency_key: Annotated[str | None, Header()] = None
    ) -> FlowReceipt:
        """Take CICFlowMeter, Zeek conn or Suricata EVE records. The answer comes once their findings are durable."""
        if (model := await run_in_threadpool(sink.models.current)) is None:
            raise HTTPException(409, NO_MODEL)

        def take(batch: FlowBatch, body: bytes) -> FlowReceipt:
            batch = replace(batch, flows=batch.flows.with_columns(live=not backfill))
            flagged = sink.receive(batch, model, "http", origin_of(body, idempotency_key))
            lines = receipt(batch.flows.height, batch.ignored, batch.rejected)
            return FlowReceipt(**dict(lines), flagged=flagged, model=model.version)

        return await posts.take(request, FlowParser(model.card.features).read_body, take)

    return router
