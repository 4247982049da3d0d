"""Sorting, grouping and matching rows by several whole-number columns.

Polars takes several times as long over keys of many columns, and its fixed cost dominates in small batches.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Numbers = NDArray[np.int64]
_WIDEST = 1 << 62


class Runs:
    """The runs of consecutive rows that are equal in the columns `names`."""

    def __init__(self, rows: pl.DataFrame, names: Iterable[str]) -> None:
        self._rows = rows
        self._columns = {name: rows[name].to_numpy() for name in names}
        self.starts = _starts(*self._columns.values())

    @property
    def lengths(self) -> Numbers:
        return np.diff(self.starts, append=self._rows.height)

    def reduce(self, how: np.ufunc, values: str | NDArray[Any]) -> NDArray[Any]:
        column = self._rows[values].to_numpy() if isinstance(values, str) else values
        return how.reduceat(column, self.starts, dtype=column.dtype)

    def table(self, **reductions: np.ufunc) -> pl.DataFrame:
        """Return a row for each run, with what its rows have in common and each named column reduced."""
        shared = {name: column[self.starts] for name, column in self._columns.items()}
        return pl.DataFrame(shared | {name: self.reduce(how, name) for name, how in reductions.items()})


def ordered(rows: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Sort rows of numbers. Those that are equal in `names` come in no particular order."""
    order = np.argsort(sort_key([rows[name].to_numpy() for name in names]))
    return pl.DataFrame({column.name: column.to_numpy()[order] for column in rows})


def find(rows: pl.DataFrame, among: pl.DataFrame, names: Iterable[str]) -> Numbers:
    """For each of `rows`, return the index of a row of `among` that is equal to it in `names`, or else -1."""
    if rows.is_empty() or among.is_empty():
        return np.full(rows.height, -1)
    pairs = [(rows[name].to_numpy(), among[name].to_numpy()) for name in names]
    starts = _starts(*(ours for ours, _ in pairs))
    ours, theirs = np.split(sort_key([np.concatenate([a[starts], b]) for a, b in pairs]), [len(starts)])
    order = np.argsort(theirs)
    places = order[np.searchsorted(theirs[order], ours).clip(max=len(order) - 1)]
    return np.repeat(np.where(theirs[places] == ours, places, -1), np.diff(starts, append=rows.height))


def picked(values: pl.Series | NDArray[Any], places: Numbers) -> NDArray[Any]:
    """Return the values at the indexes that `find` gave, and 0 where it found none."""
    column = np.asarray(values)
    return np.append(column, column.dtype.type(0))[places]


def sort_key(columns: list[NDArray[Any]]) -> Numbers:
    """Return one number for each row, which sorts and compares as the columns together do."""
    key, span = np.zeros(len(columns[0]), np.int64), 1
    for column in columns if len(key) else ():
        low = int(column.min())
        width = int(column.max()) - low + 1
        if width > 1 << 32:
            (column, width), low = _ranks(column), 0
        if span * width > _WIDEST:
            key, span = _ranks(key)
        key *= width
        key += column
        key -= low
        span *= width
    return key


def _ranks(column: Numbers) -> tuple[Numbers, int]:
    """Return each value's dense rank, and the number of distinct values."""
    starts = _starts(column)
    distinct, ranks = np.unique(column[starts], return_inverse=True)
    return np.repeat(ranks, np.diff(starts, append=len(column))), len(distinct)


def _starts(*columns: NDArray[Any]) -> Numbers:
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)
