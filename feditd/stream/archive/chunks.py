"""Chunks: some events of one person's day as compressed bytes, column by column."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cramjam
import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.stream.columnar.grouping import Runs
from feditd.stream.days.classifier import ARCHIVED, with_columns_of
from feditd.stream.days.days import KEY

FORMAT_VERSION = 2
MOST_EVENTS = 10_000  # in a chunk

Columns = dict[str, list[Any]]

_LOCAL_TIME = pl.col("day").cast(pl.Int64) * DAY_S + pl.col("second")
_STORED = pl.Schema(ARCHIVED | {"stored_at": pl.Float64(), "uuid": pl.Binary()})
_UUID_GROUPS = (0, 8), (8, 4), (12, 4), (16, 4), (20, 12)  # the start and length of each among the digits
_UUID = "^" + "-".join(f"[0-9a-f]{{{length}}}" for _, length in _UUID_GROUPS) + "$"
_decode = msgspec.msgpack.Decoder(Columns).decode


class Chunk(NamedTuple):
    person: int
    day: int
    events: int
    behaviours: int | None  # how many its events show in all; none if some lack the fields to be classified again
    stored_at: float
    format: int
    data: bytes


def pack_chunks(events: pl.DataFrame) -> Iterator[Chunk]:
    """`events` has the columns of `ARCHIVED`, and `stored_at`."""
    if events.is_empty():
        return
    events = events.sort(*KEY, "second", maintain_order=True)
    days = Runs(events, KEY)
    starts = np.flatnonzero((np.arange(events.height) - np.repeat(days.starts, days.lengths)) % MOST_EVENTS == 0)
    shown = np.add.reduceat(events["behaviours"].bin.size().cast(pl.Int64).to_numpy(), starts).tolist()
    whole = np.logical_and.reduceat(events["user"].is_not_null().to_numpy(), starts).tolist()
    stored_at = np.maximum.reduceat(events["stored_at"].to_numpy(), starts).tolist()
    filled = [column for column in _shortened(events, starts) if column.null_count() < events.height]
    columns: Columns = {}
    first = past = 0  # the rows that `columns` holds: as Python's values they take several times the memory
    ends = [*starts[1:].tolist(), events.height]
    for at, (start, end, key) in enumerate(zip(starts.tolist(), ends, events[KEY.names()][starts].rows(), strict=True)):
        if end > past:
            first, past = start, start + 2 * MOST_EVENTS
            columns = {column.name: column[first:past].to_list() for column in filled}
        plain = msgspec.msgpack.encode({name: values[start - first : end - first] for name, values in columns.items()})
        data = bytes(cramjam.zstd.compress(plain, level=1))
        yield Chunk(key[0], key[1], end - start, shown[at] if whole[at] else None, stored_at[at], FORMAT_VERSION, data)


def unpack_chunks(chunks: Iterable[Chunk]) -> pl.DataFrame:
    """Undo `pack_chunks`. A field that is newer than a chunk is null."""
    columns: Columns = {name: [] for name in _STORED}
    for chunk in chunks:
        found = _columns_of(chunk)
        if "step" in found:
            found["second"] = list(itertools.accumulate(found["step"]))
        same = {"person": chunk.person, "day": chunk.day, "stored_at": chunk.stored_at}
        for name, values in columns.items():
            values += found.get(name) or [same.get(name)] * len(found["second"])
    filled = {name: values for name, values in columns.items() if values.count(None) < len(values)}
    events = with_columns_of(_STORED, pl.DataFrame(filled, {name: _STORED[name] for name in filled}))
    digits = pl.col("uuid").bin.encode("hex")
    uuid = pl.concat_str((digits.str.slice(*group) for group in _UUID_GROUPS), separator="-")
    return events.with_columns(pl.col("time") + _LOCAL_TIME, pl.coalesce("id", uuid)).drop("uuid")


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


def _columns_of(chunk: Chunk) -> Columns:
    if chunk.format > FORMAT_VERSION:
        raise InputError(f"archived events have format {chunk.format}; upgrade this feditd")
    return _upgrade_from_1(chunk.data) if chunk.format == 1 else _decode(cramjam.zstd.decompress(chunk.data))


def _upgrade_from_1(data: bytes) -> Columns:
    """Format 1 has a day's first three events of each behaviour, with one row for each behaviour of an event."""
    shown: dict[tuple[Any, ...], set[int]] = {}
    for behaviour, *event in msgspec.msgpack.decode(data):
        shown.setdefault(tuple(event), set()).add(behaviour)
    names = "action", "size", "id", "host", "address", "target"
    return {name: [event[at] or None for event in shown] for at, name in enumerate(names, 1)} | {
        "second": [event[0] for event in shown],
        "behaviours": [bytes(sorted(behaviours)) for behaviours in shown.values()],
    }
