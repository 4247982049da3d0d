"""Live network flows: the role that reads their topics, and the route that takes them over HTTP."""

import hashlib
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from feditd.detector.flows.reading import FlowParser
from feditd.errors import InputError, UnavailableError
from feditd.service.bodies import read_body
from feditd.service.broker import Broker
from feditd.service.consuming import Consumer, Fetched
from feditd.service.flow_intake import FlowIntake
from feditd.service.flow_models import FlowModels
from feditd.service.roles import Pulse, Role
from feditd.service.runtime import Runtime

_REJECTIONS_LISTED = 100
_NO_MODEL = "this site has no flow model; set flows.model in the site file"


class FlowReceipt(BaseModel):
    accepted: int
    flagged: int
    ignored: int
    rejected: int
    rejections: list[dict[str, int | str]]  # the first ones, as `line` and `reason`
    model: str


def flow_router(runtime: Runtime) -> APIRouter:
    """Raises `InputError` if the site's flow model cannot be loaded."""
    models, intake, router = FlowModels(runtime), FlowIntake(runtime), APIRouter()

    def take(body: bytes, key: str | None, backfill: bool) -> FlowReceipt:
        if (model := models.current()) is None:
            raise HTTPException(409, _NO_MODEL)
        batch = FlowParser(model.card.features).read_body(body)
        batch = replace(batch, flows=batch.flows.with_columns(live=not backfill))
        origin = key and hashlib.blake2b(body, key=hashlib.sha256(key.encode()).digest(), digest_size=16).hexdigest()
        flagged = intake.receive(batch, model, "http", origin or None)
        first = batch.rejected.head(_REJECTIONS_LISTED)
        if first.height and not batch.flows.height + batch.ignored:
            raise InputError(first["reason"][0], line=first["line"][0])
        return FlowReceipt(
            accepted=batch.flows.height,
            flagged=flagged,
            ignored=batch.ignored,
            rejected=batch.rejected.height,
            rejections=first.select("line", "reason").to_dicts(),
            model=model.version,
        )

    @router.post("/flows")
    async def post_flows(
        request: Request, backfill: bool = False, idempotency_key: Annotated[str | None, Header()] = None
    ) -> FlowReceipt:
        """Take CICFlowMeter, Zeek conn or Suricata EVE records. The answer comes once their findings are durable."""
        return await run_in_threadpool(take, await read_body(request), idempotency_key, backfill)

    return router


def flow_roles(runtime: Runtime) -> dict[str, Role]:
    """There is a role only in a cluster that has a flow model, or that federates one."""
    if runtime.broker and (runtime.site.flows.model or runtime.site.flows.labelled):
        return {"flows": partial(_read_topics, runtime, runtime.broker)}
    return {}


def _read_topics(runtime: Runtime, broker: Broker, pulse: Pulse) -> None:
    models, intake, prefix = FlowModels(runtime), FlowIntake(runtime), broker.settings.prefix
    topics = runtime.site.flows.topics or (f"{prefix}.flows",)
    with closing(Broker(",".join(broker.servers), broker.settings.model_copy(update={"topics": topics}))) as creator:
        creator.create_topics(len(runtime.shards))
    # Until a federation has agreed on a first model, the flows wait in Kafka.
    while models.current() is None and not pulse.stopping.wait(1):
        pulse.beat()

    def take(fetched: Fetched) -> None:
        if (model := models.current()) is None:
            raise UnavailableError(_NO_MODEL)
        batch = FlowParser(model.card.features).read_records(fetched.lines)
        flows = batch.flows.with_columns(live=fetched.live.gather(batch.flows["line"]))
        flows, rejected = (
            part.with_columns(line=fetched.offsets.gather(part["line"])) for part in (flows, batch.rejected)
        )
        intake.receive(replace(batch, flows=flows, rejected=rejected), model, fetched.source, fetched.origin)

    Consumer(broker, topics, f"{prefix}.flows", take).run(pulse)
