"""The latest score of every day, and the days that must be scored again although no event changed them."""

from collections.abc import Mapping

import polars as pl
import sqlalchemy as sa

from feditd.storage.database import Serial, in_chunks, metadata, upsert_columns

scores = sa.Table(
    "scores",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("flagged", sa.Boolean, nullable=False),
    sa.Column("learning", sa.Boolean, nullable=False),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("snapshot", sa.String, nullable=False),  # a digest of the peers' snapshot that the score used
    sa.Column("measures", sa.LargeBinary),  # see measures.py; release 0.1.0 kept none
    sa.Index(None, "day", "snapshot"),
)
rescores = sa.Table(
    "rescores",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("first", sa.Integer, nullable=False),
    sa.Column("last", sa.Integer, nullable=False),
    sa.Column("rebuilt", sa.Boolean, nullable=False, default=False),  # caused by a rebuild, so it notifies nobody
    sa.Column("relabelled", sa.Boolean, nullable=False, server_default=sa.false()),  # by a label: it reopens nothing
)


def record_scores(connection: sa.Connection, scored: pl.DataFrame) -> None:
    upsert_columns(connection, scores, {column.name: column.to_list() for column in scored if column.name in scores.c})


def request_rescore(connection: sa.Connection, person: int, first: int, last: int, *, relabelled: bool = False) -> None:
    """Have a person's days from `first` to `last`, and the later ones that they affect, scored again."""
    connection.execute(sa.insert(rescores).values(person=person, first=first, last=last, relabelled=relabelled))


def rescore_outdated(connection: sa.Connection, snapshots: Mapping[int, str], *, rebuilt: bool) -> None:
    """Request every day among `snapshots` whose score used another snapshot than the one given for its date."""
    for dates in in_chunks(list(snapshots)):
        used = connection.execute(sa.select(scores.c.day, scores.c.snapshot).where(scores.c.day.in_(dates)).distinct())
        outdated = [(day, snapshot) for day, snapshot in used if snapshot != snapshots[day]]
        for some in in_chunks(outdated):
            days, digests = zip(*some, strict=True)
            _rescore_where(connection, scores.c.day.in_(days), scores.c.snapshot.in_(digests), rebuilt=rebuilt)


def rescore_scored_by(connection: sa.Connection, version: str) -> None:
    _rescore_where(connection, scores.c.model == version)


def _rescore_where(connection: sa.Connection, *tests: sa.ColumnElement[bool], rebuilt: bool = False) -> None:
    c = scores.c
    spans = sa.select(c.person, sa.func.min(c.day), sa.func.max(c.day), sa.literal(rebuilt)).where(*tests)
    connection.execute(
        sa.insert(rescores).from_select(["person", "first", "last", "rebuilt"], spans.group_by(c.person))
    )
