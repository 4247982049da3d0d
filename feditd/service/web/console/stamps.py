"""Stamps, which change when a page has to be loaded again. Asking for one shows nothing, so it is not audited."""

import sqlalchemy as sa
from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from xxhash import xxh3_64_hexdigest

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.suppressions import exceptions
from feditd.alerts.incidents.incidents import history
from feditd.alerts.privacy.approvals import is_revealed, live_at, requests
from feditd.service.web.api.fields import Number, Reader
from feditd.service.web.auth import RequestContext
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.service.web.auth.context import OpenedIncident

router = APIRouter(default_response_class=PlainTextResponse)


@router.get("/incidents/{id}/stamp")
def get_incident_stamp(context: Reader, id: Number) -> str:
    return incident_stamp(context, context.incident(id))


@router.get("/people/{person}/stamp")
def get_reveal_stamp(context: Reader, person: str) -> str:
    number = context.person(person)[0]
    cancel_invalid_requests(context.runtime)
    with context.runtime.database.read() as connection:
        return "revealed" if is_revealed(connection, number, context.caller.name, context.now) else "masked"


def incident_stamp(context: RequestContext, opened: OpenedIncident) -> str:
    """Take it before reading the page's contents, so that a change in between is not missed."""
    cancel_invalid_requests(context.runtime)
    person = opened.row.person
    parts: list[sa.Executable] = [
        sa.select(sa.func.max(history.c.id)).filter_by(incident=opened.row.id),
        sa.select(*findings.c["seen", "revision"]).filter_by(person=person).order_by("day"),
        sa.select(*requests.c["id", "fault"]).filter_by(person=person).where(live_at(context.now)).order_by("id"),
        sa.select(sa.func.count()).where(exceptions.c.person == person, exceptions.c.expires_at > context.now),
    ]
    with context.runtime.database.read() as connection:
        return xxh3_64_hexdigest(repr([opened.row, *(connection.execute(part).all() for part in parts)]).encode())
