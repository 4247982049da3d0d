"""What shapes the queue besides the model: exceptions, watchlists and the site's rules."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from feditd.alerts.exceptions import FLOWS, exceptions
from feditd.alerts.flow_findings import MANY, split_pair
from feditd.alerts.incidents import incidents, spell
from feditd.alerts.merging import reassess
from feditd.alerts.rules import RuleHit, Rules
from feditd.alerts.watchlists import DIRECTORY, factors, watched
from feditd.errors import InputError
from feditd.service.access import Desk, needs
from feditd.service.api.fields import Body, Limit, Name, Number, Offset, Reader, Reasoned, Writer
from feditd.storage.database import upsert
from feditd.stream.behaviours import NUMBER
from feditd.stream.identity import pseudonym

router = APIRouter(tags=["exceptions, watchlists and rules"])

Keeper = Annotated[Desk, needs("watchlists:manage")]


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
def list_exceptions(desk: Reader, person: str | None = None, limit: Limit = 1000, offset: Offset = 0) -> list[Excepted]:
    """Those in force, the first to expire first."""
    c = exceptions.c
    query = sa.select(exceptions, incidents.c.kind).outerjoin(incidents, incidents.c.person == c.person)
    query = query.where(c.expires_at > desk.now, c.person.not_in(desk.caller.own))
    query = query.where(c.person == desk.person(person)[0]) if person else query
    with desk.runtime.database.read() as connection:
        rows = connection.execute(query.order_by(c.expires_at, c.id).limit(limit).offset(offset)).all()
    seals = desk.runtime.people.seals({row.person for row in rows})
    return [
        Excepted(
            id=row.id,
            person=spell(row.kind or "person", row.person),
            sign=row.sign,
            owner=row.owner,
            reason=seals[row.person].open(row.reason).decode(),
            expires_at=datetime.fromtimestamp(row.expires_at, UTC),
        )
        for row in rows
        if row.person in seals
    ]


@router.post("/exceptions", status_code=204)
def add_exception(desk: Writer, given: Excepting) -> None:
    """Later findings that these signs explain are kept, but open no incident. The caller owns the exception."""
    (person, seal), site = desk.person(given.person), desk.runtime.site
    if given.days > site.incidents.longest_exception_days:
        raise InputError(f"an exception lasts at most {site.incidents.longest_exception_days} days")
    if FLOWS in given.signs and split_pair(desk.runtime.people.name(person) or "")[0] == MANY:
        raise InputError("flows from many sources cannot be excepted, since that would cover anyone's")
    row = {"person": person, "owner": desk.caller.name, "reason": seal.seal(given.reason.encode())}
    row |= {"created_at": desk.now, "expires_at": desk.now + given.days * 86_400}
    signs = sorted(set(given.signs))
    with desk.runtime.database.write() as connection:
        is_flow = connection.scalar(sa.select(incidents.c.kind).filter_by(person=person)) == "flow"
        known = {FLOWS} if is_flow else {*NUMBER, *(f"rule:{rule.name}" for rule in list_rules(desk))}
        if unknown := set(signs) - known:
            raise InputError(f"{min(unknown)!r} is not {repr(FLOWS) if is_flow else 'a behaviour or a rule'}")
        connection.execute(sa.insert(exceptions).values(row), [{"sign": sign} for sign in signs])
        what = f"made an exception for {', '.join(signs)}, for {given.days} days"
        desk.log_person(connection, person, seal, "exception.added", what, given.reason, signs=signs, days=given.days)


@router.delete("/exceptions/{id}", status_code=204)
def end_exception(desk: Writer, id: Number) -> None:
    mine = (exceptions.c.id == id) & (exceptions.c.expires_at > desk.now) & exceptions.c.person.not_in(desk.caller.own)
    with desk.runtime.database.write() as connection:
        ending = sa.update(exceptions).where(mine).values(expires_at=desk.now)
        if (row := connection.execute(ending.returning(exceptions.c.person, exceptions.c.sign)).first()) is None:
            raise HTTPException(404, "no such exception is in force")
        desk.log_person(connection, row.person, None, "exception.ended", f"ended the exception for {row.sign}")


@router.get("/watchlists")
def list_watched(desk: Keeper, limit: Limit = 1000, offset: Offset = 0) -> list[Watched]:
    c, known = watched.c, factors(desk.runtime.site)
    query = sa.select(watched).where(c.expires_at > desk.now, c.watchlist.in_(known), c.person.not_in(desk.caller.own))
    with desk.runtime.database.read() as connection:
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
def watch(desk: Keeper, given: Watching) -> None:
    if given.watchlist not in factors(desk.runtime.site):
        raise InputError(f"there is no watchlist {given.watchlist!r}")
    person, _ = desk.named(given.person)
    row = {"watchlist": given.watchlist, "added_by": desk.caller.name, "expires_at": desk.now + given.days * 86_400}
    with desk.runtime.database.write() as connection:
        upsert(connection, watched, [{"person": person, **row}])
        reassess(connection, desk.runtime.site, [person], desk.now)
        what = f"put them on the watchlist {given.watchlist}"
        desk.log_person(connection, person, None, "watchlist.added", what, watchlist=given.watchlist, days=given.days)


@router.delete("/watchlists/{watchlist}/{person}", status_code=204)
def stop_watching(desk: Keeper, watchlist: Name, person: str) -> None:
    number, _ = desk.person(person)
    with desk.runtime.database.write() as connection:
        # The row stays, or the directory would put a leaver back.
        ending = sa.update(watched).filter_by(person=number, watchlist=watchlist).where(watched.c.expires_at > desk.now)
        if not connection.execute(ending.values(expires_at=desk.now, added_by=desk.caller.name)).rowcount:
            raise HTTPException(404, "they are not on that watchlist")
        reassess(connection, desk.runtime.site, [number], desk.now)
        what = f"took them off the watchlist {watchlist}"
        desk.log_person(connection, number, None, "watchlist.removed", what, watchlist=watchlist)


@router.get("/rules")
def list_rules(desk: Reader) -> list[SiteRule]:
    """Rules are changed in the site file."""
    return [SiteRule(**dict(rule.hit), when=rule.when) for rule in Rules(desk.runtime.site.rules).rules]
