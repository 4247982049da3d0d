"""Lines that could not be read: all are counted, and some are kept sealed, with their reason, for a short while."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl
import sqlalchemy as sa

from feditd.service.runtime import Runtime
from feditd.storage.database import Serial, metadata
from feditd.stream.identity.account_words import account_words
from feditd.stream.parsing.rejections import KEPT_OF_A_CAUSE, causes

rejects = sa.Table(
    "rejects",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("at", sa.Double, nullable=False, index=True),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("cause", sa.String, nullable=False),  # the reason without anything quoted from the line
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("lines", sa.LargeBinary, nullable=False),  # empty where they are only counted
)
_HOUR_S = 3600
_LINE_CHARS = 32_768
_HOURLY_BYTES = 1 << 20
_HOURLY_BYTES_PER_CAUSE = 256 << 10  # for each origin, so that one frequent fault cannot use the whole budget
_SIZE = sa.func.length(rejects.c.lines)

Line = dict[str, Any]  # `line`, `text` and `reason`


def keep_rejected(runtime: Runtime, origin: str, rejected: pl.DataFrame) -> None:
    """Count rejected lines durably, and store those that fit the hourly budget and name no erased person.

    In a cluster, each stored line also goes to the dead-letter topic.
    """
    if rejected.is_empty():
        return
    seal, now = runtime.keys.seal("rejects"), runtime.clock()
    this_hour = rejects.c.at >= now - now % _HOUR_S
    letters = []
    rejected = rejected.with_columns(causes(rejected))
    for cause, count in rejected["cause"].value_counts().sort("cause").iter_rows():
        alike = this_hour & (rejects.c.origin == origin) & (rejects.c.cause == cause)
        first = rejected[(rejected["cause"] == cause).arg_true().head(KEPT_OF_A_CAUSE)]
        kept = _of_present_people(runtime, _fitting(runtime, first, this_hour, alike))
        with runtime.database.write() as connection:
            forget_rejected(connection, runtime)
            new = sa.insert(rejects).values(at=now, origin=origin, cause=cause)
            if kept:
                connection.execute(new.values(count=len(kept), lines=_sealed(runtime, kept)))
            if rest := count - len(kept):
                counter_row = sa.select(sa.func.max(rejects.c.id)).where(
                    alike, _SIZE == 0, rejects.c["count"] < 1 << 30
                )
                more = sa.update(rejects).filter_by(id=connection.scalar(counter_row))
                if not connection.execute(more.values(at=now, count=rejects.c["count"] + rest)).rowcount:
                    connection.execute(new.values(count=rest, lines=b""))
        letters += [
            {"origin": origin, "line": line["line"], "reason": cause, "sealed": seal.seal(line["text"].encode())}
            for line in kept
        ]
    if runtime.broker and letters:
        runtime.broker.send(runtime.broker.rejected, [(None, None, msgspec.json.encode(letter)) for letter in letters])


def _fitting(
    runtime: Runtime, rejected: pl.DataFrame, this_hour: sa.ColumnElement[bool], alike: sa.ColumnElement[bool]
) -> list[Line]:
    stored = sa.select(sa.func.sum(_SIZE), *(sa.func.sum(part).filter(alike) for part in (_SIZE, rejects.c["count"])))
    with runtime.database.read() as connection:
        sums = connection.execute(stored.where(this_hour, _SIZE > 0)).one()
    size, size_alike, lines_alike = (int(total or 0) for total in sums)
    room = min(_HOURLY_BYTES - size, _HOURLY_BYTES_PER_CAUSE - size_alike)
    lines = rejected.drop_nulls("text").head(max(KEPT_OF_A_CAUSE - lines_alike, 0))
    lines = lines.select("line", pl.col("text").str.head(_LINE_CHARS), "reason")
    return lines.filter(pl.struct(pl.all()).struct.json_encode().str.len_bytes().cum_sum() <= room).to_dicts()


def forget_rejected(connection: sa.Connection, runtime: Runtime) -> None:
    oldest = runtime.clock() - runtime.site.kafka.retention_hours * 3600
    connection.execute(sa.delete(rejects).where(rejects.c.at < oldest))


def forget_erased_rejects(runtime: Runtime) -> None:
    """Delete the kept lines that name an erased person. They are still counted."""
    for row, lines in _kept(runtime):
        if len(others := _of_present_people(runtime, lines)) < len(lines):
            with runtime.database.write() as connection:
                connection.execute(sa.update(rejects).filter_by(id=row.id).values(lines=_sealed(runtime, others)))


def read_rejected(runtime: Runtime) -> Iterator[Line]:
    """Yield the kept lines unsealed, oldest first, each with its `origin`, `line`, `text` and `reason`."""
    for row, lines in _kept(runtime):
        yield from ({"origin": row.origin, **line} for line in _of_present_people(runtime, lines))


def _kept(runtime: Runtime) -> Iterator[tuple[sa.Row[Any], list[Line]]]:
    """No connection is held between rows, so an abandoned generator leaves none for the garbage collector to close."""
    seal, last = runtime.keys.seal("rejects"), 0
    while True:
        with runtime.database.read() as connection:
            row = connection.execute(
                sa.select(rejects).where(rejects.c.id > last, _SIZE > 0).order_by("id").limit(1)
            ).first()
        if row is None:
            return
        yield row, msgspec.json.decode(seal.open(row.lines))
        last = row.id


def _sealed(runtime: Runtime, lines: Sequence[Line]) -> bytes:
    return runtime.keys.seal("rejects").seal(msgspec.json.encode(lines)) if lines else b""


def _of_present_people(runtime: Runtime, lines: list[Line]) -> list[Line]:
    """Drop each line in which any word is an erased person's account: a rejected line has no parsed user."""
    if not lines or None not in runtime.people.erased_or_merged().values():
        return lines
    erased = runtime.people.erased_accounts({word for line in lines for word in account_words(line["text"])})
    return [line for line in lines if account_words(line["text"]).isdisjoint(erased)] if erased else lines
