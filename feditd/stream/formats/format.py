"""A log format is a table: which fields identify it, and how they become an event."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from feditd.site import DateOrder


@dataclass(frozen=True, eq=False)
class Format:
    """One kind of record, whether it arrives as a CSV row or as a JSON object.

    Fields are named in lower case, with dots for nesting, and are always text. One that a record lacks is null.
    `columns` gives `time`, `user` and `action`, and may give `id`, `host`, `address`, `target`, `size`,
    `attachments`, `outcome`, `category`, and `ignored`: why a valid record is no person's activity.
    """

    name: str
    signature: frozenset[str]
    columns: Mapping[str, pl.Expr]
    date_order: DateOrder | None = None

    @cached_property
    def fields(self) -> list[str]:
        """Every field that the format reads. Nothing else of a record is looked at."""
        return sorted(self.signature.union(*(column.meta.root_names() for column in self.columns.values())))

    def matches(self, fields: Collection[str]) -> bool:
        return self.signature.issubset(fields)


def translate(field: str, table: Mapping[str, str]) -> pl.Expr:
    """Look a field up in `table`, whose keys are lower case. Other values pass through, to be named in the error."""
    value = pl.col(field)
    return value.str.strip_chars().str.to_lowercase().replace_strict(table, default=value, return_dtype=pl.String)


def is_true(field: str) -> pl.Expr:
    return pl.col(field).str.strip_chars().str.to_lowercase().is_in(["true", "1", "yes"])
