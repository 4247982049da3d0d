"""Working on incidents."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import AwareDatetime, BaseModel, Field

from feditd.alerts.findings.findings import COUNTED, Finding, findings
from feditd.alerts.incidents.assessment import reassess
from feditd.alerts.incidents.incidents import SYSTEM, close, history, incidents, reopen
from feditd.alerts.incidents.queue import Filter, Incident, Queue, read_queue
from feditd.alerts.privacy.approvals import CLOSED_AS_BENIGN, end_requests, requests
from feditd.alerts.subjects import KINDS, parse_subject
from feditd.errors import ConflictError, InputError
from feditd.service.web.api.fields import Body, Expected, Name, Number, Reader, Reasoned, Why, Writer, require_expected
from feditd.service.web.api.findings import findings_of
from feditd.service.web.auth import RequestContext
from feditd.service.web.auth.accounts import normal_name, read_accounts
from feditd.service.web.auth.context import OpenedIncident

router = APIRouter(prefix="/incidents", tags=["incidents"])


class HistoryEntry(BaseModel):
    at: datetime
    actor: str
    what: str
    text: str | None


class IncidentFile(BaseModel):
    incident: Incident
    findings: list[Finding]
    history: list[HistoryEntry]  # the newest first
    as_of: datetime


class Assignment(Body):
    assignee: Name = Field(description="An analyst's account, or nothing to unassign.")


class Note(Body):
    text: Why


class Closing(Reasoned):
    resolution: Literal["confirmed", "benign", "inconclusive"]
    as_of: AwareDatetime | None = Field(default=None, description="Refuse with 409 if it has new evidence since.")


class Reopening(Reasoned):
    as_of: AwareDatetime | None = Field(default=None, description="Refuse with 409 if it has been closed since.")


@router.get("")
def list_incidents(context: Reader, wanted: Annotated[Filter, Query()]) -> Queue:
    """The `queue` view is today's work: all that is critical, then the riskiest that fit the daily budget."""
    with context.runtime.database.read() as connection:
        queue = read_queue(
            connection, context.runtime.site, wanted, context.caller.name, context.caller.own, context.now
        )
    _add_addresses(context, queue.incidents)
    return queue


@router.get("/{id}")
def get_incident(context: Reader, id: Number) -> IncidentFile:
    opened = context.incident(id)
    context.audit_look("incident.viewed", opened.row.person, incident=id)
    return read_incident(context, opened)


def read_incident(context: RequestContext, opened: OpenedIncident) -> IncidentFile:
    """The caller audits the look."""
    theirs = sa.select(history).filter_by(incident=opened.row.id).order_by(history.c.id.desc())
    with context.runtime.database.read() as connection:
        found = findings_of(connection, opened.row.person)
        entries = connection.execute(theirs).all()
    incident = Incident.of(opened.row, context.now)
    _add_addresses(context, [incident])
    return IncidentFile(
        incident=incident,
        findings=found,
        history=[
            HistoryEntry(
                at=datetime.fromtimestamp(entry.at, UTC),
                actor=entry.actor,
                what=entry.what,
                text=entry.text and opened.seal.open(entry.text).decode(),
            )
            for entry in entries
        ],
        as_of=datetime.fromtimestamp(context.now, UTC),
    )


@router.put("/{id}/assignee", status_code=204)
def assign(context: Writer, id: Number, given: Assignment, expected: Expected = None) -> None:
    """`expected` is the present assignee."""
    opened, name = context.incident(id), normal_name(given.assignee)
    with context.runtime.database.write() as connection:
        found = read_accounts(connection, context.runtime, name=name, disabled=False)
        if name and not (found and "analyst" in found[0].roles):
            raise InputError(f"{name!r} is no analyst's account")
        before = _lock(connection, id).assignee
        require_expected(expected, before, f"it is now assigned to {before or 'nobody'}")
        # Even if it is their own, which they will not see: refusing would tell who is behind the pseudonym.
        connection.execute(sa.update(incidents).filter_by(id=id).values(assignee=name or None))
        what = f"assigned it to {name}" if name else "unassigned it"
        context.log(connection, opened, "incident.assigned", what, assignee=name)


@router.post("/{id}/notes", status_code=204)
def add_note(context: Writer, id: Number, note: Note) -> None:
    """A note can never be changed."""
    opened = context.incident(id)
    with context.runtime.database.write() as connection:
        context.log(connection, opened, "incident.noted", "wrote", note.text)


@router.post("/{id}/close", status_code=204)
def close_incident(context: Writer, id: Number, closing: Closing) -> None:
    """Closing as `benign` takes the findings out of the person's risk, and cancels its requests. It labels no day."""
    opened = context.incident(id)
    theirs = (findings.c.person == opened.row.person) & COUNTED
    with context.runtime.database.write() as connection:
        row = _lock(connection, id)
        if row.status != "open":
            raise ConflictError(f"the incident is not open: it has been closed as {row.resolution}")
        if _is_after(row.evidence_at, closing.as_of):
            raise ConflictError("the incident has new evidence, or was reopened, since you read it; read it again")
        close(connection, id, closing.resolution, context.now)
        if closing.resolution == "benign":
            connection.execute(sa.update(findings).where(theirs).values(dismissed=True))
            reassess(connection, context.runtime.site, [opened.row.person], context.now)
            asked = requests.c.incident == id
            end_requests(connection, context.runtime.site, asked, "cancelled", SYSTEM, context.now, CLOSED_AS_BENIGN)
        what = f"closed it as {closing.resolution}"
        context.log(connection, opened, "incident.closed", what, closing.reason, resolution=closing.resolution)


@router.post("/{id}/reopen", status_code=204)
def reopen_incident(context: Writer, id: Number, given: Reopening) -> None:
    """All its findings count again."""
    opened = context.incident(id)
    with context.runtime.database.write() as connection:
        row = _lock(connection, id)
        if row.status != "closed":
            raise ConflictError("the incident is not closed")
        if _is_after(row.closed_at, given.as_of):
            raise ConflictError(f"the incident has been closed as {row.resolution} since you read it; read it again")
        reopen(connection, [row.person], context.now)
        connection.execute(sa.update(incidents).filter_by(id=id).values(reviewed_at=None))
        connection.execute(sa.update(findings).filter_by(person=opened.row.person).values(dismissed=False))
        reassess(connection, context.runtime.site, [opened.row.person], context.now)
        context.log(connection, opened, "incident.reopened", "reopened it", given.reason)


def _add_addresses(context: RequestContext, found: list[Incident]) -> None:
    if shown := {parse_subject(one.subject): one for one in found if not KINDS[one.kind].needs_approval}:
        for subject, name in context.runtime.people.names(shown).items():
            shown[subject].addresses = name


def _lock(connection: sa.Connection, id: int) -> sa.Row[Any]:
    if (row := connection.execute(sa.select(incidents).filter_by(id=id).with_for_update()).first()) is None:
        raise ConflictError("the incident has been deleted")
    return row


def _is_after(at: float, as_of: datetime | None) -> bool:
    return as_of is not None and datetime.fromtimestamp(at, UTC) > as_of
