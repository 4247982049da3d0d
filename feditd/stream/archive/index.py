"""The archive's index: for each chunk, the hashes of what its events touched, and how many events touched each.

It has a table of its own, a tenth the size of the chunks', so that the database can search months of it at once.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from feditd.storage.database import Serial, metadata, read_frame
from feditd.stream.archive.touched import HASH_BYTES, STAND_IN_BYTES, Touched, ValueHasher
from feditd.stream.columnar.packing import cut
from feditd.stream.days.days import KEY

chunk_index = sa.Table(
    "chunk_index",
    metadata,
    sa.Column("chunk", Serial, sa.ForeignKey("chunks.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False, index=True),
    sa.Column("counts", sa.LargeBinary),
    sa.Column("hashes", sa.LargeBinary),  # null until housekeeping has read the chunk, as after an upgrade or a merge
)
UNINDEXED = chunk_index.c.hashes.is_(None)
sa.Index("ix_chunk_index_unindexed", chunk_index.c.chunk, sqlite_where=UNINDEXED, postgresql_where=UNINDEXED)

_COUNT = np.dtype("<u2")  # enough for the events of a chunk
_HASH_BITS = 8 * HASH_BYTES


class Entry(NamedTuple):
    """Most values have one event. Those come last in `hashes`, and have no place in `counts`."""

    counts: bytes | None = None
    hashes: bytes | None = None


def entries(events: pl.DataFrame, starts: NDArray[np.intp], hasher: ValueHasher) -> list[Entry]:
    """Return the entry of each chunk, given the events in the chunks' order and the first row of each."""
    found = hasher.of_events(events)
    pairs = (found["row"].cast(pl.Int64) * (1 << _HASH_BITS) + found["hash"]).unique().to_numpy()
    chunk_of = np.repeat(np.arange(len(starts)), np.diff(starts, append=events.height))
    keys, counts = np.unique(
        chunk_of[pairs >> _HASH_BITS] << _HASH_BITS | pairs % (1 << _HASH_BITS), return_counts=True
    )
    chunk, several = keys >> _HASH_BITS, counts > 1
    in_order = keys[np.argsort(chunk * 2 + ~several, kind="stable")].astype("<i8")
    hashes = in_order.view(np.uint8).reshape(-1, 8)[:, :HASH_BYTES].tobytes()
    numbers = counts[several].astype(_COUNT).tobytes()
    every = np.arange(len(starts) + 1)
    count_ends, hash_ends = np.searchsorted(chunk[several], every), np.searchsorted(chunk, every)
    return list(map(Entry, cut(numbers, count_ends * _COUNT.itemsize), cut(hashes, hash_ends * HASH_BYTES)))


def search(connection: sa.Connection, value: Touched, first: int, last: int) -> pl.DataFrame:
    """Return `person`, `day` and the number of `events` that touched a value, for each indexed chunk that has any."""
    c, at = chunk_index.c, _position(connection, value.hash.to_bytes(HASH_BYTES, "little"))
    count = sa.func.substr(c.counts, at // HASH_BYTES * _COUNT.itemsize + 1, _COUNT.itemsize)
    query = sa.select(c.person, c.day, count).where(c.day.between(first, last), at % HASH_BYTES == 1)
    found = read_frame(connection, query, pl.Schema(KEY | {"events": pl.Binary()}))
    return found.with_columns(pl.col("events").bin.reinterpret(dtype=pl.UInt16).fill_null(1).cast(pl.Int64))


def chunks_by_stand_in(connection: sa.Connection, start: int) -> sa.Select[int]:
    """Select one chunk for each hash that starts so. Some of those are of other kinds of value."""
    at = _position(connection, start.to_bytes(STAND_IN_BYTES, "little")) - (HASH_BYTES - STAND_IN_BYTES)
    whole = sa.func.substr(chunk_index.c.hashes, at, HASH_BYTES)
    return sa.select(sa.func.max(chunk_index.c.chunk)).where(at % HASH_BYTES == 1).group_by(whole)


def _position(connection: sa.Connection, wanted: bytes) -> sa.ColumnElement[int]:
    """Where some bytes first stand in `hashes`, counted from 1, or else 0."""
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.pg_catalog.position
    return find(chunk_index.c.hashes, sa.literal(wanted, sa.LargeBinary), type_=sa.Integer)
