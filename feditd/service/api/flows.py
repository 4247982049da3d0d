"""Taking network flows in."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from feditd.detector.flows.reading import FlowParser
from feditd.service.api.receipts import Receipt, origin_of, receipt
from feditd.service.bodies import read_body
from feditd.service.flow_intake import FlowIntake
from feditd.service.flow_models import NO_MODEL, FlowModels
from feditd.service.runtime import Runtime


class FlowReceipt(Receipt):
    flagged: int
    model: str


def flow_router(runtime: Runtime) -> APIRouter:
    """Raises `InputError` if the site's flow model cannot be loaded."""
    models, intake, router = FlowModels(runtime), FlowIntake(runtime), APIRouter()

    def take(body: bytes, key: str | None, backfill: bool) -> FlowReceipt:
        if (model := models.current()) is None:
            raise HTTPException(409, NO_MODEL)
        batch = FlowParser(model.card.features).read_body(body)
        batch = replace(batch, flows=batch.flows.with_columns(live=not backfill))
        flagged = intake.receive(batch, model, "http", origin_of(body, key))
        lines = receipt(batch.flows.height, batch.ignored, batch.rejected)
        return FlowReceipt(**dict(lines), flagged=flagged, model=model.version)

    @router.post("/flows")
    async def post_flows(
        request: Request, backfill: bool = False, idempotency_key: Annotated[str | None, Header()] = None
    ) -> FlowReceipt:
        """Take CICFlowMeter, Zeek conn or Suricata EVE records. The answer comes once their findings are durable."""
        return await run_in_threadpool(take, await read_body(request), idempotency_key, backfill)

    return router
