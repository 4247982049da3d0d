"""Every counted event: in the database as sealed chunks, and since the last checkpoint in hot state as segments."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import polars as pl
import sqlalchemy as sa

from feditd.storage.database import Database, Serial, in_chunks, insert_columns, insert_numbered, metadata
from feditd.storage.encryption import BrokenSealError, Seal
from feditd.stream.archive.chunks import MOST_EVENTS, Chunk, pack_chunks, unpack_chunks
from feditd.stream.archive.index import chunk_index
from feditd.stream.archive.segments import SegmentName, Segments
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.evidence import DayEvents
from feditd.stream.identity.people import People
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.archive import shards
from feditd.stream.state.shard import Shard

log = logging.getLogger(__name__)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),
    sa.Column("events", sa.Integer, nullable=False),
    sa.Column("behaviours", sa.Integer),
    sa.Column("stored_at", sa.Double, nullable=False),  # from which retention counts
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),  # sealed with the person's key
    sa.Index(None, "person", "day"),
    sa.Index(None, "day", "stored_at"),
    sqlite_autoincrement=True,
)
CHUNK_HEADS = sa.select(*(column for column in chunks.c if column.name != "data"))
EVENTS_AT_ONCE = 100_000  # in memory, when chunks are rewritten


class ChunksChangedError(Exception):
    """Chunks were deleted or rewritten while their replacement was being made. Its transaction must be undone."""


@dataclass(frozen=True)
class EventArchive:
    database: Database
    people: People
    segments: Segments
    shards: Sequence[Shard]
    hasher: ValueHasher

    def days(self, person: int, first: int, last: int) -> Iterator[pl.DataFrame]:
        """Yield a person's events on each date from `first` to `last` that has any, in time order."""
        return (day.load(day.index) for day in self.days_in_parts(person, first, last))

    def days_in_parts(self, person: int, first: int, last: int) -> Iterator[DayEvents]:
        """As `days`, but a date's chunks are unpacked only when needed, a few at a time.

        Hot state is read first. A segment leaves it only after its events are in the database, and the revision that
        is read along with the chunks says which segments those are. So no event is missed or seen twice.
        """
        if not (seals := self.people.seals([person])):
            return
        shard = self.shards[shard_of(person, len(self.shards))]
        hot = self.segments.read(shard, self.segments.names(shard, [person]))
        wanted = pl.col("person") == person, pl.col("day").is_between(first, last)
        theirs = sa.select(chunks.c.day).filter_by(person=person).where(chunks.c.day.between(first, last))
        with self.database.read() as connection:
            dates = set(connection.scalars(theirs.distinct()))
        revision = sa.select(shards.c.revision).filter_by(shard=shard.number).scalar_subquery().label("revision")
        query = sa.select(chunks, revision).filter_by(person=person).order_by(chunks.c.id)

        def unpack(rows: Sequence[sa.Row[Any]]) -> pl.DataFrame:
            return unpack_chunks(opened_chunks(rows, seals), ARCHIVED.names())

        @cache
        def recent(*names: SegmentName) -> pl.DataFrame:
            return self.segments.open((hot[name] for name in names), *wanted)

        for day in sorted(dates.union(recent(*hot)["day"].unique())):
            with self.database.read() as connection:
                rows = connection.execute(query.where(chunks.c.day == day)).all()
            covered = max((row.revision or 0 for row in rows), default=-1)
            newer = recent(*(name for name in hot if name.revision > covered)).filter(day=day)
            parts = [partial(unpack, some) for some in portions(rows, MOST_EVENTS)]
            count = newer.height + sum(row.events for row in rows)
            is_exact = all(row.format > 1 for row in rows)  # format 1 did not count its events
            if count:
                yield DayEvents(day, [*parts, newer.clone] if newer.height else parts, count if is_exact else None)

    def day(self, person: int, day: int) -> pl.DataFrame:
        return next(self.days(person, day, day), ARCHIVED.to_frame())

    def load(self, ids: Sequence[int]) -> pl.DataFrame:
        """Return the events of some chunks, with their `stored_at`. Raises `BrokenSealError` for a damaged one."""
        with self.database.read() as connection:
            query = sa.select(chunks).order_by("id").execution_options(binary=True)
            rows = [row for some in in_chunks(ids) for row in connection.execute(query.where(chunks.c.id.in_(some)))]
        seals = self.people.seals({row.person for row in rows})
        if len(opened := list(opened_chunks(rows, seals))) < sum(row.person in seals for row in rows):
            raise BrokenSealError("archived events are damaged")
        return unpack_chunks(opened)

    def sealed(self, events: pl.DataFrame) -> list[Chunk]:
        """Return events, given with their `stored_at`, as chunks to store. Those of erased people are left out."""
        seals = self.people.seals(events["person"].unique().to_list())
        packed = (chunk for chunk in pack_chunks(events, self.hasher) if chunk.person in seals)
        return [chunk._replace(data=seals[chunk.person].seal(chunk.data)) for chunk in packed]

    def move(self, connection: sa.Connection, person: int, day: int, merge_target: int) -> None:
        """Give one day's events of a merged person to the person they are now."""
        seals = self.people.seals([person, merge_target])
        # Compaction may put a new chunk in the place of those that the first statement waited for.
        while rows := connection.execute(sa.delete(chunks).filter_by(person=person, day=day).returning(chunks)).all():
            moved = (chunk._replace(person=merge_target) for chunk in opened_chunks(rows, seals))
            store_chunks(connection, [chunk._replace(data=seals[merge_target].seal(chunk.data)) for chunk in moved])


def store_chunks(connection: sa.Connection, new: Sequence[Chunk], instead_of: Sequence[int] = ()) -> None:
    """Raises `ChunksChangedError` unless all the chunks with the ids `instead_of` were still there."""
    for some in in_chunks(instead_of):
        if connection.execute(sa.delete(chunks).where(chunks.c.id.in_(some))).rowcount < len(some):
            raise ChunksChangedError
    ids = insert_numbered(connection, chunks, Chunk._fields[:-1], [chunk[:-1] for chunk in new])
    entries = [(id, chunk.person, chunk.day, *chunk.entry) for id, chunk in zip(ids, new, strict=True)]
    insert_columns(connection, chunk_index, chunk_index.c.keys(), entries)


def delete_events(connection: sa.Connection, people: Collection[int]) -> None:
    connection.execute(sa.delete(chunks).where(chunks.c.person.in_(people)))


def portions(heads: Iterable[sa.Row[Any]], size: int) -> Iterator[list[sa.Row[Any]]]:
    """Yield rows of chunks, in order, for about `size` events at a time."""
    rows, events = list[sa.Row[Any]](), 0
    for head in heads:
        rows.append(head)
        if (events := events + head.events) >= size:
            yield rows
            rows, events = [], 0
    if rows:
        yield rows


def in_portions(heads: Iterable[sa.Row[Any]]) -> Iterator[list[int]]:
    """Yield the ids of as many chunks at a time as fit in memory."""
    return ([head.id for head in some] for some in portions(heads, EVENTS_AT_ONCE))


def opened_chunks(rows: Iterable[Sequence[Any]], seals: Mapping[int, Seal]) -> Iterator[Chunk]:
    """Leave out a damaged chunk, so that it keeps no other from being read or moved."""
    for _, person, day, events, behaviours, stored_at, format, data, *_ in rows:
        try:
            if seal := seals.get(person):
                yield Chunk(person, day, events, behaviours, stored_at, format, seal.open(data))
        except BrokenSealError:
            log.error("%d archived events are damaged, and cannot be read", events)
