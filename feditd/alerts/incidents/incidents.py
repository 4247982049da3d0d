"""Incidents: one for each subject, with everything that was done about it."""

from collections.abc import Sequence

import sqlalchemy as sa

from feditd.alerts.subjects import KINDS, SubjectKind, account_kind
from feditd.storage.database import Serial, in_chunks, metadata

SYSTEM = "feditd"  # the actor of whatever no person did

incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("person", sa.BigInteger, nullable=False, unique=True),
    sa.Column("status", sa.String, nullable=False),  # "open" or "closed"
    sa.Column("resolution", sa.String),
    sa.Column("assignee", sa.String),
    sa.Column("severity", sa.String, nullable=False, default="low"),
    sa.Column("rank", sa.Double, nullable=False, default=0),  # see risk.py
    sa.Column("title", sa.String, nullable=False, default=""),
    sa.Column("words", sa.String, nullable=False, default=""),  # what a search looks through
    sa.Column("watchlists", sa.JSON, nullable=False, default=dict),  # each with its factor
    sa.Column("findings", sa.Integer, nullable=False, default=0),  # those that count towards its risk
    sa.Column("last_day", sa.Integer, nullable=False, default=0),
    sa.Column("opened_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
    sa.Column("closed_at", sa.Double, index=True),
    sa.Column("reviewed_at", sa.Double),  # when it was last closed
    sa.Column("reopened_at", sa.Double),
    sa.Column("referred_at", sa.Double),
    sa.Column("evidence_at", sa.Double, nullable=False, server_default="0"),  # a verdict must have seen it since then
    sa.Index(None, "status", "rank"),
    sa.Index(None, "status", "severity", "rank"),
    sa.Index(None, "status", "assignee", "rank"),
)
history = sa.Table(
    "history",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("incident", sa.BigInteger, nullable=False, index=True),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("what", sa.String, nullable=False),
    sa.Column("text", sa.LargeBinary),  # whatever someone typed, sealed with the person's key
)
# Each time that an incident was closed. Reopening it changes nothing here.
closings = sa.Table(
    "closings",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("incident", sa.BigInteger, nullable=False),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("resolution", sa.String, nullable=False),
    sa.Column("severity", sa.String, nullable=False),
    sa.Column("opened_at", sa.Double, nullable=False),  # or last reopened
    sa.Column("closed_at", sa.Double, nullable=False, index=True),
)
# The module with the whole table imports this one.
_findings = sa.table("findings", *map(sa.column, ("person", "incident", "seen", "known", "reviewed")))


def kind_of(connection: sa.Connection, subject: int) -> SubjectKind:
    """Only its incident records a subject's kind, so one that has no incident counts as a person."""
    return KINDS[connection.scalar(sa.select(incidents.c.kind).filter_by(person=subject)) or account_kind(subject).name]


def add_history(
    connection: sa.Connection, incident: int, now: float, actor: str, what: str, text: bytes | None = None
) -> None:
    connection.execute(sa.insert(history).values(incident=incident, at=now, actor=actor, what=what, text=text))


def close(connection: sa.Connection, incident: int, resolution: str, now: float) -> None:
    """The verdict covers the findings as they stand, and later evidence is compared with that."""
    closed = {"status": "closed", "resolution": resolution, "closed_at": now, "reviewed_at": now}
    connection.execute(sa.update(incidents).filter_by(id=incident).values(closed))
    c = incidents.c
    opened_at = sa.func.coalesce(c.reopened_at, c.opened_at)
    record = sa.select(c.id, c.person, c.resolution, c.severity, opened_at, c.closed_at).filter_by(id=incident)
    connection.execute(sa.insert(closings).from_select(closings.c.keys()[1:], record))
    theirs = _findings.c.person == sa.select(incidents.c.person).filter_by(id=incident).scalar_subquery()
    reviewed = sa.update(_findings).where(theirs, _findings.c.incident == incident)
    connection.execute(reviewed.values(known=sa.null(), reviewed=_findings.c.seen))


def reopen(connection: sa.Connection, people: Sequence[int], now: float) -> None:
    again = {"status": "open", "resolution": None, "closed_at": None, "reopened_at": now, "evidence_at": now}
    for some in in_chunks(people):
        connection.execute(sa.update(incidents).where(incidents.c.person.in_(some)).values(again))


def note_evidence(connection: sa.Connection, people: Sequence[int], now: float) -> None:
    """From now on, refuse a verdict on these people's incidents that was reached on what they held before."""
    for some in in_chunks(people):
        connection.execute(sa.update(incidents).where(incidents.c.person.in_(some)).values(evidence_at=now))
