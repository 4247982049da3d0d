"""The stored uses of addresses and devices, by which scorers of different shards learn of each other's sign-ins.

A scorer writes its people's uses and notes which values changed. One process at a time then adds those up.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.scores import scores
from feditd.alerts.rules.sharing import LOOKBACK_DAYS, MOST_PEOPLE, TOTALS, USES, VALUE_KEY
from feditd.storage.database import Serial, in_chunks, insert_columns, metadata, read_frame
from feditd.stream.days.days import KEY

uses = sa.Table(
    "uses",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("value", sa.BigInteger, primary_key=True),  # a keyed hash
    sa.Column("failures", sa.BigInteger, nullable=False),
    sa.Column("sharing", sa.Integer),  # what the day's rules were told of the value; null once that is out of date
    sa.Index(None, "value", "day"),
    sa.Index(None, "day"),
)
use_totals = sa.Table(
    "use_totals",
    metadata,
    sa.Column("value", sa.BigInteger, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True, index=True),
    sa.Column("accounts_failed", sa.BigInteger, nullable=False),
    sa.Column("accounts_passed", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.BigInteger, nullable=False),
    sa.Column("raised", sa.Boolean, nullable=False),
)
changed_uses = sa.Table(
    "changed_uses",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("value", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),
    sa.Column("live", sa.Boolean, nullable=False),  # false for a backfill or a rebuild, which notifies nobody
    # No new event caused it, so what it changes on other people's live days is not announced either.
    sa.Column("rebuilt", sa.Boolean, nullable=False, server_default=sa.false()),
)

_STORED = pl.Schema(USES | {"sharing": pl.Int64()})
_STEP = MOST_PEOPLE + 1
# The columns that `with_sharing` adds, as one number.
PACKED_SHARING = (pl.col("raised").cast(pl.Int64) * _STEP + pl.col("colleagues")) * _STEP + pl.col("people")
# One more sign-in from an office changes nothing that rules are told, and counting the whole office again is slow.
_CHANGES_NOTHING = (pl.col("sharing") == MOST_PEOPLE * _STEP + MOST_PEOPLE) & (pl.col("failures") == 0)
CAUSES = pl.any("live"), pl.all("rebuilt")  # of several changes together


def read_totals(connection: sa.Connection, asked: pl.DataFrame, later_days: int = 0) -> pl.DataFrame:
    """Return at least the totals that `with_sharing` needs for each `value` and `day`, and for some days after."""
    days = asked["day"].to_list() or [0]
    query = sa.select(use_totals).where(use_totals.c.day.between(min(days) - LOOKBACK_DAYS, max(days) + later_days))
    parts = (query.where(use_totals.c.value.in_(some)) for some in in_chunks(asked["value"].unique().to_list()))
    return read_all(connection, parts, TOTALS)


def read_all(
    connection: sa.Connection, queries: Iterable[sa.Select[*tuple[Any, ...]]], schema: pl.Schema
) -> pl.DataFrame:
    return pl.concat([schema.to_frame(), *(read_frame(connection, query, schema) for query in queries)])


def spans_of(days: pl.DataFrame) -> list[tuple[Sequence[int], int, int]]:
    """Return each `person` once, with their first and last `day`, in groups that one query can read."""
    spans = days.group_by("person").agg(first=pl.min("day"), last=pl.max("day")).group_by("first", "last").agg("person")
    return [(some, first, last) for first, last, people in spans.iter_rows() for some in in_chunks(people)]


def replace_uses(connection: sa.Connection, days: pl.DataFrame, new: pl.DataFrame) -> None:
    """Make `new`, as `with_sharing` gives them, the uses of `days`: `person`, `day`, `live` and `rebuilt`."""
    spans = (
        sa.select(uses).where(uses.c.person.in_(some), uses.c.day.between(first, last))
        for some, first, last in spans_of(days)
    )
    old = read_all(connection, spans, _STORED).join(days, on=[*KEY], how="semi")
    new = new.select(*USES, sharing=PACKED_SHARING)
    gone, added = (one.join(other, on=[*_STORED], how="anti") for one, other in ((old, new), (new, old)))
    if gone.height:
        named = (uses.c[name] == sa.bindparam(f"its_{name}") for name in (*KEY, "value"))
        connection.execute(sa.delete(uses).where(*named), gone.select(pl.all().name.prefix("its_")).to_dicts())
    insert_columns(connection, uses, _STORED.names(), added.rows())
    changed = pl.concat([gone, added.filter(~_CHANGES_NOTHING)]).join(days, on=[*KEY])
    changed = changed.group_by(*VALUE_KEY).agg(CAUSES)
    insert_columns(connection, changed_uses, changed.columns, changed.rows())


def forget_uses(connection: sa.Connection, *which: sa.ColumnElement[bool]) -> None:
    """Delete some uses, and have their values added up again. Nobody is notified of what that changes."""
    theirs = sa.select(uses.c.value, uses.c.day, sa.false(), sa.true()).where(*which).distinct()
    connection.execute(sa.insert(changed_uses).from_select(["value", "day", "live", "rebuilt"], theirs))
    connection.execute(sa.delete(uses).where(*which))


def expire_uses(connection: sa.Connection, day: int) -> None:
    """On a date that retention has taken scores from, delete the uses that have none, and totals without any use."""
    scored = sa.select(scores.c.person).filter_by(day=day)
    connection.execute(sa.delete(uses).filter_by(day=day).where(uses.c.person.not_in(scored)))
    used = sa.select(uses.c.value).filter_by(day=day)
    connection.execute(sa.delete(use_totals).filter_by(day=day).where(use_totals.c.value.not_in(used)))
