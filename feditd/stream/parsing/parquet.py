"""Parquet, as Security Lake and other data lakes keep logs: each row becomes a JSON record."""

from collections.abc import Iterator
from typing import IO, Any

import polars as pl

_ROWS_AT_ONCE = 1 << 15
_CHARS_OF_A_VALUE = 32  # its key, and a number or a date


def rows(file: IO[bytes], block_chars: int) -> Iterator[pl.DataFrame]:
    """Yield blocks of `line`, which numbers the rows from 1, and `text`."""
    table = pl.scan_parquet(file)
    row = _as_text(pl.struct(pl.all()), pl.Struct(table.collect_schema())).alias("row")
    for start in range(0, table.select(pl.len()).collect().item(), _ROWS_AT_ONCE):
        part = table.slice(start, _ROWS_AT_ONCE).collect().select(row)
        # A value that many rows share is held once, until they are written out.
        block = (_chars(pl.col("row"), part["row"].dtype).cum_sum() // block_chars).alias("block")
        part = part.with_columns(block, line=pl.int_range(pl.len(), dtype=pl.Int64) + start + 1)
        done = 0
        for length in part["block"].rle().struct.field("len"):
            yield part.slice(done, length).select("line", text=pl.col("row").struct.json_encode())
            done += length


def _as_text(value: pl.Expr, dtype: Any) -> pl.Expr:
    """Older writers store text as bytes, which JSON cannot hold."""
    if "Binary" not in str(dtype):
        return value
    if isinstance(dtype, pl.Struct):
        return pl.struct(_as_text(value.struct[at], one.dtype).alias(one.name) for at, one in enumerate(dtype.fields))
    if isinstance(dtype, pl.List):
        return value.list.eval(_as_text(pl.element(), dtype.inner))
    return value.map_batches(_decoded, pl.String, is_elementwise=True) if dtype == pl.Binary else value


def _decoded(values: pl.Series) -> pl.Series:
    distinct = values.drop_nulls().unique()
    texts = pl.Series([value.decode(errors="replace") for value in distinct], dtype=pl.String)
    return values.replace_strict(distinct, texts, default=None, return_dtype=pl.String)


def _chars(value: pl.Expr, dtype: Any) -> pl.Expr:
    """About how long a value is as JSON."""
    if isinstance(dtype, pl.Struct) and dtype.fields:
        return pl.sum_horizontal(_chars(value.struct[at], field.dtype) for at, field in enumerate(dtype.fields))
    if isinstance(dtype, pl.List):
        return value.list.eval(_chars(pl.element(), dtype.inner)).list.sum().fill_null(0)
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    length = value.cast(pl.String).str.len_bytes().fill_null(0) if is_text else value.is_not_null()
    return length.cast(pl.Int64) + _CHARS_OF_A_VALUE
