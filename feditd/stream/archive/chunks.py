"""Chunks: some events of one person's day as compressed bytes, column by column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

import cramjam
import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.stream.archive.index import Entry, entries
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.columnar.grouping import Runs
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.days import KEY

FORMAT_VERSION = 2
MOST_EVENTS = 10_000  # in a chunk

Columns = dict[str, list[Any]]

_LOCAL_TIME = pl.col("day").cast(pl.Int64) * DAY_S + pl.col("second")
_UNPACKED = pl.Schema(ARCHIVED | {"stored_at": pl.Float64()})
_STORED = pl.Schema(_UNPACKED | {"step": pl.Int64(), "uuid": pl.Binary()})
_IN_HEAD = (*KEY, "stored_at")
_STORED_AS = {"second": ("step",), "time": ("time", "step"), "id": ("id", "uuid")}
_UUID_GROUPS = (0, 8), (8, 4), (12, 4), (16, 4), (20, 12)  # the start and length of each among the digits
_UUID = "^" + "-".join(f"[0-9a-f]{{{length}}}" for _, length in _UUID_GROUPS) + "$"


class Chunk(NamedTuple):
    person: int
    day: int
    events: int
    behaviours: int | None  # how many its events show in all; none if some lack the fields to be classified again
    stored_at: float
    format: int
    data: bytes
    entry: Entry = Entry()  # in the index


def pack_chunks(events: pl.DataFrame, hasher: ValueHasher) -> Iterator[Chunk]:
    """`events` has the columns of `ARCHIVED`, and `stored_at`."""
    if events.is_empty():
        return
    empty = [column for column in events if column.null_count() == events.height]  # most are, and need no copy
    events = events.drop(column.name for column in empty).sort(*KEY, "second", maintain_order=True).hstack(empty)
    days = Runs(events, KEY)
    starts = np.flatnonzero((np.arange(events.height) - np.repeat(days.starts, days.lengths)) % MOST_EVENTS == 0)
    shown = np.add.reduceat(events["behaviours"].bin.size().cast(pl.Int64).to_numpy(), starts).tolist()
    whole = np.logical_and.reduceat(events["user"].is_not_null().to_numpy(), starts).tolist()
    stored_at = np.maximum.reduceat(events["stored_at"].to_numpy(), starts).tolist()
    filled = [column for column in _shortened(events, starts) if column.null_count() < events.height]
    columns: Columns = {}
    first = past = 0  # the rows that `columns` holds: as Python's values they take several times the memory
    ends, indexed = [*starts[1:].tolist(), events.height], entries(events, starts, hasher)
    for at, (start, end, key) in enumerate(zip(starts.tolist(), ends, events[KEY.names()][starts].rows(), strict=True)):
        if end > past:
            first, past = start, start + 2 * MOST_EVENTS
            columns = {column.name: column[first:past].to_list() for column in filled}
        plain = msgspec.msgpack.encode({name: values[start - first : end - first] for name, values in columns.items()})
        data = bytes(cramjam.zstd.compress(plain, level=1))
        behaviours = shown[at] if whole[at] else None
        yield Chunk(key[0], key[1], end - start, behaviours, stored_at[at], FORMAT_VERSION, data, indexed[at])


def unpack_chunks(chunks: Iterable[Chunk], names: Sequence[str] = tuple(_UNPACKED)) -> pl.DataFrame:
    """Undo `pack_chunks`, for the columns `names`. A field that is newer than a chunk is null."""
    stored = {part for name in names if name not in _IN_HEAD for part in _STORED_AS.get(name, (name,))}
    heads, decode = list(chunks), _decoder(frozenset({*stored, "step"}))
    found = [_columns_of(chunk, decode) for chunk in heads]
    lengths = np.array([len(one["step"]) for one in found], np.int64)
    owners = np.repeat(np.arange(len(heads)), lengths)
    columns = [pl.Series(name, [getattr(one, name) for one in heads], _STORED[name])[owners] for name in _IN_HEAD]
    for name in stored:
        if not any(name in one for one in found):
            columns.append(pl.Series(name, dtype=_STORED[name]).clear(len(owners)))
            continue
        values: list[Any] = []
        for one in found:
            values += one.get(name) or [None] * len(one["step"])
        columns.append(pl.Series(name, values, _STORED[name]))
    events = pl.DataFrame(columns)
    if "step" in stored:
        running = np.append(0, events["step"].to_numpy().cumsum())
        events = events.with_columns(
            second=(running[1:] - running[lengths.cumsum() - lengths][owners]).astype(np.int32)
        )
    digits = pl.col("uuid").bin.encode("hex")
    uuid = pl.concat_str((digits.str.slice(*group) for group in _UUID_GROUPS), separator="-")
    restored = {"time": pl.col("time") + _LOCAL_TIME, "id": pl.coalesce("id", uuid)}
    return events.select(restored.get(name, name) for name in names)


def _shortened(events: pl.DataFrame, starts: NDArray[np.intp]) -> pl.DataFrame:
    """Return the columns to store, in forms that compress better. `starts` are the first rows of the chunks.

    `time` becomes its difference from the local time, which hardly varies. `second` becomes `step`, its difference
    from the event before. An id that is a UUID in its usual spelling becomes `uuid`, its 16 bytes.
    """
    steps = events["second"].diff().scatter(starts, events["second"].gather(starts))
    is_uuid = events["id"].str.contains(_UUID)
    return events.select(
        *(name for name in ARCHIVED if name not in (*KEY, "second", "time", "id")),
        time=pl.col("time") - _LOCAL_TIME,
        step=steps,
        id=pl.when(~is_uuid).then("id"),
        uuid=pl.when(is_uuid).then("id").str.replace_all("-", "", literal=True).str.decode("hex"),
    )


@lru_cache
def _decoder(names: frozenset[str]) -> Callable[[Any], Columns]:
    """It skips the other columns."""
    wanted = TypedDict("wanted", dict.fromkeys(names, list), total=False)  # type: ignore[misc]
    return msgspec.msgpack.Decoder[Any](wanted).decode


def _columns_of(chunk: Chunk, decode: Callable[[Any], Columns]) -> Columns:
    if chunk.format > FORMAT_VERSION:
        raise InputError(f"archived events have format {chunk.format}; upgrade this feditd")
    return _upgrade_from_1(chunk.data) if chunk.format == 1 else decode(cramjam.zstd.decompress(chunk.data))


def _upgrade_from_1(data: bytes) -> Columns:
    """Format 1 has a day's first three events of each behaviour, with one row for each behaviour of an event."""
    shown: dict[tuple[Any, ...], set[int]] = {}
    for behaviour, *event in msgspec.msgpack.decode(data):
        shown.setdefault(tuple(event), set()).add(behaviour)
    names = "action", "size", "id", "host", "address", "target"
    return {name: [event[at] or None for event in shown] for at, name in enumerate(names, 1)} | {
        "step": np.diff([event[0] for event in shown], prepend=0).tolist(),
        "behaviours": [bytes(sorted(behaviours)) for behaviours in shown.values()],
    }
