"""The pages of an investigation: a person's timeline and events, pivots, trials of rules, and the report."""

import itertools
from datetime import date, timedelta
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from feditd.alerts.findings.scores import scores
from feditd.alerts.incidents.incidents import incidents
from feditd.alerts.investigation.pivots import Found
from feditd.alerts.investigation.trial_rules import as_toml
from feditd.alerts.investigation.unusual import Unusual
from feditd.alerts.subjects import normal_subject, parse_subject
from feditd.dates import day_at, to_date
from feditd.service.web.api import people, person_events, pivot_requests, pivots, report, trials
from feditd.service.web.api.fields import Dates, Name, Number, Offset, Reader
from feditd.service.web.api.person_events import EventFilter, TimelineFilter
from feditd.service.web.auth import RequestContext
from feditd.service.web.console.rendering import render
from feditd.stream.days.evidence import dates_of
from feditd.stream.rules.definitions import enabled_rules

router = APIRouter()

_ROWS = 100
_WEEK = timedelta(7)


class PivotPage(Dates):
    value: Name = ""
    offset: Offset = 0


@router.get("/people/{person}/timeline")
def timeline_page(
    request: Request, context: Reader, person: str, wanted: Annotated[TimelineFilter, Query()]
) -> Response:
    number = context.person(person)[0]
    if not request.query_params:
        latest = sa.select(sa.func.max(scores.c.day)).filter_by(person=number)
        with context.runtime.database.read() as connection:
            if day := connection.scalar(latest.where(scores.c.day <= day_at(context.now) + 1)):
                wanted = TimelineFilter(since=to_date(day))
    about = _about(context, person, number)
    timeline = person_events.read_timeline(context, number, wanted, revealed=about["identity"] is not None)
    dates = [(day, list(entries)) for day, entries in itertools.groupby(timeline.entries, person_events.date_of)]
    earlier = wanted.since and max(wanted.since, date.min + _WEEK) - _WEEK
    return render(request, "timeline.html", **about, wanted=wanted, dates=dates, earlier=earlier, later=timeline.next)


@router.get("/people/{person}/events")
def events_page(request: Request, context: Reader, person: str, wanted: Annotated[EventFilter, Query()]) -> Response:
    number = context.person(person)[0]
    events, total = person_events.read_events(context, number, wanted)
    if events.height:
        events = Unusual.read(context.runtime.shards, number, *dates_of(events)).mark(events)
    about = _about(context, person, number)
    shown = person_events.show_events(context, number, events, revealed=about["identity"] is not None)
    return render(request, "events.html", **about, wanted=wanted, events=shown, total=total)


@router.get("/pivots")
def pivots_page(request: Request, context: Reader, wanted: Annotated[PivotPage, Query()]) -> Response:
    """A typed value never stands in an address, where a proxy would log it."""
    if not wanted.value:
        asked = pivot_requests.list_pivot_requests(context, _ROWS, wanted.offset, trials=False)
        return render(request, "pivots.html", pivot_requests=asked, offset=wanted.offset)
    found = pivots.search(context, None, wanted.value, *wanted.days)
    if found.points_to is not None and context.runtime.site.privacy.second_person:
        return render(request, "pivot.html", asked=None, found=None, handle=found.value)
    return _pivot_page(request, context, wanted, found, None)


@router.get("/pivots/{id}/stamp", response_class=PlainTextResponse)
def get_pivot_stamp(context: Reader, id: Number) -> str:
    return pivot_requests.find_request(context, id).state


@router.get("/pivots/{id}")
def typed_pivot_page(request: Request, context: Reader, id: Number, wanted: Annotated[PivotPage, Query()]) -> Response:
    asked = pivot_requests.find_request(context, id)
    if asked.field == "rule":
        return RedirectResponse(f"/trials/{id}", 303)
    if not pivot_requests.may_run(context, asked):
        return render(request, "pivot.html", asked=asked, found=None)
    return _pivot_page(request, context, wanted, pivots.search(context, asked.field, asked.value, *wanted.days), asked)


@router.get("/trials")
def trials_page(request: Request, context: Reader, rule: Name = "", offset: Offset = 0) -> Response:
    """`rule` names one of the site's to start from."""
    asked = pivot_requests.list_pivot_requests(context, _ROWS, offset, trials=True)
    known = enabled_rules(context.runtime.site.rules).get(rule)
    return render(
        request, "trials.html", pivot_requests=asked, offset=offset, typed=as_toml(rule, known) if known else ""
    )


@router.get("/trials/sensitivity")
def sensitivity_page(
    request: Request, context: Reader, wanted: Annotated[trials.TryingSensitivity, Query()]
) -> Response:
    return render(request, "trial.html", asked=None, trial=trials.trial_of_sensitivity(context, wanted), wanted=wanted)


@router.get("/trials/{id}")
def trial_page(request: Request, context: Reader, id: Number, wanted: Annotated[trials.Listing, Query()]) -> Response:
    if (asked := pivot_requests.find_request(context, id)).field != "rule":
        raise HTTPException(404, "no such trial")
    trial = trials.trial_of_rule(context, asked, wanted) if pivot_requests.may_run(context, asked) else None
    return render(request, "trial.html", asked=asked, trial=trial, wanted=wanted)


@router.get("/report")
def report_page(request: Request, context: Reader, wanted: Annotated[Dates, Query()]) -> Response:
    return render(request, "report.html", **dict(report.get_report(context, wanted)))


def _pivot_page(
    request: Request,
    context: RequestContext,
    wanted: PivotPage,
    found: Found,
    asked: pivot_requests.PivotRequest | None,
) -> Response:
    everyone = pivots.show_people(context, found, asked)
    shown = everyone[wanted.offset : wanted.offset + _ROWS]
    ids = {parse_subject(one.person): one.person for one in shown}
    with context.runtime.database.read() as connection:
        cases = {
            ids[row.person]: row for row in connection.execute(sa.select(incidents).where(incidents.c.person.in_(ids)))
        }
    totals = {"total": len(everyone), "events": sum(one.events for one in everyone)}
    return render(
        request, "pivot.html", asked=asked, found=found.value, wanted=wanted, people=shown, cases=cases, **totals
    )


def _about(context: RequestContext, person: str, number: int) -> dict[str, Any]:
    with context.runtime.database.read() as connection:
        incident = connection.scalar(sa.select(incidents.c.id).filter_by(person=number))
    return {
        "person": normal_subject(person),
        "identity": people.identify(context, number, "page"),
        "incident": incident,
    }
