"""Exceptions: a behaviour or a rule that is expected for a while, of one person."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from feditd.storage.database import Serial, metadata

exceptions = sa.Table(
    "exceptions",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("sign", sa.String, nullable=False),  # a behaviour, "rule:" and a rule's name, or `FLOWS`
    sa.Column("owner", sa.String, nullable=False),
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

FLOWS = "flows"  # whatever passes between a pair of addresses
_MINOR_WEIGHT = 0.2


def excepted_signs(connection: sa.Connection, person: int, raised_at: float) -> set[str]:
    """Return what was expected of a person when a finding was first raised, so a rescore never changes that."""
    theirs = exceptions.c.person == person
    in_force = (exceptions.c.created_at <= raised_at) & (exceptions.c.expires_at > raised_at)
    return set(connection.scalars(sa.select(exceptions.c.sign).where(theirs, in_force)))


def explained(reasons: Sequence[dict[str, Any]], signs: set[str]) -> bool:
    """Whether expected behaviours account for a flag: what the other reasons add must be minor."""
    others = [reason["weight"] for reason in reasons if reason["behaviour"] not in signs]
    return FLOWS in signs or (len(others) < len(reasons) and sum(others) < _MINOR_WEIGHT)
