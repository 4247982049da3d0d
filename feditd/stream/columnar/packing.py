"""Rows as bytes, many groups at a time. The layouts are little-endian and stored, so they never change in place."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import find

Layout = np.dtype[Any]


def schema_of(layout: Layout) -> pl.Schema:
    return unpack(pl.DataFrame(), [], layout).schema


def pack(keys: pl.DataFrame, rows: pl.DataFrame, layout: Layout) -> list[bytes]:
    """Return, for each row of `keys`, the bytes of the `rows` that have that key, in their order."""
    slots = find(rows, keys, keys.columns)
    order = np.argsort(slots, kind="stable")
    records = np.empty(rows.height, layout)
    for name in layout.names or ():
        records[name] = rows[name].to_numpy()[order]
    data = records.tobytes()
    ends = (np.searchsorted(slots[order], np.arange(keys.height + 1)) * layout.itemsize).tolist()
    return [data[start:end] for start, end in zip(ends, ends[1:], strict=False)]  # noqa: RUF007 - faster on lists


def unpack(keys: pl.DataFrame, packed: Sequence[bytes], layout: Layout) -> pl.DataFrame:
    """Undo `pack`: return the rows, each with the columns of its key."""
    records = np.frombuffer(b"".join(packed), layout)
    repeats = np.fromiter(map(len, packed), np.int64, len(packed)) // layout.itemsize
    columns = {key.name: np.repeat(key.to_numpy(), repeats) for key in keys}
    return pl.DataFrame(columns | {name: np.ascontiguousarray(records[name]) for name in layout.names or ()})
