"""The privacy officer's work: legal holds, erasure, and who may receive identities."""

from datetime import UTC, datetime

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from feditd.alerts.privacy.disclosure import allow_identities, read_allowance, withdraw_identities
from feditd.alerts.privacy.holds import holds, holds_on, is_held
from feditd.alerts.privacy.retention import BASELINE_DAYS
from feditd.config.alerts import PrivacySettings
from feditd.service.admin.erasures import erase_person
from feditd.service.admin.rejects import forget_erased_rejects
from feditd.service.web.api.fields import Body, Expected, Name, Number, Officer, Reasoned, require_expected
from feditd.service.web.auth import RequestContext
from feditd.stream.identity.people import people
from feditd.stream.identity.pseudonyms import pseudonym

router = APIRouter(tags=["privacy"])


class About(Reasoned):
    person: Name = Field(description="A pseudonym or an account.")


class Erasure(Body):
    person: Name = Field(description="A pseudonym or an account.")
    reference: Name = Field(min_length=1, description="A ticket's number, for the audit log. Put no name here.")


class Allowing(Reasoned):
    destination: Name


class Hold(BaseModel):
    id: int
    person: str
    merge_target: str | None  # whom they were merged into, and whom it covers too
    reason: str
    placed_by: str
    placed_at: datetime


class Privacy(BaseModel):
    settings: PrivacySettings
    counts_days: int  # how long a day's counts are kept: as long as its score, and then as baselines need them
    holds: list[Hold]
    destinations: list[str]
    identities_go_to: str | None


@router.get("/privacy")
def get_privacy(context: Officer) -> Privacy:
    site, seal = context.runtime.site, context.runtime.keys.seal("holds")
    with context.runtime.database.read() as connection:
        rows = connection.execute(sa.select(holds).where(~holds_on(context.caller.own)).order_by("id")).all()
        allowed = _allowed_destination(connection, context)
    return Privacy(
        settings=site.privacy,
        counts_days=site.privacy.history_days + BASELINE_DAYS,
        holds=[
            Hold(
                id=row.id,
                person=pseudonym(row.person),
                merge_target=row.merge_target and pseudonym(row.merge_target),
                reason=seal.open(row.reason).decode() if _may_read(context, row.placed_by) else "(withheld)",
                placed_by=row.placed_by,
                placed_at=datetime.fromtimestamp(row.placed_at, UTC),
            )
            for row in rows
        ],
        destinations=context.runtime.destinations,
        identities_go_to=allowed,
    )


@router.post("/holds", status_code=204)
def place_hold(context: Officer, given: About) -> None:
    """Nothing of a person under a legal hold expires, and they cannot be erased. Each call adds a hold."""
    person = context.ids_of(context.named(given.person)[0])[0]
    reason = context.runtime.keys.seal("holds").seal(given.reason.encode())
    with context.runtime.database.write() as connection:
        _lock_person(connection, person)
        placing = sa.insert(holds).values(
            person=person, reason=reason, placed_by=context.caller.name, placed_at=context.now
        )
        number = connection.scalar(placing.returning(holds.c.id))
        context.log_person(connection, person, None, "hold.placed", f"placed legal hold {number}", hold=number)


@router.delete("/holds/{person}/{id}", status_code=204)
def release_hold(context: Officer, person: str, id: Number) -> None:
    """Their other holds stay."""
    _release(context, person, holds.c.id == id)


@router.delete("/holds/{person}", status_code=204)
def release_only_hold(context: Officer, person: str) -> None:
    """Refuses with 409 if they are under several."""
    _release(context, person, sa.true())


@router.post("/erasures", status_code=204)
def erase(context: Officer, given: Erasure) -> None:
    """Destroy a person's key and delete all that is known of them. Their later events are ignored. There is no undo."""
    person = context.ids_of(context.named(given.person)[0])[0]
    with context.runtime.database.write() as connection:
        _lock_person(connection, person)
        if is_held(connection, person):
            raise HTTPException(409, "they are under a legal hold")
        erase_person(context.runtime, connection, person, context.caller.name, given.reference)
    forget_erased_rejects(context.runtime)


@router.put("/identity-destination", status_code=204)
def allow_destination(context: Officer, given: Allowing, expected: Expected = None) -> None:
    """Let one of the SOC's feeds receive accounts, in place of any other, which is `expected`."""
    context.caller.require_names()
    with context.runtime.database.write() as connection:
        _require_destination(connection, context, expected)
        allow_identities(
            connection, context.runtime.site, given.destination, context.caller.name, given.reason, context.now
        )
        context.audit(connection, "identities.allowed", given.destination, reason=given.reason)


@router.delete("/identity-destination", status_code=204)
def withdraw_destination(context: Officer, expected: Expected = None) -> None:
    with context.runtime.database.write() as connection:
        _require_destination(connection, context, expected)
        withdraw_identities(connection)
        context.audit(connection, "identities.withdrawn")


def _allowed_destination(connection: sa.Connection, context: RequestContext) -> str | None:
    allowance = read_allowance(connection)
    return allowance.destination if allowance and allowance.holds(context.runtime.site) else None


def _require_destination(connection: sa.Connection, context: RequestContext, expected: str | None) -> None:
    allowed = _allowed_destination(connection, context)
    require_expected(expected, allowed, f"identities now go to {allowed or 'no feed'}")


def _may_read(context: RequestContext, author: str) -> bool:
    """A hold's reason may well name the person."""
    return author == context.caller.name or not context.caller.kept_from_names


def _release(context: RequestContext, person: str, which: sa.ColumnElement[bool]) -> None:
    theirs = context.ids_of(context.person(person)[0])
    releasing = sa.delete(holds).where(holds_on(theirs), which).returning(holds.c.id)
    with context.runtime.database.write() as connection:
        numbers = sorted(connection.scalars(releasing))
        if not numbers:
            raise HTTPException(404, "they are under no such hold")
        if len(numbers) > 1:  # raising undoes the deletion
            listed = ", ".join(map(str, numbers))
            raise HTTPException(409, f"they are under the holds {listed}; release each at /holds/{{person}}/{{id}}")
        what = f"released legal hold {numbers[0]}"
        context.log_person(connection, theirs[0], None, "hold.released", what, hold=numbers[0])


def _lock_person(connection: sa.Connection, person: int) -> None:
    """So that placing a hold and erasing cannot run at the same time."""
    if connection.scalar(sa.select(people.c.fate).filter_by(id=person).with_for_update()) == "erased":
        raise HTTPException(404, "no such person")
