"""Exceptions: a behaviour or a rule that is expected for a while, of one person."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from feditd.storage.database import Serial, in_chunks, metadata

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


def exceptions_of(connection: sa.Connection, people: Sequence[int]) -> dict[int, list[sa.Row[Any]]]:
    found: dict[int, list[sa.Row[Any]]] = {}
    for some in in_chunks(people):
        for row in connection.execute(sa.select(exceptions).where(exceptions.c.person.in_(some))):
            found.setdefault(row.person, []).append(row)
    return found


def signs_at(theirs: Sequence[sa.Row[Any]], time: float) -> set[str]:
    """Return what was expected of a person at that time."""
    return {exception.sign for exception in theirs if exception.created_at <= time < exception.expires_at}


def rule_sign(name: str) -> str:
    return f"rule:{name}"


def explained(reasons: Sequence[dict[str, Any]], signs: set[str]) -> bool:
    """Whether expected behaviours account for a flag: what the other reasons add must be minor."""
    others = [reason["weight"] for reason in reasons if reason["behaviour"] not in signs]
    return FLOWS in signs or (len(others) < len(reasons) and sum(others) < _MINOR_WEIGHT)
