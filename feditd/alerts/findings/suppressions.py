"""Exceptions: each suppresses one behaviour of one subject for a while.

A suppressed behaviour is a behaviour's name, a rule's `rule_key`, or the name of the subject's `Total`.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from feditd.alerts.subjects import SubjectKind
from feditd.storage.database import Serial, in_chunks, metadata

exceptions = sa.Table(
    "exceptions",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("sign", sa.String, nullable=False),  # the suppressed behaviour
    sa.Column("owner", sa.String, nullable=False),
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

_MINOR_WEIGHT = 0.2


def exceptions_of(connection: sa.Connection, people: Sequence[int]) -> dict[int, list[sa.Row[Any]]]:
    found: dict[int, list[sa.Row[Any]]] = {}
    for some in in_chunks(people):
        for row in connection.execute(sa.select(exceptions).where(exceptions.c.person.in_(some))):
            found.setdefault(row.person, []).append(row)
    return found


def suppressed_at(theirs: Sequence[sa.Row[Any]], time: float) -> set[str]:
    """Return the behaviours that a subject's exceptions suppress at that time."""
    return {exception.sign for exception in theirs if exception.created_at <= time < exception.expires_at}


def rule_key(name: str) -> str:
    return f"rule:{name}"


def suppresses_all(kind: SubjectKind, suppressed: Collection[str]) -> bool:
    return kind.total is not None and kind.total.name in suppressed


def explained(kind: SubjectKind, reasons: Sequence[dict[str, Any]], suppressed: set[str]) -> bool:
    """Whether suppressed behaviours account for a flag: what the other reasons add must be minor."""
    others = [reason["weight"] for reason in reasons if reason["behaviour"] not in suppressed]
    return suppresses_all(kind, suppressed) or (len(others) < len(reasons) and sum(others) < _MINOR_WEIGHT)
