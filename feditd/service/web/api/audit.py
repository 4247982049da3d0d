"""Reading and verifying the audit log."""

from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel

from feditd.alerts.subjects import is_subject, parse_subject, prefixes
from feditd.service.web.api.fields import Limit, Name, Offset
from feditd.service.web.auth import RequestContext, needs
from feditd.storage.audit import audit, first_break
from feditd.stream.identity.people import people
from feditd.stream.identity.pseudonyms import parse_pseudonym, pseudonym, pseudonym_start

router = APIRouter(prefix="/audit", tags=["privacy"])

Auditor = Annotated[RequestContext, needs("audit:read")]

_ABOUT_PEOPLE = sa.func.substr(audit.c.subject, 1, 2).in_([pseudonym_start(prefix) for prefix in prefixes()])
_OFFICERS_ONLY = "only a privacy officer sees entries about people and incidents"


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


@router.get("")
def list_audit(
    context: Auditor, response: Response, q: Name = "", person: Name = "", limit: Limit = 100, offset: Offset = 0
) -> list[AuditEntry]:
    """The newest first. `q` is an actor, a subject or the start of an action, and `person` an account or a pseudonym.

    The header `Feditd-Withheld` says which entries the caller never gets. Asking for only such entries gives 403.
    """
    response.headers["Feditd-Withheld"] = withheld(context)
    return read_audit(context, q, person, limit, offset)


@router.get("/verification")
def verify_audit(context: Auditor) -> Verification:
    with context.runtime.database.read() as connection:
        broken = first_break(connection)
    return Verification(intact=broken is None, first_break=broken)


def sees_people(context: RequestContext) -> bool:
    """This goes by role, so that a token needs no scope that could also erase people."""
    return "privacy_officer" in context.caller.roles


def withheld(context: RequestContext) -> str:
    """The same whether or not there are such entries, since that would tell of the caller's own case."""
    return "nobody sees entries about their own case" if sees_people(context) else _OFFICERS_ONLY


def read_audit(context: RequestContext, q: str, person: str, limit: int, offset: int) -> list[AuditEntry]:
    c, restricted = audit.c, not sees_people(context)
    if restricted and (person or is_subject(q)):
        raise HTTPException(403, _OFFICERS_ONLY)
    query = sa.select(audit).where(
        ~_ABOUT_PEOPLE if restricted else c.subject.not_in(map(pseudonym, context.caller.own))
    )
    of_action = c.action.startswith(q, autoescape=True)
    if q:
        query = query.where((c.actor == q) | (c.subject == q) | of_action)
    if person:
        query = query.where(c.subject.in_(_subjects(context, person)))
    with context.runtime.database.read() as connection:
        rows = connection.execute(query.order_by(c.id.desc()).limit(limit).offset(offset)).all()
        nothing_shown = restricted and q and not rows and not offset
        if nothing_shown and connection.scalar(sa.select(sa.exists().where(of_action, _ABOUT_PEOPLE))):
            raise HTTPException(403, _OFFICERS_ONLY)
    return [
        AuditEntry.model_validate(
            {**row._mapping, "at": datetime.fromtimestamp(row.at, UTC), "detail": msgspec.json.decode(row.detail)}
        )
        for row in rows
    ]


def _subjects(context: RequestContext, text: str) -> list[str]:
    """Return each pseudonym that someone has had, even if they are erased. A look-up by account is audited."""
    by_account = not is_subject(text)
    if by_account:
        context.caller.require_names()
    person = context.runtime.identities.person(text) if by_account else parse_subject(text)
    theirs = set(context.ids_of(person))
    c, spelled = audit.c, pseudonym(person)
    erasure = sa.select(c.subject, c.detail).filter_by(action="person.erased")
    with context.runtime.database.read() as connection:
        for subject, detail in connection.execute(erasure.where((c.subject == spelled) | c.detail.contains(spelled))):
            ids = set(map(parse_pseudonym, [subject, *msgspec.json.decode(detail).get("same_as", ())]))
            theirs |= ids if person in ids else set()  # the reference, which is typed, may mention anyone
        known = connection.scalar(sa.select(sa.exists().where(people.c.id.in_(theirs))))
    if by_account:
        if not known or person in context.caller.own:
            raise HTTPException(404, "no event has named that account")
        context.audit_look("person.looked_up", person, searched="audit log")
    return [pseudonym(one, prefix) for one in theirs for prefix in prefixes()]
