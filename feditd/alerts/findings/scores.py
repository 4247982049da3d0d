"""The latest score of every day, and the days that must be scored again although no event changed them."""

from collections.abc import Sequence

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.snapshots import Snapshots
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
    sa.Column("measures", sa.LargeBinary),  # see measures.py; release 0.1.0 kept none
    sa.Column("snapshot", sa.String, nullable=False),  # a digest of the site's snapshot that the score used
    sa.Column("bin", sa.SmallInteger),  # in which calibration counts it, if it does
    sa.Index(None, "day", "snapshot"),
)
# Dates whose scores have changed since they were counted. Rows are only added, so that no scorer waits for another.
changed_dates = sa.Table(
    "changed_dates", metadata, sa.Column("id", Serial, primary_key=True), sa.Column("day", sa.Integer, nullable=False)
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
    if scored.height:
        connection.execute(sa.insert(changed_dates), scored[["day"]].unique().to_dicts())


def delete_scores(connection: sa.Connection, test: sa.ColumnElement[bool]) -> None:
    """Delete scores that calibration must no longer count."""
    connection.execute(sa.insert(changed_dates).from_select(["day"], sa.select(scores.c.day).where(test).distinct()))
    connection.execute(sa.delete(scores).where(test))


def request_rescore(connection: sa.Connection, person: int, first: int, last: int, *, relabelled: bool = False) -> None:
    """Have a person's days from `first` to `last`, and the later ones that they affect, scored again."""
    connection.execute(sa.insert(rescores).values(person=person, first=first, last=last, relabelled=relabelled))


def rescore_outdated(connection: sa.Connection, changed: Sequence[int], snapshots: Snapshots, *, rebuilt: bool) -> None:
    """Request every day of the `changed` dates whose score used another snapshot than today's for its date."""
    c = scores.c
    for dates in in_chunks(changed):
        used = connection.execute(sa.select(c.day, c.snapshot, c.model).where(c.day.in_(dates)).distinct())
        outdated = [(day, snapshot, model) for day, snapshot, model in used if snapshot != snapshots.of(model)[day]]
        for some in in_chunks(outdated):
            tests = c.day.in_({day for day, _, _ in some}), sa.tuple_(c.day, c.snapshot, c.model).in_(some)
            _rescore_where(connection, *tests, rebuilt=rebuilt)


def rescore_scored_by(connection: sa.Connection, version: str) -> None:
    _rescore_where(connection, scores.c.model == version)


def _rescore_where(connection: sa.Connection, *tests: sa.ColumnElement[bool], rebuilt: bool = False) -> None:
    c = scores.c
    spans = sa.select(c.person, sa.func.min(c.day), sa.func.max(c.day), sa.literal(rebuilt)).where(*tests)
    connection.execute(
        sa.insert(rescores).from_select(["person", "first", "last", "rebuilt"], spans.group_by(c.person))
    )
