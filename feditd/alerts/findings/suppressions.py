"""Exceptions: each suppresses one behaviour of one subject for a while.

A suppressed behaviour is a behaviour's name, a rule's `rule_key`, or the name of the subject's `Total`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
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
_TIMES_REPEATED = 1.5  # in events and in size, a repeat may exceed the day that it repeats by so much


def exceptions_of(connection: sa.Connection, people: Sequence[int]) -> dict[int, list[sa.Row[Any]]]:
    found: dict[int, list[sa.Row[Any]]] = {}
    for some in in_chunks(people):
        for row in connection.execute(sa.select(exceptions).where(exceptions.c.person.in_(some))):
            found.setdefault(row.person, []).append(row)
    return found


def findings_before(connection: sa.Connection, people: Sequence[int]) -> dict[int, list[dict[str, Any]]]:
    """Return the findings that an analyst may have had before them when they made the subjects' exceptions."""
    made = sa.select(sa.func.max(exceptions.c.created_at)).filter_by(person=findings.c.person).scalar_subquery()
    query = sa.select(findings).where(findings.c.status == "raised", findings.c.raised_at <= made)
    found: dict[int, list[dict[str, Any]]] = {}
    for some in in_chunks(people):
        for row in connection.execute(query.where(findings.c.person.in_(some))).mappings():
            found.setdefault(row["person"], []).append(dict(row))
    return found


def repeated(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> set[str]:
    """Return what a finding's day had besides its reasons, and a later day has little more of, or less."""

    def measures(finding: Mapping[str, Any], name: str) -> dict[str, int]:
        return {"count": finding["seen"].get(name, 0), **finding["details"].get(name, {})}

    return {
        name
        for name in earlier["seen"].keys() - {reason["behaviour"] for reason in earlier["reasons"]}
        if all(
            measures(later, name).get(measure, 0) <= _TIMES_REPEATED * value
            for measure, value in measures(earlier, name).items()
        )
    }


def add_exceptions(connection: sa.Connection, signs: Collection[str], row: Mapping[str, Any]) -> None:
    """Make an exception for each of `signs`. One that is in force already is extended, and never shortened."""
    in_force = (exceptions.c.person == row["person"]) & (exceptions.c.expires_at > row["created_at"])
    known = set(connection.scalars(sa.select(exceptions.c.sign).where(in_force)))
    shorter = exceptions.c.sign.in_(signs) & (exceptions.c.expires_at < row["expires_at"])
    extended = {name: row[name] for name in ("owner", "reason", "expires_at")}
    connection.execute(sa.update(exceptions).where(in_force, shorter).values(extended))
    if new := [{"sign": sign} for sign in signs if sign not in known]:
        connection.execute(sa.insert(exceptions).values(dict(row)), new)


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
