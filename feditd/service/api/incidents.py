"""Working on incidents."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, BaseModel, Field

from feditd.alerts.approvals import CLOSED_AS_BENIGN, end_requests, requests
from feditd.alerts.findings import COUNTED, Finding, findings
from feditd.alerts.incidents import SYSTEM, close, history, incidents
from feditd.alerts.merging import reassess
from feditd.alerts.queue import Filter, Incident, Queue, read_queue
from feditd.errors import InputError
from feditd.service.access import Desk
from feditd.service.access.accounts import normal_name, read_accounts
from feditd.service.access.desk import Case
from feditd.service.api.fields import Body, Name, Number, Reader, Reasoned, Why, Writer
from feditd.service.api.findings import findings_of

router = APIRouter(prefix="/incidents", tags=["incidents"])


class Entry(BaseModel):
    at: datetime
    actor: str
    what: str
    text: str | None


class IncidentFile(BaseModel):
    incident: Incident
    findings: list[Finding]
    history: list[Entry]  # the newest first
    as_of: datetime


class Assignment(Body):
    assignee: Name = Field(description="An analyst's account, or nothing to unassign.")


class Note(Body):
    text: Why


class Closing(Reasoned):
    resolution: Literal["confirmed", "benign", "inconclusive"]
    as_of: AwareDatetime | None = Field(default=None, description="Refuse with 409 if a finding has changed since.")


@router.get("")
def list_incidents(desk: Reader, wanted: Annotated[Filter, Query()]) -> Queue:
    """The `queue` view is today's work: all that is critical, then the riskiest that fit the daily budget."""
    with desk.runtime.database.read() as connection:
        queue = read_queue(connection, desk.runtime.site, wanted, desk.caller.name, desk.caller.own, desk.now)
    _add_addresses(desk, queue.incidents)
    return queue


@router.get("/{id}")
def get_incident(desk: Reader, id: Number) -> IncidentFile:
    case = desk.case(id)
    desk.audit_look("incident.viewed", case.row.person, incident=id)
    return read_incident(desk, case)


def read_incident(desk: Desk, case: Case) -> IncidentFile:
    """The caller audits the look."""
    theirs = sa.select(history).filter_by(incident=case.row.id).order_by(history.c.id.desc())
    with desk.runtime.database.read() as connection:
        found = findings_of(connection, case.row.person)
        entries = connection.execute(theirs).all()
    incident = Incident.of(case.row, desk.now)
    _add_addresses(desk, [incident])
    return IncidentFile(
        incident=incident,
        findings=found,
        history=[
            Entry(
                at=datetime.fromtimestamp(entry.at, UTC),
                actor=entry.actor,
                what=entry.what,
                text=entry.text and case.seal.open(entry.text).decode(),
            )
            for entry in entries
        ],
        as_of=datetime.fromtimestamp(desk.now, UTC),
    )


@router.put("/{id}/assignee", status_code=204)
def assign(desk: Writer, id: Number, given: Assignment) -> None:
    case, name = desk.case(id), normal_name(given.assignee)
    with desk.runtime.database.write() as connection:
        found = read_accounts(connection, desk.runtime, name=name, disabled=False)
        if name and not (found and "analyst" in found[0].roles):
            raise InputError(f"{name!r} is no analyst's account")
        # Even if it is their own, which they will not see: refusing would tell who is behind the pseudonym.
        connection.execute(sa.update(incidents).filter_by(id=id).values(assignee=name or None))
        what = f"assigned it to {name}" if name else "unassigned it"
        desk.log(connection, case, "incident.assigned", what, assignee=name)


@router.post("/{id}/notes", status_code=204)
def add_note(desk: Writer, id: Number, note: Note) -> None:
    """A note can never be changed."""
    case = desk.case(id)
    with desk.runtime.database.write() as connection:
        desk.log(connection, case, "incident.noted", "wrote", note.text)


@router.post("/{id}/close", status_code=204)
def close_incident(desk: Writer, id: Number, closing: Closing) -> None:
    """Closing as `benign` takes the findings out of the person's risk, and cancels its requests. It labels no day."""
    case = desk.case(id)
    theirs = (findings.c.person == case.row.person) & COUNTED
    with desk.runtime.database.write() as connection:
        _require_status(connection, id, "open")
        changed = connection.scalar(sa.select(sa.func.max(findings.c.updated_at)).where(theirs))
        if closing.as_of and changed and datetime.fromtimestamp(changed, UTC) > closing.as_of:
            raise HTTPException(409, "a finding has changed since you read the incident; read it again")
        close(connection, id, closing.resolution, desk.now)
        if closing.resolution == "benign":
            connection.execute(sa.update(findings).where(theirs).values(dismissed=True))
            reassess(connection, desk.runtime.site, [case.row.person], desk.now)
            asked = requests.c.incident == id
            end_requests(connection, desk.runtime.site, asked, "cancelled", SYSTEM, desk.now, CLOSED_AS_BENIGN)
        what = f"closed it as {closing.resolution}"
        desk.log(connection, case, "incident.closed", what, closing.reason, resolution=closing.resolution)


@router.post("/{id}/reopen", status_code=204)
def reopen_incident(desk: Writer, id: Number, given: Reasoned) -> None:
    """All its findings count again."""
    case = desk.case(id)
    with desk.runtime.database.write() as connection:
        _require_status(connection, id, "closed")
        reopened = {"status": "open", "resolution": None, "closed_at": None, "reviewed_at": None}
        connection.execute(sa.update(incidents).filter_by(id=id).values(reopened))
        connection.execute(sa.update(findings).filter_by(person=case.row.person).values(dismissed=False))
        reassess(connection, desk.runtime.site, [case.row.person], desk.now)
        desk.log(connection, case, "incident.reopened", "reopened it", given.reason)


def _add_addresses(desk: Desk, found: list[Incident]) -> None:
    if flows := {int(incident.subject[2:], 16): incident for incident in found if incident.kind == "flow"}:
        for pair, addresses in desk.runtime.people.names(flows).items():
            flows[pair].addresses = addresses


def _require_status(connection: sa.Connection, id: int, status: str) -> None:
    if connection.scalar(sa.select(incidents.c.status).filter_by(id=id).with_for_update()) != status:
        raise HTTPException(409, f"the incident is not {status}")
