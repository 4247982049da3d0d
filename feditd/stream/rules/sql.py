"""Compiling a rule's condition, which is Polars SQL."""

import polars as pl

from feditd.errors import InputError

# A cast or a pattern that fails on some values would hold up every event of their batch, so it must fail on these.
_AWKWARD: dict[object, list[object]] = {pl.String(): ["(", ""], pl.Int64(): [1 << 62, 0]}


def compile_sql(key: str, text: str, schema: pl.Schema, each: str) -> pl.Expr:
    """Return a test of the rows of `schema`. Raises `InputError`, in which `each` says what a row is."""
    try:
        test = pl.sql_expr(text)
        columns = {*test.meta.root_names(), schema.names()[0]}
        if unknown := columns - schema.keys():
            raise InputError(f"{key}: there is no column {min(unknown)!r}")
        rows = pl.DataFrame([pl.Series(name, _AWKWARD.get(schema[name], [None] * 2), schema[name]) for name in columns])
        tried = rows.select(test)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{key}: {str(error).splitlines()[0]}") from None
    if tried.dtypes != [pl.Boolean] or tried.height != 2 or not _each_row_alone(test):
        raise InputError(f"{key} must be true or false for each {each}")
    return test


def _each_row_alone(test: pl.Expr) -> bool:
    """An aggregate would make a finding depend on what else was in the batch."""
    try:
        return test.meta.is_row_separable()
    except pl.exceptions.ColumnNotFoundError:  # Polars cannot tell for IN (…) without a table
        return True
