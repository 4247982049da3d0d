"""Requests to disclose a name: to reveal a person to one analyst, or to send a response that carries their account."""

from typing import Literal

import sqlalchemy as sa

from feditd.alerts.incidents.incidents import add_history, incidents
from feditd.alerts.subjects import KINDS
from feditd.config import Site
from feditd.storage import audit
from feditd.storage.database import Serial, metadata

Ending = Literal["withdrawn", "revoked", "cancelled"]  # by its requester, by a privacy officer, by feditd
CLOSED_AS_BENIGN = "the incident was closed as benign"

requests = sa.Table(
    "requests",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("incident", sa.BigInteger, nullable=False),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("response", sa.String),  # null for a reveal
    sa.Column("requester", sa.String, nullable=False),
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed with the person's key
    sa.Column("requested_at", sa.Double, nullable=False),
    sa.Column("state", sa.String, nullable=False, index=True),  # pending, refused, approved, delivered, failed; Ending
    sa.Column("decided_by", sa.String),
    sa.Column("expires_at", sa.Double, nullable=False),  # of the wait for a decision, and then of the approval
    sa.Column("attempt_at", sa.Double, nullable=False, default=0),  # when a response is next tried
    sa.Column("fault", sa.String),
    sa.Column("ended_by", sa.String),
    sqlite_autoincrement=True,
)


def live_at(now: float) -> sa.ColumnElement[bool]:
    """Select the requests that wait for a decision or for delivery, and the reveals in force."""
    return requests.c.state.in_(["pending", "approved"]) & (requests.c.expires_at > now)


def purpose(site: Site, response: str | None) -> str:
    if response is None:
        return "for a reveal"
    return f"for the response “{response_title(site, response)}”"


def response_title(site: Site, response: str) -> str:
    return site.responses[response].title if response in site.responses else response


def end_requests(
    connection: sa.Connection,
    site: Site,
    which: sa.ColumnElement[bool],
    ending: Ending,
    actor: str,
    now: float,
    fault: str | None = None,
) -> int:
    """End those of `which` that are live, with an entry in the history and the audit log. Return how many."""
    update = sa.update(requests).where(which, live_at(now)).values(state=ending, ended_by=actor, fault=fault)
    ended = connection.execute(update.returning(requests)).all()
    for row in ended:
        verb = "withdrew" if ending == "withdrawn" else ending
        what = f"{verb} {row.requester}'s request {purpose(site, row.response)}" + (f": {fault}" if fault else "")
        add_history(connection, row.incident, now, actor, what)
        kind = connection.execute(sa.select(incidents.c.kind).filter_by(id=row.incident)).scalar_one()
        action = f"{'response' if row.response else 'reveal'}.{ending}"
        detail = {"request": row.id, "requester": row.requester, "response": row.response, "cause": fault}
        audit.record(connection, now, actor, action, KINDS[kind].pseudonym(row.person), incident=row.incident, **detail)
    return len(ended)


def is_revealed(connection: sa.Connection, person: int, to: str, now: float) -> bool:
    granted = sa.select(requests.c.id).filter_by(person=person, requester=to, response=None, state="approved")
    return connection.scalar(granted.where(requests.c.expires_at > now).limit(1)) is not None


def ever_revealed(connection: sa.Connection, to: str) -> set[int]:
    """Return the people for whom a second person has approved a reveal to someone, even if it has ended."""
    theirs = sa.select(requests.c.person).filter_by(requester=to, response=None)
    return set(connection.scalars(theirs.where(requests.c.decided_by.is_not(None), requests.c.state != "refused")))
