"""Each page shows what the API's functions return to the same caller."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from feditd.alerts.queue import Filter
from feditd.alerts.watchlists import factors
from feditd.service.access import Desk, needs
from feditd.service.access.accounts import read_accounts
from feditd.service.api import accounts, approvals, audit, health, incidents, models, people, privacy, tuning
from feditd.service.api.fields import Name, Number, Officer, Offset, Reader
from feditd.service.console.rendering import render
from feditd.stream.days import to_day

router = APIRouter()

ChosenDay = Annotated[date | None, Query(ge=date(1970, 1, 1))]

_ROWS = 100


@router.get("/")
def home(desk: accounts.Owner) -> Response:
    first = {"analyst": "/incidents", "privacy_officer": "/requests", "administrator": "/health"}
    return RedirectResponse(first[desk.caller.roles[0]], 303)


@router.get("/incidents")
def queue_page(request: Request, desk: Reader, wanted: Annotated[Filter, Query()]) -> Response:
    return render(request, "queue.html", wanted=wanted, queue=incidents.list_incidents(desk, wanted))


@router.get("/incidents/{id}")
def incident_page(request: Request, desk: Reader, id: Number, day: ChosenDay = None) -> Response:
    case = desk.case(id)
    requests = approvals.list_requests(desk, id)  # first, since it may add a cancellation to the history
    file = incidents.read_incident(desk, case)
    # The day that gave the incident its title.
    leading = (f.day for f in file.findings if (f.title, f.severity) == (file.incident.title, file.incident.severity))
    day = day or next(leading, file.incident.last_day)
    desk.audit_look("incident.viewed", case.row.person, incident=id, day=day)
    with desk.runtime.database.read() as connection:
        analysts = [a.name for a in read_accounts(connection, desk.runtime, disabled=False) if "analyst" in a.roles]
    about = _about(desk, case.subject, day) | dict(file)
    return render(request, "incident.html", **about, requests=requests, analysts=analysts)


@router.get("/people/{person}")
def person_page(request: Request, desk: Reader, person: str, day: ChosenDay = None) -> Response:
    desk.audit_look("person.viewed", desk.person(person)[0], day=day)
    return render(request, "person.html", **_about(desk, person, day), lists=factors(desk.runtime.site))


@router.get("/requests")
def requests_page(request: Request, desk: Annotated[Desk, needs("requests:read")], offset: Offset = 0) -> Response:
    return render(request, "requests.html", requests=approvals.list_requests(desk, None, _ROWS, offset), offset=offset)


@router.get("/watchlists")
def watchlists_page(request: Request, desk: tuning.Keeper, offset: Offset = 0) -> Response:
    listed = tuning.list_watched(desk, _ROWS, offset)
    return render(request, "watchlists.html", watched=listed, lists=factors(desk.runtime.site), offset=offset)


@router.get("/rules")
def rules_page(request: Request, desk: Reader, offset: Offset = 0) -> Response:
    excepted = tuning.list_exceptions(desk, None, _ROWS, offset)
    return render(request, "rules.html", rules=tuning.list_rules(desk), exceptions=excepted, offset=offset)


@router.get("/models")
def models_page(request: Request, desk: models.Viewer) -> Response:
    return render(request, "models.html", **dict(models.list_models(desk)))


@router.get("/federation")
def federation_page(request: Request, desk: models.Viewer) -> Response:
    return render(request, "federation.html", overviews=models.get_federation(desk))


@router.get("/health")
def health_page(request: Request, desk: health.Operator) -> Response:
    return render(request, "health.html", health=health.get_health(desk))


@router.get("/privacy")
def privacy_page(request: Request, desk: Officer) -> Response:
    return render(request, "privacy.html", **dict(privacy.get_privacy(desk)))


@router.get("/audit")
def audit_page(
    request: Request, desk: audit.Auditor, q: Name = "", person: Name = "", offset: Offset = 0, verify: bool = False
) -> Response:
    context: dict[str, Any] = {"q": q, "person": person, "offset": offset, "withheld": audit.withheld(desk)}
    context |= {"sees_people": audit.sees_people(desk), "verified": verify and audit.verify_audit(desk)}
    return render(request, "audit.html", entries=audit.read_audit(desk, q, person, _ROWS, offset), **context)


@router.get("/accounts")
def accounts_page(request: Request, desk: accounts.Administrator) -> Response:
    return render(request, "accounts.html", accounts=accounts.list_accounts(desk))


@router.get("/profile")
def profile_page(request: Request, desk: accounts.Owner) -> Response:
    return render(request, "profile.html", tokens=accounts.list_tokens(desk))


def _about(desk: Desk, subject: str, day: date | None) -> dict[str, Any]:
    """What the pages of an incident and of a person share."""
    (number, seal), person = desk.person(subject), people.read_person(desk, subject)
    identity = people.identify(desk, number, "page")
    return {
        "person": person,
        "identity": identity,
        "day": day and people.read_day(desk, number, seal, to_day(day), revealed=identity is not None),
        "finding": next((finding for finding in person.findings if finding.day == day), None),
        "exceptions": tuning.list_exceptions(desk, subject),
    }
