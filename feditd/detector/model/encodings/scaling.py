"""Fixed rules that bring a number to between 0 and 1."""

import math

import polars as pl


def log_share(column: str, top: float) -> pl.Expr:
    return pl.col(column).log1p() / math.log1p(top)


def signed(value: pl.Expr, scale: float) -> pl.Expr:
    return 0.5 + 0.5 * value / (value.abs() + scale)
