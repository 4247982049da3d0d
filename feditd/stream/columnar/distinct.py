"""Computing a slow function once for each distinct value of a column, since logs repeat most values."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import polars as pl


def nulls(dtype: Any, count: int) -> pl.Series:
    """Repeating a null is several times as fast as making a column of them."""
    return _null(dtype).new_from_index(0, count)


def where(values: pl.Series, kept: pl.Series) -> pl.Series:
    """Make the other values null."""
    kept, none = kept.fill_null(False), nulls(values.dtype, len(values)).alias(values.name)
    return none if not kept.any() else values if kept.all() else values.zip_with(kept, none)


@lru_cache(256)
def _null(dtype: Any) -> pl.Series:
    return pl.Series([None], dtype=dtype)


def distinct(values: pl.Series) -> tuple[list[str], pl.Series]:
    """Return the distinct texts, and each value's index among them. A null has a null index."""
    if values.null_count() == len(values):
        return [], nulls(pl.UInt32, len(values))
    # Private categories: with the global ones, Polars keeps every value for as long as any such column lives.
    categories = pl.Categories.random()
    places = values.cast(pl.Categorical(categories))
    return categories.to_series().to_list(), places.to_physical()


def each_distinct(values: pl.Series, function: Callable[[str], Any], dtype: Any = pl.String) -> pl.Series:
    """Apply `function` to text. Nulls stay null."""
    texts, places = distinct(values)
    return spread([function(text) for text in texts], places, dtype).alias(values.name)


def spread(results: list[Any], places: pl.Series, dtype: Any = pl.String) -> pl.Series:
    """Expand one result for each distinct value back to one for each row, by the indexes from `distinct`."""
    if results.count(None) == len(results):
        return nulls(dtype, len(places))
    return pl.Series(results, dtype=dtype).gather(places)
