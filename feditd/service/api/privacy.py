"""The privacy officer's work: legal holds, erasure, who may receive identities, and the audit log."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from feditd.alerts.feeds.disclosure import allow_identities, read_allowance, withdraw_identities
from feditd.alerts.holds import holds
from feditd.alerts.retention import BASELINE_DAYS, forget_people
from feditd.service.access import Desk, needs
from feditd.service.api.fields import Body, Limit, Name, Officer, Offset, Reasoned
from feditd.site.cases import PrivacySettings
from feditd.storage.audit import audit, first_break
from feditd.storage.database import upsert
from feditd.stream.identity import pseudonym
from feditd.stream.people import people

router = APIRouter(tags=["privacy"])

Auditor = Annotated[Desk, needs("audit:read")]


class About(Reasoned):
    person: Name = Field(description="A pseudonym or an account.")


class Erasure(Body):
    person: Name = Field(description="A pseudonym or an account.")
    reference: Name = Field(min_length=1, description="A ticket's number, for the audit log. Put no name here.")


class Allowing(Reasoned):
    destination: Name


class Hold(BaseModel):
    person: str
    reason: str
    placed_by: str
    placed_at: datetime


class Privacy(BaseModel):
    settings: PrivacySettings
    counts_days: int  # how long a day's counts are kept: as long as its score, and then as baselines need them
    holds: list[Hold]
    destinations: list[str]
    identities_go_to: str | None


class AuditEntry(BaseModel):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]
    digest: str


class Verification(BaseModel):
    intact: bool
    first_break: int | None


@router.get("/privacy")
def get_privacy(desk: Officer) -> Privacy:
    site, seal = desk.runtime.site, desk.runtime.keys.seal("holds")
    with desk.runtime.database.read() as connection:
        rows = connection.execute(
            sa.select(holds).where(holds.c.person.not_in(desk.caller.own)).order_by("placed_at")
        ).all()
        allowance = read_allowance(connection)
    return Privacy(
        settings=site.privacy,
        counts_days=site.privacy.history_days + BASELINE_DAYS,
        holds=[
            Hold(
                person=pseudonym(row.person),
                reason=seal.open(row.reason).decode(),
                placed_by=row.placed_by,
                placed_at=datetime.fromtimestamp(row.placed_at, UTC),
            )
            for row in rows
        ],
        destinations=desk.runtime.destinations,
        identities_go_to=allowance.destination if allowance and allowance.holds(site) else None,
    )


@router.post("/holds", status_code=204)
def place_hold(desk: Officer, given: About) -> None:
    """Nothing of a person under a legal hold expires, and they cannot be erased."""
    person, _ = desk.named(given.person)
    reason = desk.runtime.keys.seal("holds").seal(given.reason.encode())
    with desk.runtime.database.write() as connection:
        _lock_person(connection, person)
        row = {"person": person, "reason": reason, "placed_by": desk.caller.name, "placed_at": desk.now}
        upsert(connection, holds, [row])
        desk.log_person(connection, person, None, "hold.placed", "placed a legal hold")


@router.delete("/holds/{person}", status_code=204)
def release_hold(desk: Officer, person: str) -> None:
    number, _ = desk.person(person)
    with desk.runtime.database.write() as connection:
        if not connection.execute(sa.delete(holds).filter_by(person=number)).rowcount:
            raise HTTPException(404, "they are under no hold")
        desk.log_person(connection, number, None, "hold.released", "released the legal hold")


@router.post("/erasures", status_code=204)
def erase(desk: Officer, given: Erasure) -> None:
    """Destroy a person's key and delete all that is known of them. Their later events are ignored. There is no undo."""
    person, _ = desk.named(given.person)
    departed = desk.runtime.people.departed()
    person = departed.get(person) or person
    theirs = [person, *(other for other, heir in departed.items() if heir == person)]
    with desk.runtime.database.write() as connection:
        _lock_person(connection, person)
        if connection.scalar(sa.select(holds.c.person).where(holds.c.person.in_(theirs))) is not None:
            raise HTTPException(409, "they are under a legal hold")
        desk.runtime.people.erase(connection, person)
        forget_people(connection, theirs)
        desk.audit(connection, "person.erased", pseudonym(person), reference=given.reference)


@router.put("/identity-destination", status_code=204)
def allow_destination(desk: Officer, given: Allowing) -> None:
    """Let one of the SOC's feeds receive accounts, in place of any other."""
    with desk.runtime.database.write() as connection:
        allow_identities(connection, desk.runtime.site, given.destination, desk.caller.name, given.reason, desk.now)
        desk.audit(connection, "identities.allowed", given.destination, reason=given.reason)


@router.delete("/identity-destination", status_code=204)
def withdraw_destination(desk: Officer) -> None:
    with desk.runtime.database.write() as connection:
        withdraw_identities(connection)
        desk.audit(connection, "identities.withdrawn")


@router.get("/audit")
def list_audit(desk: Auditor, q: Name = "", limit: Limit = 100, offset: Offset = 0) -> list[AuditEntry]:
    """The newest first. `q` is an actor, a subject or the start of an action. Administrators see none about cases."""
    c = audit.c
    query = sa.select(audit).where(c.subject.not_in([pseudonym(person) for person in desk.caller.own]))
    if "privacy:manage" not in desk.caller.permissions:
        query = query.where(sa.func.substr(c.subject, 1, 2).not_in(["P-", "N-"]))
    if q:
        query = query.where((c.actor == q) | (c.subject == q) | c.action.startswith(q, autoescape=True))
    with desk.runtime.database.read() as connection:
        return [
            AuditEntry.model_validate(
                {**row._mapping, "at": datetime.fromtimestamp(row.at, UTC), "detail": msgspec.json.decode(row.detail)}
            )
            for row in connection.execute(query.order_by(c.id.desc()).limit(limit).offset(offset))
        ]


@router.get("/audit/verification")
def verify_audit(desk: Auditor) -> Verification:
    with desk.runtime.database.read() as connection:
        broken = first_break(connection)
    return Verification(intact=broken is None, first_break=broken)


def _lock_person(connection: sa.Connection, person: int) -> None:
    """So that a hold and an erasure take turns."""
    connection.execute(sa.select(people.c.id).filter_by(id=person).with_for_update())
