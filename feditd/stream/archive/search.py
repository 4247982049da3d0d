"""Reading the archive across people and dates, with the events that are still in hot state."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import sqlalchemy as sa

from feditd.storage.database import in_chunks, read_frame
from feditd.stream.archive import index
from feditd.stream.archive.chunks import unpack_chunks
from feditd.stream.archive.events import EVENTS_AT_ONCE, EventArchive, chunks, opened_chunks, portions
from feditd.stream.archive.index import UNINDEXED, chunk_index
from feditd.stream.archive.touched import AFTER_STAND_IN, TOUCHING_FIELDS, Kind, Touched
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.days import KEY
from feditd.stream.days.evidence import dates_of
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.archive import shards
from feditd.stream.state.records import LAST_DAY

_ROWS_FETCHED = 500
_HEADS = pl.Schema(KEY | {"id": pl.Int64()})
_UNINDEXED = sa.select(chunk_index.c.chunk).where(UNINDEXED)


def scan(
    archive: EventArchive, person: int, first: int, last: int, columns: Collection[str], at_once: int = EVENTS_AT_ONCE
) -> Iterator[pl.DataFrame]:
    """Yield a person's events on some dates, with `person`, `day` and `columns`, about `at_once` at a time.

    No frame is empty, or has an earlier date than the last of the frame before. Few columns are read faster.
    """
    names = _with_key(columns)
    query = sa.select(chunks).filter_by(person=person).where(chunks.c.day.between(first, last)).order_by(chunks.c.day)
    with _snapshot(archive, first, last, [person]) as (connection, recent):
        recent = recent[names]
        for events in _unpacked(archive, _rows(connection, query), names, at_once):
            due = pl.col("day") <= events["day"].max()
            yield events.vstack(recent.filter(due))
            recent = recent.filter(~due)
    if recent.height:
        yield recent


def scan_days(archive: EventArchive, keys: pl.DataFrame, columns: Collection[str]) -> Iterator[pl.DataFrame]:
    """As `scan`, for each `person` and `day` of `keys`, in any order."""
    if keys.is_empty():
        return
    names, people, (first, last), c = _with_key(columns), keys["person"].unique().to_list(), dates_of(keys), chunks.c
    with _snapshot(archive, first, last, people) as (connection, recent):
        yield recent[names].join(keys, on=[*KEY], how="semi")
        dated = sa.select(c.person, c.day, c.id).where(c.day.between(first, last))
        heads = pl.concat(read_frame(connection, dated.where(c.person.in_(some)), _HEADS) for some in in_chunks(people))
        ids = heads.join(keys, on=[*KEY], how="semi")["id"].sort().to_list()
        queries = (sa.select(chunks).where(c.id.in_(some)) for some in in_chunks(ids))
        yield from _unpacked(archive, (row for query in queries for row in _rows(connection, query)), names)


def who_touched(archive: EventArchive, value: Touched, first: int, last: int) -> pl.DataFrame:
    """Return each `person` who touched a value, with the number of `events` and `days`, and the `first` and `last`."""
    unread = sa.select(chunks).where(chunks.c.id.in_(_UNINDEXED))

    def counted(events: pl.DataFrame) -> pl.DataFrame:
        return (
            archive.hasher.touching(events.filter(pl.col("day").is_between(first, last)), value)
            .group_by(*KEY)
            .agg(events=pl.len().cast(pl.Int64))
        )

    with _snapshot(archive, first, last, None) as (connection, recent):
        parts = [index.search(connection, value, first, last), counted(recent)]
        parts += map(counted, _unpacked(archive, _rows(connection, unread), _with_key(TOUCHING_FIELDS)))
    # Their shard may not have moved or deleted the events of someone who was merged or erased a moment ago.
    now = pl.col("person").replace(archive.people.erased_or_merged())
    found, day = pl.concat(parts).with_columns(now).drop_nulls(), pl.col("day")
    found = found.group_by("person").agg(pl.sum("events"), days=day.n_unique(), first=day.min(), last=day.max())
    return found.sort("events", "person", descending=[True, False])


def values_behind(archive: EventArchive, kind: Kind, stand_in: int) -> set[Touched]:
    """Return the values that have a stand-in. It is short, so on a large site two may share one."""
    with _snapshot(archive, 0, LAST_DAY, None) as (connection, recent):
        ids = sa.union(index.chunks_by_stand_in(connection, stand_in), _UNINDEXED)
        likely = _unpacked(archive, _rows(connection, sa.select(chunks).where(chunks.c.id.in_(ids))), TOUCHING_FIELDS)
        hashes = {
            hash
            for events in itertools.chain([recent], likely)
            for hash in archive.hasher.of_events(events, [kind])["hash"].unique()
        }
    return {Touched(kind, hash) for hash in hashes if hash >> AFTER_STAND_IN == stand_in}


@contextmanager
def _snapshot(
    archive: EventArchive, first: int, last: int, people: Collection[int] | None
) -> Iterator[tuple[sa.Connection, pl.DataFrame]]:
    """Yield one moment of the database, and the events in hot state that it lacks.

    Hot state is read first, since a segment leaves it only after its events are in the database.
    """
    segments, wanted = archive.segments, [pl.col("day").is_between(first, last)]
    if people is None:
        names = {shard.number: segments.names(shard) for shard in archive.shards}
    else:
        numbers = {shard_of(person, len(archive.shards)) for person in people}
        names = {number: segments.names(archive.shards[number], people) for number in numbers}
        wanted.append(pl.col("person").is_in(list(people)))
    hot = {number: segments.read(archive.shards[number], theirs) for number, theirs in names.items()}
    erased = [person for person, merge_target in archive.people.erased_or_merged().items() if merge_target is None]
    with archive.database.snapshot() as connection:
        covered = dict(connection.execute(sa.select(shards.c.shard, shards.c.revision)).all())
        newer = (data for at, theirs in hot.items() for name, data in theirs.items() if name.revision > covered[at])
        yield connection, segments.open(newer, *wanted, ~pl.col("person").is_in(erased))


def _rows(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[sa.Row[Any]]:
    with connection.execute(query.execution_options(yield_per=_ROWS_FETCHED)) as result:
        yield from result


def _unpacked(
    archive: EventArchive, rows: Iterable[sa.Row[Any]], names: Sequence[str], at_once: int = EVENTS_AT_ONCE
) -> Iterator[pl.DataFrame]:
    for some in portions(rows, at_once):
        seals = archive.people.seals({row.person for row in some})
        if (events := unpack_chunks(opened_chunks(some, seals), names)).height:
            yield events


def _with_key(columns: Collection[str]) -> list[str]:
    return [name for name in ARCHIVED if name in columns or name in KEY]
