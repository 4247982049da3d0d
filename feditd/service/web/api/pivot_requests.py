"""The record of typed pivots and trials, and a privacy officer's decision on those that could unmask someone."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from feditd.alerts.investigation.pivots import Field
from feditd.alerts.privacy.pivot_requests import live_pivots, pivot_requests
from feditd.errors import ConflictError
from feditd.service.web.api.approvals import WAITS_FOR_DECISION_S, Decision
from feditd.service.web.api.fields import Limit, Number, Officer, Offset
from feditd.service.web.auth import RequestContext, needs
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.storage.encryption import Seal

router = APIRouter(prefix="/pivots/requests", tags=["pivots"])

Subject = Field | Literal["rule"]  # of a trial

_c = pivot_requests.c
_USABLE = ("allowed", "approved")


class PivotRequest(BaseModel):
    """It never says to whom the value points."""

    id: int
    requester: str
    field: Subject
    value: str
    reason: str
    requested_at: datetime
    state: Literal["allowed", "pending", "approved", "refused", "revoked", "cancelled", "expired"]
    decided_by: str | None
    expires_at: datetime


@router.get("")
def list_pivot_requests(
    context: Annotated[RequestContext, needs("requests:read")],
    limit: Limit = 100,
    offset: Offset = 0,
    trials: bool | None = None,
) -> list[PivotRequest]:
    """A privacy officer gets everyone's, and an analyst their own. Those that wait come first, then the newest."""
    return _read(context, sa.true() if trials is None else (_c.field == "rule") == trials, limit, offset)


@router.post("/{id}/decision")
def decide_pivot(context: Officer, id: Number, decision: Decision) -> PivotRequest:
    if find_request(context, id).requester == context.caller.name:
        raise HTTPException(403, "a second person must decide on your request")
    return _change(context, id, "pending", "approved" if decision.approve else "refused")


@router.post("/{id}/revoke")
def revoke_pivot(context: Officer, id: Number) -> PivotRequest:
    find_request(context, id)
    return _change(context, id, "approved", "revoked")


def record_request(
    context: RequestContext,
    field: Subject,
    value: str,
    reason: str,
    handle: str,
    *,
    is_personal: bool,
    person: int | None = None,
) -> PivotRequest:
    """Return the caller's request with the same `handle` that waits or is approved, or else a new one."""
    same = (_c.requester == context.caller.name) & (_c.handle == handle)
    if live := _read(context, same & live_pivots(context.now)):
        return live[0]
    waits = is_personal and context.runtime.site.privacy.second_person
    row: dict[str, object] = {"requester": context.caller.name, "field": field, "handle": handle, "person": person}
    row |= {"typed": _seals(context, {person})[person].seal(msgspec.msgpack.encode([value, reason]))}
    row |= {"requested_at": context.now, "state": "pending" if waits else "allowed"}
    row |= {"expires_at": context.now + WAITS_FOR_DECISION_S if waits else _end_of_use(context)}
    with context.runtime.database.write() as connection:
        number = connection.execute(sa.insert(pivot_requests).values(row).returning(_c.id)).scalar_one()
        context.audit(connection, "pivot.requested", request=number, field=field, approved=not waits)
    return find_request(context, number)


def find_request(context: RequestContext, id: int) -> PivotRequest:
    if not (found := _read(context, _c.id == id)):
        raise HTTPException(404, "no such request")
    return found[0]


def require_approval(context: RequestContext, request: PivotRequest | None, why: str) -> None:
    if context.runtime.site.privacy.second_person and not (request and request.state == "approved"):
        waiting = (
            f"; request {request.id} is waiting" if request and request.state == "pending" else "; ask with a reason"
        )
        raise HTTPException(403, f"{why}, so a privacy officer must approve{waiting}")


def may_run(context: RequestContext, request: PivotRequest) -> bool:
    return request.requester == context.caller.name and request.state in _USABLE


def _change(context: RequestContext, id: int, before: str, after: str) -> PivotRequest:
    update = sa.update(pivot_requests).filter_by(id=id, state=before).where(_c.expires_at > context.now)
    values = {"state": after, "decided_by": context.caller.name, "expires_at": _end_of_use(context)}
    with context.runtime.database.write() as connection:
        if not connection.execute(update.values(values)).rowcount:
            raise ConflictError(f"the request is no longer {before}")
        context.audit(connection, f"pivot.{after}", request=id)
    return find_request(context, id)


def _end_of_use(context: RequestContext) -> float:
    return context.now + context.runtime.site.privacy.reveal_hours * 3600


def _seals(context: RequestContext, people: set[int | None]) -> dict[int | None, Seal]:
    known = context.runtime.people.seals([person for person in people if person is not None])
    return dict([(None, context.runtime.keys.seal("pivots")), *known.items()])


def _read(
    context: RequestContext, which: sa.ColumnElement[bool], limit: int = 1, offset: int = 0
) -> list[PivotRequest]:
    cancel_invalid_requests(context.runtime)
    visible: sa.ColumnElement[bool] = _c.requester == context.caller.name
    if "privacy:manage" in context.caller.permissions:
        visible |= _c.person.is_(None) | _c.person.not_in(context.caller.own)
    waiting = (_c.state == "pending") & (_c.expires_at > context.now)
    query = sa.select(pivot_requests).where(which, visible).order_by(waiting.desc(), _c.id.desc())
    with context.runtime.database.read() as connection:
        rows = connection.execute(query.limit(limit).offset(offset)).all()
    seals = _seals(context, {row.person for row in rows})
    return [_request(row, seals[row.person], context.now) for row in rows if row.person in seals]


def _request(row: sa.Row[Any], seal: Seal, now: float) -> PivotRequest:
    value, reason = msgspec.msgpack.decode(seal.open(row.typed))
    times = {name: datetime.fromtimestamp(row._mapping[name], UTC) for name in ("requested_at", "expires_at")}
    state = "expired" if row.state in ("pending", *_USABLE) and row.expires_at <= now else row.state
    return PivotRequest.model_validate({**row._mapping, **times, "value": value, "reason": reason, "state": state})
