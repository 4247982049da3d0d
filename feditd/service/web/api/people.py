"""People: their risk over time, their days with the original events, and the labels on those."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any

import polars as pl
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel

from feditd.alerts.findings.findings import COUNTED, Finding, findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.labels import Label, Verdict, label_history, lock_label, set_label, undo_label
from feditd.alerts.findings.scores import scores
from feditd.alerts.incidents.day_view import DayView, view_day
from feditd.alerts.incidents.incidents import incidents
from feditd.alerts.incidents.queue import Incident
from feditd.alerts.incidents.risk import points_on, to_risk
from feditd.alerts.incidents.watchlists import watchlists_of
from feditd.alerts.investigation.colleagues import Comparison, compare_with_colleagues
from feditd.alerts.privacy.holds import is_held
from feditd.alerts.subjects import normal_subject
from feditd.dates import day_at, to_date, to_day
from feditd.service.web.api.fields import Expected, Reader, Reasoned, Writer, require_expected
from feditd.service.web.api.findings import findings_of
from feditd.service.web.api.person_events import show_events
from feditd.service.web.auth import RequestContext
from feditd.stream.days.evidence import DayEvents, at_most, count_behaviours, shows
from feditd.stream.identity.resolver import shard_of

router = APIRouter(prefix="/people/{person}", tags=["people"])

Day = Annotated[date, Path(ge=date(1970, 1, 1))]

_DAYS_CHARTED = 180
MAX_DAY_EVENTS = 1000


class Point(BaseModel):
    day: date
    risk: int
    score: float | None  # none on a day without activity
    flagged: bool


class Person(BaseModel):
    person: str
    incident: Incident | None
    watchlists: dict[str, float]
    on_hold: bool
    learning: bool
    days: list[Point]
    findings: list[Finding]
    labels: list[Label]


class DayFile(DayView):
    events: list[dict[str, Any]]  # up to `MAX_DAY_EVENTS`, preferring those behind the finding's reasons
    events_total: int  # how many are kept
    evidence_total: int  # how many of those are behind the reasons
    kept: dict[str, int]  # the same for each behaviour, which may be fewer than were counted
    colleagues: dict[str, Comparison]  # for each behaviour of the reasons
    masked: bool


class Identity(BaseModel):
    account: str
    name: str | None  # these three are the directory's
    team: str | None
    manager: str | None


class Labelling(Reasoned):
    verdict: Verdict


@router.get("")
def get_person(context: Reader, person: str) -> Person:
    context.audit_look("person.viewed", context.person(person)[0])
    return read_person(context, person)


def read_person(context: RequestContext, person: str) -> Person:
    """The caller audits the look."""
    number, seal = context.person(person)
    with context.runtime.database.read() as connection:
        incident = connection.execute(sa.select(incidents).filter_by(person=number)).first()
        lists = watchlists_of(connection, context.runtime.site, [number], context.now)[number]
        latest = sa.select(scores).filter_by(person=number).where(scores.c.day <= day_at(context.now) + 1)
        scored = {row.day: row for row in connection.execute(latest.order_by(scores.c.day.desc()).limit(_DAYS_CHARTED))}
        theirs = sa.select(findings.c.day, findings.c.severity).where(findings.c.person == number, COUNTED)
        counted = [(day, severity) for day, severity in connection.execute(theirs)]
        last, factor = max(scored, default=-1), max(lists.values(), default=1)
        return Person(
            person=normal_subject(person),
            incident=Incident.of(incident, context.now) if incident else None,
            watchlists=lists,
            on_hold=is_held(connection, number),
            learning=bool(scored) and scored[last].learning,
            days=[
                Point(
                    day=to_date(day),
                    risk=to_risk(points_on(day, counted) * factor),
                    score=scored[day].score if day in scored else None,
                    flagged=day in scored and scored[day].flagged,
                )
                for day in range(max(min(scored, default=0), last - _DAYS_CHARTED + 1), last + 1)
            ],
            findings=findings_of(connection, number),
            labels=label_history(connection, seal, number),
        )


@router.get("/identity")
def get_identity(context: Reader, person: str) -> Identity:
    """Needs an approved reveal of the caller's own. Each use is audited."""
    if (identity := identify(context, context.person(person)[0], "account")) is None:
        raise HTTPException(403, "no reveal of this person to you is in force")
    return identity


