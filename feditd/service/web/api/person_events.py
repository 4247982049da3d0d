"""A person's archived events: a page at a time, or as a timeline with bursts folded."""

from datetime import date, time
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from feditd.alerts.investigation.bursts import Burst
from feditd.alerts.investigation.timeline import Selection
from feditd.alerts.investigation.unusual import MARKS
from feditd.alerts.privacy.masking import mask
from feditd.dates import to_date
from feditd.service.web.api.fields import BLANK_IS_ABSENT, Dates, Limit, Name, Offset, Reader
from feditd.service.web.auth import RequestContext
from feditd.stream.archive.touched import Touched
from feditd.stream.days.evidence import describe, read_page, shows
from feditd.stream.events import ACTIONS, OUTCOME
from feditd.stream.vocabulary.behaviours import NUMBER

router = APIRouter(prefix="/people/{person}", tags=["people"])

_PIVOTS_OF_AN_EVENT = 12


class Choice(Dates):
    behaviour: Annotated[Name | None, BLANK_IS_ABSENT] = None
    touching: Annotated[Name | None, BLANK_IS_ABSENT] = Field(default=None, description="One of an event's `pivots`.")


class EventFilter(Choice):
    action: Annotated[Name | None, BLANK_IS_ABSENT] = None
    outcome: Literal["success", "failure", "blocked"] | None = None
    start: time | None = Field(default=None, description="On each date, by the person's clock. So is `end`.")
    end: time | None = None
    limit: Limit = 100
    offset: Offset = 0


class TimelineFilter(Choice):
    unusual: bool = Field(default=False, description="Only what has a mark.")
    limit: int = Field(default=100, ge=1, le=1000, description="No date is begun after so many entries.")


class Timeline(BaseModel):
    entries: list[Burst | dict[str, Any]]  # in time order; an event's marks are its `unusual`
    next: date | None  # the `since` of the next page
    masked: bool


@router.get("/events")
def list_events(context: Reader, person: str, wanted: Annotated[EventFilter, Query()]) -> list[dict[str, Any]]:
    """In time order, from `since` up to and including `until`. Masked, unless the person is revealed to the caller."""
    number = context.person(person)[0]
    events = read_events(context, number, wanted)[0]
    return show_events(context, number, events, revealed=context.reveal(number, "events") is not None)


@router.get("/timeline")
def get_timeline(context: Reader, person: str, wanted: Annotated[TimelineFilter, Query()]) -> Timeline:
    """Whole dates, with each run of like events folded into one entry that has a `count`."""
    number = context.person(person)[0]
    return read_timeline(context, number, wanted, revealed=context.reveal(number, "events") is not None)


def read_events(context: RequestContext, person: int, wanted: EventFilter) -> tuple[pl.DataFrame, int | None]:
    """Audit the look, and return a page of events and, if it is known, how many there are in all."""
    tests = [pl.col("action") == _known("action", wanted.action, ACTIONS)] if wanted.action else []
    tests += [OUTCOME.fill_null("success") == wanted.outcome] if wanted.outcome else []
    tests += [pl.col("second") >= _second(wanted.start)] if wanted.start else []
    tests += [pl.col("second") <= _second(wanted.end)] if wanted.end else []
    chosen = _select(context, person, wanted, tests)
    if chosen.tests or chosen.touching:
        return chosen.page(wanted.limit, wanted.offset)
    return read_page(context.runtime.events.days_in_parts(person, *wanted.days), wanted.limit, wanted.offset)


def read_timeline(context: RequestContext, person: int, wanted: TimelineFilter, *, revealed: bool) -> Timeline:
    """Audits the look."""
    bursts, events, next_day = _select(context, person, wanted, []).folded(wanted.limit, only_unusual=wanted.unusual)
    entries: list[Any] = [*bursts, *show_events(context, person, events, revealed=revealed)]
    entries.sort(key=lambda one: (date_of(one), one.time if isinstance(one, Burst) else one["time"]))
    return Timeline(entries=entries, next=None if next_day is None else to_date(next_day), masked=not revealed)


def date_of(entry: Burst | dict[str, Any]) -> date:
    return entry.day if isinstance(entry, Burst) else date.fromisoformat(entry["day"])


def show_events(
    context: RequestContext, person: int, events: pl.DataFrame, *, revealed: bool, pivots: bool = True
) -> list[dict[str, Any]]:
    """Events that have been marked also get `unusual`."""
    shown, hasher = describe(events), context.runtime.events.hasher
    if not revealed:
        name = context.runtime.people.name(person) or ""
        shown = [mask(event, name, hasher) for event in shown]
    if pivots:
        own = hasher.of_events(events).filter("own").unique(maintain_order=True)
        for row, _, kind, hash in own.filter(pl.int_range(pl.len()).over("row") < _PIVOTS_OF_AN_EVENT).iter_rows():
            shown[row].setdefault("pivots", []).append(str(Touched(kind, hash)))
    if MARKS.keys() <= {*events.columns}:
        for event, marks in zip(shown, events[list(MARKS)].iter_rows(), strict=True):
            event["unusual"] = [name for name, is_marked in zip(MARKS, marks, strict=True) if is_marked]
    return shown


def _select(context: RequestContext, person: int, wanted: Choice, tests: list[pl.Expr]) -> Selection:
    tests = [*tests, shows([_known("behaviour", wanted.behaviour, NUMBER)])] if wanted.behaviour else tests
    touching = Touched.parse(wanted.touching or "")
    if wanted.touching and not touching:
        raise HTTPException(422, "touching: give one of an event's `pivots`")
    first, last = wanted.days
    context.audit_look("events.viewed", person, first=wanted.since, last=wanted.until, behaviour=wanted.behaviour)
    return Selection(context.runtime.events, person, first, last, tests, touching)


def _known(field: str, name: str, names: Any) -> str:
    if name not in names:
        raise HTTPException(422, f"{field}: {name!r} is not one of {', '.join(sorted(names))}")
    return name


def _second(at: time) -> int:
    return at.hour * 3600 + at.minute * 60 + at.second
