"""A person's archived events, a page at a time."""

from datetime import date
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, BeforeValidator

from feditd.alerts.privacy.masking import mask
from feditd.dates import to_day
from feditd.service.web.api.fields import Limit, Name, Offset, Reader
from feditd.service.web.auth import RequestContext
from feditd.stream.days.evidence import describe, read_page
from feditd.stream.vocabulary.behaviours import NUMBER

router = APIRouter(tags=["people"])

_BLANK_IS_ABSENT = BeforeValidator(lambda value: value or None)  # a form sends its empty fields too


class EventFilter(BaseModel):
    since: Annotated[date | None, _BLANK_IS_ABSENT] = None
    until: Annotated[date | None, _BLANK_IS_ABSENT] = None
    behaviour: Annotated[Name | None, _BLANK_IS_ABSENT] = None
    limit: Limit = 100
    offset: Offset = 0


@router.get("/people/{person}/events")
def list_events(context: Reader, person: str, wanted: Annotated[EventFilter, Query()]) -> list[dict[str, Any]]:
    """In time order, from `since` up to and including `until`. Masked, unless the person is revealed to the caller."""
    number = context.person(person)[0]
    events = read_events(context, number, wanted)[0]
    return show_events(context, number, events, revealed=context.reveal(number, "events") is not None)


def read_events(context: RequestContext, person: int, wanted: EventFilter) -> tuple[pl.DataFrame, int | None]:
    """Audit the look, and return what `read_page` does."""
    since, until = wanted.since or date.min, wanted.until or date.max
    if since > until:
        raise HTTPException(422, f"since: {since} is after until, {until}")
    if wanted.behaviour and wanted.behaviour not in NUMBER:
        raise HTTPException(422, f"behaviour: {wanted.behaviour!r} is not one of {', '.join(sorted(NUMBER))}")
    context.audit_look("events.viewed", person, first=wanted.since, last=wanted.until, behaviour=wanted.behaviour)
    days = context.runtime.events.days_in_parts(person, to_day(since), to_day(until))
    return read_page(days, wanted.behaviour, wanted.limit, wanted.offset)


def show_events(context: RequestContext, person: int, events: pl.DataFrame, *, revealed: bool) -> list[dict[str, Any]]:
    if revealed:
        return describe(events)
    name, hasher = context.runtime.people.name(person) or "", context.runtime.events.hasher
    return [mask(event, name, hasher) for event in describe(events)]
