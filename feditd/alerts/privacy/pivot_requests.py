"""Typed pivots: each is recorded with its reason, and one that points to a person waits for a privacy officer."""

import sqlalchemy as sa

from feditd.alerts.incidents.incidents import SYSTEM
from feditd.storage import audit
from feditd.storage.database import Serial, metadata

pivot_requests = sa.Table(
    "pivot_requests",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("requester", sa.String, nullable=False),
    sa.Column("field", sa.String, nullable=False),
    sa.Column("handle", sa.String, nullable=False),  # of the value
    sa.Column("person", sa.BigInteger, index=True),  # whom it points to
    sa.Column("typed", sa.LargeBinary, nullable=False),  # the value and the reason, sealed with their key or the site's
    sa.Column("requested_at", sa.Double, nullable=False),
    sa.Column("state", sa.String, nullable=False),  # allowed, pending, approved, refused, revoked or cancelled
    sa.Column("decided_by", sa.String),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
    sqlite_autoincrement=True,
)


def live_pivots(now: float) -> sa.ColumnElement[bool]:
    """Select those that wait for a decision, and the approvals in force."""
    return pivot_requests.c.state.in_(["pending", "approved"]) & (pivot_requests.c.expires_at > now)


def cancel_pivot(connection: sa.Connection, id: int, now: float, cause: str) -> None:
    if connection.execute(
        sa.update(pivot_requests).filter_by(id=id).where(live_pivots(now)).values(state="cancelled")
    ).rowcount:
        audit.record(connection, now, SYSTEM, "pivot.cancelled", request=id, cause=cause)
