"""The audit log. Each entry's digest covers the one before it, so a changed or deleted entry can be detected."""

import hashlib
from typing import Any

import msgspec
import sqlalchemy as sa

from feditd.storage.database import metadata

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("action", sa.String, nullable=False, index=True),
    sa.Column("subject", sa.String, nullable=False, index=True),
    sa.Column("detail", sa.String, nullable=False),  # JSON as text, which no database reorders
    sa.Column("digest", sa.String, nullable=False),
)

_LOCK = 0xFED17DA


def record(connection: sa.Connection, now: float, actor: str, action: str, subject: str = "", **detail: Any) -> None:
    """Append an entry in the transaction of the audited action. No argument may name a monitored person."""
    _lock(connection)
    number, before = last_entry(connection)
    entry = (number + 1, float(now), actor, action, subject, _to_json(detail))
    connection.execute(sa.insert(audit).values((*entry, _digest(before, entry))))


def recorded_since(
    connection: sa.Connection, since: float, actor: str, action: str, subject: str, **detail: Any
) -> bool:
    same = sa.select(audit).filter_by(actor=actor, action=action, subject=subject, detail=_to_json(detail))
    return bool(connection.scalar(sa.select(same.where(audit.c.at > since).exists())))


def last_entry(connection: sa.Connection) -> tuple[int, str]:
    """Return the last entry's number and digest."""
    last = connection.execute(sa.select(audit.c.id, audit.c.digest).order_by(audit.c.id.desc()).limit(1)).first()
    return (last.id, last.digest) if last else (0, "")


def first_break(connection: sa.Connection) -> int | None:
    """Return the number of the first entry that does not follow from those before it."""
    before = ""
    for *entry, digest in connection.execute(sa.select(audit).order_by("id").execution_options(yield_per=1000)):
        if digest != _digest(before, tuple(entry)):
            return int(entry[0])
        before = digest
    return None


def forbid(connection: sa.Connection, table: sa.Table, *statements: str) -> None:
    """Have the database itself refuse each of `statements`, such as UPDATE, on a table."""
    _lock(connection)
    for statement in statements:
        name, when = f"{table.name}_no_{statement.lower()}", f"BEFORE {statement} ON {table.name}"
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql(
                f"CREATE TRIGGER IF NOT EXISTS {name} {when} BEGIN SELECT RAISE(ABORT, 'append-only'); END"
            )
        elif not connection.scalar(sa.text("SELECT 1 FROM pg_trigger WHERE tgname = :name"), {"name": name}):
            connection.exec_driver_sql(
                "CREATE OR REPLACE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql"
                " AS $$ BEGIN RAISE EXCEPTION 'append-only'; END $$"
            )
            connection.exec_driver_sql(f"CREATE TRIGGER {name} {when} EXECUTE FUNCTION append_only()")


def _lock(connection: sa.Connection) -> None:
    """Serialise appends until the transaction ends. SQLite has only one writer at a time anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))


def _to_json(detail: dict[str, Any]) -> str:
    return msgspec.json.encode(detail).decode()


def _digest(before: str, entry: tuple[object, ...]) -> str:
    return hashlib.sha256(before.encode() + msgspec.json.encode(entry)).hexdigest()
