"""What shapes the queue besides the model: exceptions, watchlists and the site's rules."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from feditd.alerts.findings.rules import RuleHit, Rules
from feditd.alerts.findings.suppressions import add_exceptions, exceptions, rule_key
from feditd.alerts.incidents.assessment import reassess
from feditd.alerts.incidents.incidents import incidents, kind_of
from feditd.alerts.incidents.watchlists import DIRECTORY, factors, watched
from feditd.alerts.subjects import KINDS, account_kind
from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.flows.findings import check_exception
from feditd.service.web.api.fields import (
    Body,
    Expected,
    Limit,
    Name,
    Number,
    Offset,
    Reader,
    Reasoned,
    Writer,
    require_expected,
)
from feditd.service.web.auth import RequestContext, needs
from feditd.storage.database import upsert
from feditd.stream.identity.people import people
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.vocabulary.behaviours import NUMBER

router = APIRouter(tags=["exceptions, watchlists and rules"])

Keeper = Annotated[RequestContext, needs("watchlists:manage")]


class Excepting(Reasoned):
    person: Name
    signs: list[Name] = Field(
        min_length=1, max_length=60, description="Behaviours, `rule:NAME`, or `flows` for a pair of addresses."
    )
    days: int = Field(ge=1)


class Excepted(BaseModel):
    id: int
    person: str
    sign: str
    owner: str
    reason: str
    expires_at: datetime


class Watching(Body):
    watchlist: Name
    person: Name = Field(description="A pseudonym. A privacy officer who was never an analyst may give an account.")
    days: int = Field(ge=1, le=3650)


class Watched(BaseModel):
    watchlist: str
    person: str
    factor: float
    added_by: str
    expires_at: datetime | None  # none for the directory's leavers, since it follows from their leaving date


class SiteRule(RuleHit):
    when: str


@router.get("/exceptions")
def list_exceptions(
    context: Reader, person: str | None = None, limit: Limit = 1000, offset: Offset = 0
) -> list[Excepted]:
    """Those in force, the first to expire first."""
    c = exceptions.c
    query = sa.select(exceptions, incidents.c.kind).outerjoin(incidents, incidents.c.person == c.person)
    query = query.where(c.expires_at > context.now, c.person.not_in(context.caller.own))
    query = query.where(c.person == context.person(person)[0]) if person else query
    with context.runtime.database.read() as connection:
        rows = connection.execute(query.order_by(c.expires_at, c.id).limit(limit).offset(offset)).all()
    seals = context.runtime.people.seals({row.person for row in rows})
    return [
        Excepted(
            id=row.id,
            person=KINDS.get(row.kind, account_kind(row.person)).pseudonym(row.person),
            sign=row.sign,
            owner=row.owner,
            reason=seals[row.person].open(row.reason).decode(),
            expires_at=datetime.fromtimestamp(row.expires_at, UTC),
        )
        for row in rows
        if row.person in seals
    ]


@router.post("/exceptions", status_code=204)
def add_exception(context: Writer, given: Excepting) -> None:
    """Later findings that the suppressed behaviours explain are kept, but open no incident.

    `signs` names those behaviours. The caller owns the exception. One that is in force already is extended.
    """
    (person, seal), site = context.person(given.person), context.runtime.site
    if given.days > site.incidents.longest_exception_days:
        raise InputError(f"an exception lasts at most {site.incidents.longest_exception_days} days")
    check_exception(context.runtime.people, person, given.signs)
    row = {"person": person, "owner": context.caller.name, "reason": seal.seal(given.reason.encode())}
    row |= {"created_at": context.now, "expires_at": context.now + given.days * DAY_S}
    suppressed = sorted(set(given.signs))
    with context.runtime.database.write() as connection:
        total = kind_of(connection, person).total
        known = {total.name} if total else {*NUMBER, *(rule_key(rule.name) for rule in list_rules(context))}
        if unknown := set(suppressed) - known:
            raise InputError(f"{min(unknown)!r} is not {repr(total.name) if total else 'a behaviour or a rule'}")
        connection.execute(sa.select(people.c.id).filter_by(id=person).with_for_update())  # against a second save
        add_exceptions(connection, suppressed, row)
        what = f"made an exception for {', '.join(suppressed)}, for {given.days} days"
        context.log_person(
            connection, person, seal, "exception.added", what, given.reason, signs=suppressed, days=given.days
        )


@router.delete("/exceptions/{id}", status_code=204)
def end_exception(context: Writer, id: Number, expected: Expected = None) -> None:
    """`expected` is its owner, who changes when someone else extends it."""
    mine = (
        (exceptions.c.id == id)
        & (exceptions.c.expires_at > context.now)
        & exceptions.c.person.not_in(context.caller.own)
    )
    with context.runtime.database.write() as connection:
        ending = sa.update(exceptions).where(mine).values(expires_at=context.now)
        if (row := connection.execute(ending.returning(exceptions)).first()) is None:
            raise HTTPException(404, "no such exception is in force")
        require_expected(expected, row.owner, f"{row.owner} has extended it")  # raising undoes the ending
        context.log_person(connection, row.person, None, "exception.ended", f"ended the exception for {row.sign}")


@router.get("/watchlists")
def list_watched(context: Keeper, limit: Limit = 1000, offset: Offset = 0) -> list[Watched]:
    c, known = watched.c, factors(context.runtime.site)
    query = sa.select(watched).where(
        c.expires_at > context.now, c.watchlist.in_(known), c.person.not_in(context.caller.own)
    )
    with context.runtime.database.read() as connection:
        return [
            Watched(
                watchlist=row.watchlist,
                person=pseudonym(row.person),
                factor=known[row.watchlist],
                added_by=row.added_by,
                expires_at=None if row.added_by == DIRECTORY else datetime.fromtimestamp(row.expires_at, UTC),
            )
            for row in connection.execute(query.order_by(c.watchlist, c.person).limit(limit).offset(offset))
        ]


@router.post("/watchlists", status_code=204)
def watch(context: Keeper, given: Watching, expected: Expected = None) -> None:
    """It replaces any entry of theirs on that list. `expected` is who else added that one."""
    if given.watchlist not in factors(context.runtime.site):
        raise InputError(f"there is no watchlist {given.watchlist!r}")
    person, _ = context.named(given.person)
    row = {
        "watchlist": given.watchlist,
        "added_by": context.caller.name,
        "expires_at": context.now + given.days * DAY_S,
    }
    with context.runtime.database.write() as connection:
        other = _added_by(connection, context, person, given.watchlist)
        if other != context.caller.name:
            require_expected(expected, other, _on_list(other))
        upsert(connection, watched, [{"person": person, **row}])
        reassess(connection, context.runtime.site, [person], context.now)
        what = f"put them on the watchlist {given.watchlist}"
        context.log_person(
            connection, person, None, "watchlist.added", what, watchlist=given.watchlist, days=given.days
        )


@router.delete("/watchlists/{watchlist}/{person}", status_code=204)
def stop_watching(context: Keeper, watchlist: Name, person: str, expected: Expected = None) -> None:
    """`expected` is who added them."""
    number, _ = context.person(person)
    with context.runtime.database.write() as connection:
        if (added_by := _added_by(connection, context, number, watchlist)) is None:
            raise HTTPException(404, _on_list(None))
        require_expected(expected, added_by, _on_list(added_by))
        # The row stays, or the directory would put a leaver back.
        ending = sa.update(watched).filter_by(person=number, watchlist=watchlist)
        connection.execute(ending.values(expires_at=context.now, added_by=context.caller.name))
        reassess(connection, context.runtime.site, [number], context.now)
        what = f"took them off the watchlist {watchlist}"
        context.log_person(connection, number, None, "watchlist.removed", what, watchlist=watchlist)


def _added_by(connection: sa.Connection, context: RequestContext, person: int, watchlist: str) -> str | None:
    entry = sa.select(watched.c.added_by).filter_by(person=person, watchlist=watchlist).with_for_update()
    added_by: str | None = connection.scalar(entry.where(watched.c.expires_at > context.now))
    return added_by


def _on_list(added_by: str | None) -> str:
    return f"{added_by} has put them on that watchlist" if added_by else "they are not on that watchlist"


@router.get("/rules")
def list_rules(context: Reader) -> list[SiteRule]:
    """Rules are changed in the site file."""
    return [SiteRule(**dict(rule.hit), when=rule.when) for rule in Rules(context.runtime.site.rules).rules]
