"""Reveals and responses: an analyst asks with a reason, and a privacy officer who is someone else decides."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel

from feditd.alerts.incidents.incidents import incidents
from feditd.alerts.privacy.approvals import (
    CLOSED_AS_BENIGN,
    Ending,
    end_requests,
    live_at,
    purpose,
    requests,
    response_title,
)
from feditd.alerts.subjects import KINDS
from feditd.config.feeds import Severity
from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.service.web.api.fields import Body, Limit, Name, Number, Officer, Offset, Reader, Reasoned, Writer
from feditd.service.web.auth import RequestContext, needs
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.service.web.auth.context import OpenedIncident

router = APIRouter(tags=["reveals and responses"])

WAITS_FOR_DECISION_S = 3 * DAY_S
_RESPONSE_IS_TRIED_S = 3600  # after that, disabling an account might no longer be what anyone wants


class Request(BaseModel):
    id: int
    incident: int
    subject: str
    title: str
    severity: Severity
    response: str | None  # none for a reveal
    response_title: str | None
    requester: str
    reason: str
    requested_at: datetime
    state: Literal["pending", "refused", "approved", "expired", "delivered", "failed", Ending]
    decided_by: str | None
    ended_by: str | None
    expires_at: datetime
    fault: str | None  # why it was cancelled, or could not be sent


class Launch(Reasoned):
    response: Name


class Decision(Body):
    approve: bool


@router.get("/responses")
def list_responses(context: Reader) -> dict[str, str]:
    """The title of each response that the site has configured, by its name."""
    return {name: response.title for name, response in context.runtime.site.responses.items()}


@router.post("/incidents/{id}/reveal", status_code=201)
def request_reveal(context: Writer, id: Number, given: Reasoned) -> Request:
    """Ask to see who the person is."""
    opened = context.incident(id)
    if not opened.kind.needs_approval:
        raise InputError("this incident is about no person")
    return _ask(context, opened, None, given.reason)


@router.post("/incidents/{id}/responses", status_code=201)
def launch_response(context: Writer, id: Number, given: Launch) -> Request:
    """One that carries the account is sent once it is approved, and any other at once."""
    opened = context.incident(id)
    if given.response not in context.runtime.site.responses:
        raise InputError(f"the site file has no response {given.response!r}")
    return _ask(context, opened, given.response, given.reason)


@router.delete("/incidents/{id}/requests/{request}")
def withdraw_request(context: Writer, id: Number, request: Number) -> Request:
    """Take back a request of your own that waits, a response that is not sent yet, or a reveal in force."""
    if _find(context, request, requests.c.incident == id).requester != context.caller.name:
        raise HTTPException(403, "only its requester can withdraw a request")
    return _end(context, request, "withdrawn")


@router.get("/requests")
def list_requests(
    context: Annotated[RequestContext, needs("requests:read")],
    incident: Annotated[int | None, Query(ge=0, lt=1 << 63)] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Request]:
    """Those that wait for a decision first, then the newest."""
    return _read(context, sa.true() if incident is None else requests.c.incident == incident, limit, offset)


@router.post("/requests/{id}/decision")
def decide(context: Officer, id: Number, decision: Decision) -> Request:
    asked = _find(context, id)
    if asked.requester == context.caller.name:
        raise HTTPException(403, "a second person must decide on your request")
    opened = context.incident(asked.incident)
    values = _approval(context, asked.response) if decision.approve else {"state": "refused"}
    waiting = sa.update(requests).filter_by(id=id, state="pending").where(requests.c.expires_at > context.now)
    with context.runtime.database.write() as connection:
        if not connection.execute(waiting.values(**values, decided_by=context.caller.name)).rowcount:
            raise HTTPException(409, asked.fault or "the request is no longer waiting for a decision")
        what = f"{values['state']} {asked.requester}'s request {purpose(context.runtime.site, asked.response)}"
        action = f"{'response' if asked.response else 'reveal'}.{values['state']}"
        context.log(connection, opened, action, what, request=id, requester=asked.requester)
    return _find(context, id)


@router.post("/requests/{id}/revoke")
def revoke(context: Officer, id: Number) -> Request:
    """End a reveal in force, or stop a response that is not sent yet."""
    _find(context, id)
    return _end(context, id, "revoked", requests.c.state == "approved")


def _end(context: RequestContext, id: int, ending: Ending, *conditions: sa.ColumnElement[bool]) -> Request:
    which = sa.and_(requests.c.id == id, *conditions)
    with context.runtime.database.write() as connection:
        ended = end_requests(connection, context.runtime.site, which, ending, context.caller.name, context.now)
    asked = _find(context, id)
    if not ended:
        raise HTTPException(409, f"the request cannot be {ending}: its state is {asked.state}")
    return asked


def _ask(context: RequestContext, opened: OpenedIncident, response: str | None, reason: str) -> Request:
    site, name = context.runtime.site, context.caller.name
    names_someone = opened.kind.needs_approval and (response is None or site.responses[response].carries_account)
    alone = not (names_someone and site.privacy.second_person)
    which = {"incident": opened.row.id, "response": response} | ({} if response else {"requester": name})
    row = which | {"person": opened.row.person, "requester": name, "requested_at": context.now}
    row |= (
        _approval(context, response)
        if alone
        else {"state": "pending", "expires_at": context.now + WAITS_FOR_DECISION_S}
    )
    cancel_invalid_requests(context.runtime)
    with context.runtime.database.write() as connection:
        if (
            connection.scalar(sa.select(incidents.c.resolution).filter_by(id=opened.row.id).with_for_update())
            == "benign"
        ):
            raise HTTPException(409, f"{CLOSED_AS_BENIGN}; reopen it first")
        if connection.scalar(sa.select(requests.c.id).filter_by(**which).where(live_at(context.now))):
            raise HTTPException(409, "the same request is waiting or in force already")
        statement = sa.insert(requests).values(**row, reason=opened.seal.seal(reason.encode()))
        number = connection.execute(statement.returning(requests.c.id)).scalar_one()
        what = f"asked {purpose(site, response)}" + (", which needs no second person" if alone else "")
        action = "response.requested" if response else "reveal.requested"
        context.log(connection, opened, action, what, reason, request=number, response=response, approved=alone)
    return _find(context, number)


def _approval(context: RequestContext, response: str | None) -> dict[str, object]:
    lasts_s = _RESPONSE_IS_TRIED_S if response else context.runtime.site.privacy.reveal_hours * 3600
    return {"state": "approved", "expires_at": context.now + lasts_s}


def _find(context: RequestContext, id: int, *conditions: sa.ColumnElement[bool]) -> Request:
    if not (found := _read(context, sa.and_(requests.c.id == id, *conditions))):
        raise HTTPException(404, "no such request")
    return found[0]


def _read(context: RequestContext, which: sa.ColumnElement[bool], limit: int = 1, offset: int = 0) -> list[Request]:
    cancel_invalid_requests(context.runtime)
    c = requests.c
    query = sa.select(requests, incidents.c.kind, incidents.c.title, incidents.c.severity)
    query = query.join(incidents, incidents.c.id == c.incident).where(which, c.person.not_in(context.caller.own))
    query = query.order_by(((c.state == "pending") & (c.expires_at > context.now)).desc(), c.id.desc())
    with context.runtime.database.read() as connection:
        rows = connection.execute(query.limit(limit).offset(offset)).all()
    seals = context.runtime.people.seals({row.person for row in rows})
    return [
        Request.model_validate(
            {**row._mapping, "subject": KINDS[row.kind].pseudonym(row.person)}
            | {"response_title": row.response and response_title(context.runtime.site, row.response)}
            | {"reason": seals[row.person].open(row.reason)}
            | {name: datetime.fromtimestamp(row._mapping[name], UTC) for name in ("requested_at", "expires_at")}
            | ({"state": "expired"} if row.state in ("pending", "approved") and row.expires_at <= context.now else {})
        )
        for row in rows
        if row.person in seals
    ]
