"""Lines that could not be read: kept sealed, with their reason, for a short while."""

import re
from collections.abc import Iterator

import msgspec
import polars as pl
import sqlalchemy as sa

from feditd.service.runtime import Runtime
from feditd.storage.database import Serial, metadata

rejects = sa.Table(
    "rejects",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("cause", sa.String, nullable=False),  # the reason without anything quoted from the line
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("lines", sa.LargeBinary, nullable=False),
)
_LETTER_CHARS = 150_000  # so that a dead letter fits a Kafka record; the database has the whole line


def keep_rejected(runtime: Runtime, origin: str, rejected: pl.DataFrame) -> None:
    """Store rejected lines durably. In a cluster, each also goes to the dead-letter topic."""
    if rejected.is_empty():
        return
    seal, now = runtime.keys.seal("rejects"), runtime.clock()
    rejected = rejected.with_columns(cause=pl.Series([_cause(reason) for reason in rejected["reason"]]))
    rows = [
        {"cause": cause, "count": part.height, "lines": seal.seal(msgspec.json.encode(part.to_dicts()))}
        for (cause,), part in rejected.partition_by("cause", as_dict=True, include_key=False).items()
    ]
    with runtime.database.write() as connection:
        forget_rejected(connection, runtime)
        connection.execute(sa.insert(rejects).values(at=now, origin=origin), rows)
    if runtime.broker:
        letters = (
            {"origin": origin, "line": line, "reason": cause, "sealed": seal.seal(text[:_LETTER_CHARS].encode())}
            for line, text, _, cause in rejected.iter_rows()
        )
        runtime.broker.send(runtime.broker.rejected, [(None, None, msgspec.json.encode(letter)) for letter in letters])


def forget_rejected(connection: sa.Connection, runtime: Runtime) -> None:
    oldest = runtime.clock() - runtime.site.kafka.retention_hours * 3600
    connection.execute(sa.delete(rejects).where(rejects.c.at < oldest))


def read_rejected(runtime: Runtime) -> Iterator[dict[str, object]]:
    """Yield the kept lines unsealed, oldest first, each with its `origin`, `line`, `text` and `reason`."""
    seal = runtime.keys.seal("rejects")
    with runtime.database.read() as connection:
        for row in connection.execute(sa.select(rejects).order_by("id").execution_options(yield_per=16)):
            yield from ({"origin": row.origin, **line} for line in msgspec.json.decode(seal.open(row.lines)))


def _cause(reason: str) -> str:
    return re.sub(r"^([^';]+ )?'.*'|(?<=\(byte )\d+", lambda found: f"{found[1] or ''}…", reason)
