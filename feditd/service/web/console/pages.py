"""Each page shows what the API's functions return to the same caller."""

from datetime import date
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from feditd.alerts.incidents.queue import Filter
from feditd.alerts.incidents.watchlists import factors
from feditd.dates import to_day
from feditd.service.web.api import accounts, approvals, audit, health, incidents, models, people, privacy, tuning
from feditd.service.web.api.fields import Name, Number, Officer, Offset, Reader
from feditd.service.web.api.pivot_requests import list_pivot_requests
from feditd.service.web.auth import RequestContext, needs
from feditd.service.web.auth.accounts import read_accounts
from feditd.service.web.console.rendering import render
from feditd.service.web.console.stamps import incident_stamp
from feditd.stream.days.evidence import shows

router = APIRouter()

ChosenDay = Annotated[date | None, Query(ge=date(1970, 1, 1))]

_ROWS = 100
_EVENTS_UNDER_A_REASON = 5
_OTHER_EVENTS = 50


@router.get("/")
def home(context: accounts.Owner) -> Response:
    first = {"analyst": "/incidents", "privacy_officer": "/requests", "administrator": "/health"}
    return RedirectResponse(first[context.caller.roles[0]], 303)


@router.get("/incidents")
def queue_page(request: Request, context: Reader, wanted: Annotated[Filter, Query()]) -> Response:
    # A search must not miss what the budget has left out, or what is closed.
    if wanted.names_a_number:
        wanted = Filter(view="all", q=wanted.q)
    elif wanted.view == "queue" and (wanted.q or wanted.severity or wanted.kind):
        wanted.view = "all" if wanted.q else "open"
    return render(request, "queue.html", wanted=wanted, queue=incidents.list_incidents(context, wanted))


@router.get("/incidents/{id}")
def incident_page(request: Request, context: Reader, id: Number, day: ChosenDay = None) -> Response:
    opened = context.incident(id)
    stamp = incident_stamp(context, opened)
    requests = approvals.list_requests(context, id)
    file = incidents.read_incident(context, opened)
    # The day that gave the incident its title.
    leading = (f.day for f in file.findings if (f.title, f.severity) == (file.incident.title, file.incident.severity))
    day = day or next(leading, file.incident.last_day)
    context.audit_look("incident.viewed", opened.row.person, incident=id, day=day)
    with context.runtime.database.read() as connection:
        analysts = [a.name for a in read_accounts(connection, context.runtime, disabled=False) if "analyst" in a.roles]
    about = _about(context, opened.subject, day) | dict(file)
    return render(request, "incident.html", **about, requests=requests, analysts=analysts, stamp=stamp)


@router.get("/people/{person}")
def person_page(request: Request, context: Reader, person: str, day: ChosenDay = None) -> Response:
    context.audit_look("person.viewed", context.person(person)[0], day=day)
    return render(request, "person.html", **_about(context, person, day), lists=factors(context.runtime.site))


@router.get("/requests")
def requests_page(
    request: Request, context: Annotated[RequestContext, needs("requests:read")], offset: Offset = 0
) -> Response:
    asked, typed = approvals.list_requests(context, None, _ROWS, offset), list_pivot_requests(context, _ROWS, offset)
    return render(request, "requests.html", requests=asked, pivot_requests=typed, offset=offset)


@router.get("/watchlists")
def watchlists_page(request: Request, context: tuning.Keeper, offset: Offset = 0) -> Response:
    listed = tuning.list_watched(context, _ROWS, offset)
    return render(request, "watchlists.html", watched=listed, lists=factors(context.runtime.site), offset=offset)


@router.get("/rules")
def rules_page(request: Request, context: Reader, offset: Offset = 0) -> Response:
    excepted = tuning.list_exceptions(context, None, _ROWS, offset)
    return render(request, "rules.html", rules=tuning.list_rules(context), exceptions=excepted, offset=offset)


@router.get("/models")
def models_page(request: Request, context: models.Viewer) -> Response:
    return render(request, "models.html", **dict(models.list_models(context)), compare_checks=_compare_checks)


@router.get("/federation")
def federation_page(request: Request, context: models.Viewer) -> Response:
    return render(request, "federation.html", overviews=models.get_federation(context))


@router.get("/health")
def health_page(request: Request, context: health.Operator) -> Response:
    return render(request, "health.html", health=health.get_health(context))


@router.get("/privacy")
def privacy_page(request: Request, context: Officer) -> Response:
    return render(request, "privacy.html", **dict(privacy.get_privacy(context)))


@router.get("/audit")
def audit_page(
    request: Request, context: audit.Auditor, q: Name = "", person: Name = "", offset: Offset = 0, verify: bool = False
) -> Response:
    shown: dict[str, Any] = {"q": q, "person": person, "offset": offset, "withheld": audit.withheld(context)}
    shown |= {"sees_people": audit.sees_people(context), "verified": verify and audit.verify_audit(context)}
    return render(request, "audit.html", entries=audit.read_audit(context, q, person, _ROWS, offset), **shown)


@router.get("/accounts")
def accounts_page(request: Request, context: accounts.Administrator) -> Response:
    return render(request, "accounts.html", accounts=accounts.list_accounts(context))


@router.get("/profile")
def profile_page(request: Request, context: accounts.Owner) -> Response:
    return render(request, "profile.html", tokens=accounts.list_tokens(context))


def _compare_checks(checks: list[dict[str, Any]]) -> tuple[list[str], list[str]]:
    """Return the names of the gate's checks on which a candidate did better, and of those on which it did worse."""
    gains = {
        check["name"]: (check["candidate"] - check["current"]) * (-1 if check.get("lower_is_better") else 1)
        for check in checks
        if None not in (check.get("candidate"), check.get("current"))
    }
    return [name for name, gain in gains.items() if gain > 0], [name for name, gain in gains.items() if gain < 0]


def _about(context: RequestContext, subject: str, day: date | None) -> dict[str, Any]:
    """What the pages of an incident and of a person share."""
    number, person = context.person(subject)[0], people.read_person(context, subject)
    identity = people.identify(context, number, "page")
    return {
        "person": person,
        "identity": identity,
        "day": day and people.read_day(context, number, to_day(day), revealed=bool(identity), choose=_preview),
        "events_under_a_reason": _EVENTS_UNDER_A_REASON,
        "finding": next((finding for finding in person.findings if finding.day == day), None),
        "exceptions": tuning.list_exceptions(context, subject),
    }


def _preview(events: pl.DataFrame, behaviours: set[str]) -> pl.DataFrame:
    """Keep the first events of each of `behaviours`, and the first of the rest."""
    groups = [(~shows(behaviours), _OTHER_EVENTS), *((shows([name]), _EVENTS_UNDER_A_REASON) for name in behaviours)]
    return events.filter(pl.any_horizontal(test & (test.cum_sum() <= most) for test, most in groups))
