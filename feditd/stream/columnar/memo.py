"""Remembering a slow function's results from batch to batch, with no Python for the values that are known."""

import threading
from collections.abc import Callable
from typing import Any

import polars as pl

from feditd.stream.columnar.distinct import nulls

_MOST_BYTES = 16 << 20
_BYTES_A_VALUE, _BYTES_A_CALL = 80, 4000  # beside the text itself
_MOST_CHUNKS = 8


class Memo:
    """Thread-safe. `compute` returns a row for each of some texts. When the memo is full, it starts afresh."""

    _rows: pl.DataFrame
    _bytes: int

    def __init__(self, compute: Callable[[list[str]], pl.DataFrame]) -> None:
        self._compute = compute
        self._lock = threading.Lock()
        self._forget()

    @staticmethod
    def of(function: Callable[[str], Any], dtype: Any) -> "Memo":
        """For a function of one text, whose result is the only column."""
        return Memo(lambda texts: pl.Series([*map(function, texts)], dtype=dtype).to_frame())

    def column(self, values: pl.Series) -> pl.Series:
        if values.null_count() == len(values):
            return nulls(self._rows.dtypes[0], len(values))
        rows, places = self.look_up(values)
        return rows.to_series().gather(places)

    def look_up(self, values: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
        """Return the known rows, and each value's index among them. A null has a null index."""
        with self._lock:
            if self._bytes > _MOST_BYTES:
                self._forget()
            # Categories number their values in the order in which they first meet them.
            places = values.cast(self._known.dtype).to_physical()
            is_new = places >= self._rows.height
            if is_new.any():
                try:
                    self._add(values.filter(is_new), places.filter(is_new))
                except BaseException:
                    self._forget()
                    raise
            return self._rows, places

    def _add(self, values: pl.Series, places: pl.Series) -> None:
        firsts = places.arg_unique()
        texts = values.gather(firsts.gather(places.gather(firsts).arg_sort()))
        rows = self._rows.vstack(self._compute(texts.to_list()))
        self._rows = rows.rechunk() if rows.n_chunks() > _MOST_CHUNKS else rows
        self._bytes += int(texts.str.len_bytes().sum()) + len(texts) * _BYTES_A_VALUE + _BYTES_A_CALL

    def _forget(self) -> None:
        # Private categories last for as long as a column of them does.
        self._known = pl.Series(dtype=pl.Categorical(pl.Categories.random()))
        self._rows, self._bytes = self._compute([]), 0
