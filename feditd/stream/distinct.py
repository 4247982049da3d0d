"""Logs repeat themselves, so what is slow is worked out once for each distinct value."""

from collections.abc import Callable
from typing import Any

import polars as pl


def each_distinct(values: pl.Series, function: Callable[[str], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply `function` to text. Nulls stay null."""
    if values.null_count() == len(values):
        return pl.Series(values.name, dtype=dtype).clear(len(values))
    # Categories of its own, or Polars would remember every value for as long as any such column lives.
    categories = pl.Categories.random()
    codes = values.cast(pl.Categorical(categories))
    results = pl.Series(values.name, [function(value) for value in categories.to_series().to_list()], dtype)
    return results.gather(codes.to_physical())
