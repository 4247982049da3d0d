"""Whole batches in bounded memory: all rejected lines are counted, and the first of each cause are kept."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Protocol, TypeVar

import polars as pl

from feditd.errors import InputError
from feditd.stream.columnar.distinct import each_distinct
from feditd.stream.events import MAX_BATCH_LINES, REJECTED

KEPT_OF_A_CAUSE = 1000
_PARTICULAR = re.compile(r"^([^';]+ )?'.*'|(?<=\(byte )\d+|(?<=^has )\d+")


class Outcomes(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def rejected(self) -> pl.DataFrame: ...

    def __len__(self) -> int: ...


Read = TypeVar("Read", bound=Outcomes)


class TooManyLinesError(InputError):
    def __init__(self, limit: str = f"{MAX_BATCH_LINES:,} lines or records") -> None:
        super().__init__(f"a request may hold at most {limit}; send smaller batches")


def gather(batches: Iterable[Read], *, limited: bool = False) -> list[Read]:
    """Drop repeated texts as they come. If `limited`, raises `TooManyLinesError` as soon as they pass the limit."""
    gathered, lines = [], 0
    for batch in batches:
        lines += len(batch)
        if limited and lines > MAX_BATCH_LINES:
            raise TooManyLinesError
        gathered.append(replace(batch, rejected=_drop_repeated_texts(batch.rejected)))
    return gathered


def causes(rejected: pl.DataFrame) -> pl.Series:
    """Each line's reason, without anything that is quoted from the line or particular to it."""
    found = each_distinct(rejected["reason"], lambda reason: _PARTICULAR.sub(r"\1…", reason))
    return each_distinct(found, str).alias("cause")  # so that all lines of a cause share one copy of its text


def _drop_repeated_texts(rejected: pl.DataFrame) -> pl.DataFrame:
    """Past the first lines of a cause, make `text` null and the `reason` that cause."""
    if rejected.height <= KEPT_OF_A_CAUSE:
        return rejected
    rejected = rejected.with_columns(causes(rejected))
    early = rejected.select(pl.int_range(pl.len()).over("cause") < KEPT_OF_A_CAUSE).to_series()
    # Copied through Python, since a filtered column would keep all of its text in memory.
    kept = pl.DataFrame(rejected.filter(early).drop("cause").rows(), REJECTED, orient="row")
    counted = rejected.filter(~early).select("line", text=pl.lit(None, pl.String), reason="cause")
    return pl.concat([kept, counted]).sort("line", maintain_order=True)