@router.get("/days/{day}")
def get_day(context: Reader, person: str, day: Day) -> DayFile:
    """Hosts, addresses, paths and mailboxes in the events are masked, unless the person is revealed to the caller."""
    number = context.person(person)[0]
    context.audit_look("day.viewed", number, day=day)
    return read_day(context, number, to_day(day), revealed=context.reveal(number, "events") is not None)


@router.put("/days/{day}/label", status_code=204)
def label_day(context: Writer, person: str, day: Day, given: Labelling, expected: Expected = None) -> None:
    """The trainer learns from labels, and a malicious day leaves the person's baseline. `expected` is a label's id."""
    number, seal = context.person(person)
    with context.runtime.database.write() as connection:
        _require_label(connection, number, day, expected)
        set_label(connection, seal, number, to_day(day), given.verdict, given.reason, context.caller.name, context.now)
        what = f"labelled {day} {given.verdict}"
        context.log_person(connection, number, seal, "label.set", what, given.reason, day=day, verdict=given.verdict)


@router.delete("/days/{day}/label", status_code=204)
def undo_day_label(context: Writer, person: str, day: Day, expected: Expected = None) -> None:
    """The label before it, if there was one, holds again. `expected` is the id of the one to undo."""
    number, seal = context.person(person)
    with context.runtime.database.write() as connection:
        _require_label(connection, number, day, expected)
        undo_label(connection, number, to_day(day), context.caller.name, context.now)
        context.log_person(connection, number, seal, "label.undone", f"undid the label of {day}", day=day)


def _require_label(connection: sa.Connection, person: int, day: date, expected: str | None) -> None:
    label = lock_label(connection, person, to_day(day))
    change = f"the day now has {label.author}'s label, {label.verdict}" if label else "the day's label has been undone"
    require_expected(expected, label.id if label else None, change)


def identify(context: RequestContext, person: int, shown: str) -> Identity | None:
    if (account := context.reveal(person, shown)) is None:
        return None
    entry = context.runtime.identities.entry(person, to_date(day_at(context.now)))
    return Identity(account=account, **{fact: getattr(entry, fact, None) for fact in ("name", "team", "manager")})


def read_day(
    context: RequestContext,
    person: int,
    day: int,
    *,
    revealed: bool,
    choose: Callable[[pl.DataFrame, set[str]], pl.DataFrame] = lambda rows, first: at_most(rows, MAX_DAY_EVENTS, first),
) -> DayFile:
    """`choose` picks the events to show from the day's index, given the behaviours of the reasons about that day."""
    runtime = context.runtime
    shard = runtime.shards[shard_of(person, len(runtime.shards))]
    with runtime.database.read() as connection:
        reasons = connection.scalar(sa.select(findings.c.reasons).filter_by(id=finding_id(person, day))) or []
    view = view_day(shard, person, day, reasons)
    events = next(runtime.events.days_in_parts(person, day, day), DayEvents(day))
    behaviours = {reason["behaviour"] for reason in reasons if reason["count"]}
    named, today = {reason["behaviour"] for reason in reasons}, to_date(day_at(context.now))
    return DayFile(
        **dict(view),
        events=show_events(context, person, events.load(choose(events.index, behaviours)), revealed=revealed),
        events_total=len(events),
        evidence_total=events.index.filter(shows(behaviours)).height,
        kept=count_behaviours(events.index["behaviours"].value_counts().rows()),
        colleagues=compare_with_colleagues(runtime.shards, runtime.identities, person, day, named, today),
        masked=not revealed,
    )
