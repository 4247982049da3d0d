"""Requests that let a name out: to reveal a person to one analyst, or to send a response that carries their account."""

import sqlalchemy as sa

from feditd.storage.database import Serial, metadata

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
    sa.Column("state", sa.String, nullable=False, index=True),  # pending, refused, approved; then delivered or failed
    sa.Column("decided_by", sa.String),
    sa.Column("expires_at", sa.Double, nullable=False),  # of the wait for a decision, and then of the approval
    sa.Column("attempt_at", sa.Double, nullable=False, default=0),  # a response's next
    sa.Column("fault", sa.String),
    sqlite_autoincrement=True,
)


def is_revealed(connection: sa.Connection, person: int, to: str, now: float) -> bool:
    granted = sa.select(requests.c.id).filter_by(person=person, requester=to, response=None, state="approved")
    return connection.scalar(granted.where(requests.c.expires_at > now).limit(1)) is not None
