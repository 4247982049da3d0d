"""Pivots: from an address, a host, a site, a mailbox or a file to everyone who touched it."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel, StringConstraints

from feditd.alerts.investigation.pivots import Field, Found, search_masked, search_typed
from feditd.alerts.privacy.approvals import ever_revealed
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.service.web.api.fields import Body, Dates, Reader, Why, Writer
from feditd.service.web.api.pivot_requests import PivotRequest, record_request, require_approval
from feditd.service.web.auth import RequestContext
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.state.records import LAST_DAY

router = APIRouter(prefix="/pivots", tags=["pivots"])

Value = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class Typed(Body):
    field: Field
    value: Value
    reason: Why


class Pivoting(Dates, Body):
    field: Field
    value: Value
    reason: Why | None = None


class Toucher(BaseModel):
    person: str
    events: int
    first: date
    last: date


@router.post("")
def pivot(context: Reader, given: Pivoting) -> list[Toucher]:
    """Whoever has the most events comes first. `value` is one of an event's `pivots`, a stand-in, or typed text.

    Typed text needs a reason. If it points to one person, the answer is 403 and a request goes to the privacy
    officers. Send the same again once one has approved it.
    """
    found = search(context, given.field if given.reason else None, given.value, *given.days)
    request = _record(context, given.field, given.value, given.reason, found) if given.reason else None
    return show_people(context, found, request)


@router.post("/requests", status_code=201)
def request_pivot(context: Writer, given: Typed) -> PivotRequest:
    """Record a typed pivot without running it. Its `state` is `pending` if it needs a second person."""
    return _record(
        context, given.field, given.value, given.reason, search(context, given.field, given.value, 0, LAST_DAY)
    )


def search(context: RequestContext, field: Field | None, value: str, first: int, last: int) -> Found:
    """Without a `field`, the value must be a masked one."""
    runtime = context.runtime
    with runtime.database.read() as connection:
        revealed = ever_revealed(connection, context.caller.name)
    merged = runtime.people.erased_or_merged()
    if found := search_masked(runtime.events, value, first, last, {merged.get(one) or one for one in revealed}):
        return found
    if field is None:
        raise InputError("reason: a typed value needs one")
    return search_typed(runtime.events, runtime.site, field, value, first, last)


def show_people(context: RequestContext, found: Found, request: PivotRequest | None) -> list[Toucher]:
    """Audit a pivot, and return its answer, unless that would unmask someone without an approval."""
    if found.points_to is not None:
        require_approval(context, request, "this value points to one person")
    rows = [row for row in found.people["person", "events", "first", "last"].rows() if row[0] not in context.caller.own]
    # With a typed value's handle, whoever reads the log could pivot on that value as a masked one.
    asked = {"request": request.id} if request else {"value": str(found.value)}
    with context.runtime.database.write() as connection:
        context.audit(connection, "pivot.run", kind=found.value.kind, **asked)
        if found.points_to is not None and found.points_to not in context.caller.own:
            context.audit(connection, "reveal.used", pseudonym(found.points_to), shown="pivot")
    return [
        Toucher(person=pseudonym(person), events=events, first=to_date(first), last=to_date(last))
        for person, events, first, last in rows
    ]


def _record(context: RequestContext, field: Field, value: str, reason: str, found: Found) -> PivotRequest:
    person = found.points_to
    return record_request(
        context, field, value, reason, str(found.value), is_personal=person is not None, person=person
    )
