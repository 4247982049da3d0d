"""Rows as bytes, many groups at a time. The layouts are little-endian and stored, so they never change in place."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.columnar.grouping import Numbers, find

Layout = np.dtype[Any]


def schema_of(layout: Layout) -> pl.Schema:
    return unpack(pl.DataFrame(), [], layout).schema


def pack(keys: pl.DataFrame, rows: pl.DataFrame, layout: Layout) -> list[bytes]:
    """Return, for each row of `keys`, the bytes of the `rows` that have that key, in their order."""
    return pack_apart(keys, rows, [layout])[0]


def pack_apart(keys: pl.DataFrame, rows: pl.DataFrame, layouts: Sequence[Layout]) -> list[list[bytes]]:
    """`pack` for each of several layouts, which divide the columns among them."""
    slots = find(rows, keys, keys.columns)
    order = slice(None) if (slots[1:] >= slots[:-1]).all() else np.argsort(slots, kind="stable")
    ends, packed = np.searchsorted(slots[order], np.arange(keys.height + 1)), []
    for layout in layouts:
        records = np.empty(rows.height, layout)
        for name in layout.names or ():
            records[name] = rows[name].to_numpy()[order]
        packed.append(cut(records.tobytes(), ends * layout.itemsize))
    return packed


def cut(data: bytes, ends: Numbers) -> list[bytes]:
    """Return the bytes between each of `ends` and the next."""
    return [data[start:end] for start, end in itertools.pairwise(ends.tolist())]


def bytes_of(values: pl.Series) -> NDArray[np.uint8]:
    """Return all the values of a binary column, end to end."""
    return values.drop_nulls().cast(pl.List(pl.UInt8)).explode(empty_as_null=False).to_numpy()


def unpack(keys: pl.DataFrame, packed: Sequence[bytes], layout: Layout) -> pl.DataFrame:
    """Undo `pack`: return the rows, each with the columns of its key."""
    return unpack_apart(keys, [packed], [layout])


def unpack_apart(keys: pl.DataFrame, packed: Sequence[Sequence[bytes]], layouts: Sequence[Layout]) -> pl.DataFrame:
    repeats = np.fromiter(map(len, packed[0]), np.int64, len(packed[0])) // layouts[0].itemsize
    columns = {key.name: np.repeat(key.to_numpy(), repeats) for key in keys}
    for parts, layout in zip(packed, layouts, strict=True):
        records = np.frombuffer(b"".join(parts), layout)
        columns |= {name: np.ascontiguousarray(records[name]) for name in layout.names or ()}
    return pl.DataFrame(columns)
