"""Days: what each person did on one local date.

Days merge only by sum, minimum, maximum and smallest-k, so the result depends neither on the order of events nor on
how they were batched, and a day's size is bounded however many events arrive.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta

import numpy as np
import polars as pl

from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.packing import schema_of

MAX_MARKS = 32  # for each behaviour of a day

KEY = pl.Schema({"person": pl.Int64, "day": pl.Int32})
# One behaviour in one hour. `first` and `last` are seconds of the day, `size` is that of the largest event, and
# `live` is 0 if all of it was backfilled.
CELL = np.dtype(
    [
        ("behaviour", "u1"),
        ("hour", "u1"),
        ("live", "u1"),
        ("count", "<u4"),
        ("first", "<i4"),
        ("last", "<i4"),
        ("size", "<f4"),
    ]
)
# One machine, address or site on which a behaviour was seen.
MARK = np.dtype([("behaviour", "u1"), ("mark", "<u4"), ("count", "<u4"), ("first", "<i4")])

_CELLS, _MARKS = pl.Schema(KEY | schema_of(CELL)), pl.Schema(KEY | schema_of(MARK))
_EPOCH = date(1970, 1, 1)


def to_date(day: int) -> date:
    return _EPOCH + timedelta(day)


def to_day(when: date) -> int:
    return (when - _EPOCH).days


@dataclass(frozen=True)
class Days:
    """Any number of people's days, in columns. Both frames start with `person` and `day`."""

    cells: pl.DataFrame = field(default_factory=_CELLS.to_frame)
    marks: pl.DataFrame = field(default_factory=_MARKS.to_frame)

    @staticmethod
    def fold(acts: pl.DataFrame) -> "Days":
        """Count acts into the days that they belong to."""
        shown = behaviours_shown(acts)
        hours = acts.group_by(*KEY, "behaviours", hour=(pl.col("second") // 3600).cast(pl.UInt8)).agg(
            pl.col("live").max(),
            pl.col("size").max(),
            count=pl.len(),
            first=pl.col("second").min(),
            last=pl.col("second").max(),
        )
        marks = []
        for kind in ("machine", "address", "subject"):
            marked = shown.filter(pl.col("behaviour").is_in([n for n, b in enumerate(BEHAVIOURS) if b.mark == kind]))
            counted = (
                acts.select(*KEY, "behaviours", "second", mark=f"{kind}_mark")
                .filter(pl.col("behaviours").is_in(marked["behaviours"].implode()), pl.col("mark").is_not_null())
                .group_by(*KEY, "behaviours", "mark")
                .agg(count=pl.len(), first=pl.col("second").min())
            )
            marks.append(counted.join(marked, on="behaviours").select(*_MARKS).cast(_MARKS))
        return Days.merge([Days(hours.join(shown, on="behaviours").select(*_CELLS).cast(_CELLS), pl.concat(marks))])

    @staticmethod
    def merge(parts: "list[Days]") -> "Days":
        """Add up days. Rows come back sorted by person, day and behaviour."""
        both = Days.concat(parts)
        cell, mark = [*KEY, "behaviour", "hour"], [*KEY, "behaviour", "mark"]
        cells = both.cells.group_by(cell).agg(
            pl.col("live").max(), pl.col("count").sum(), pl.col("first").min(), pl.col("last", "size").max()
        )
        marks = both.marks.group_by(mark).agg(pl.col("count").sum(), pl.col("first").min()).sort(mark)
        return Days(cells.sort(cell), keep_first(marks, [*KEY, "behaviour"], MAX_MARKS))

    @staticmethod
    def concat(parts: "list[Days]") -> "Days":
        """Put together days that differ in person or date."""
        parts = parts or [Days()]
        return Days(pl.concat(part.cells for part in parts), pl.concat(part.marks for part in parts))

    def keys(self) -> pl.DataFrame:
        """Return each `person` and `day` once, sorted."""
        return self.cells.select(*KEY).unique().sort(*KEY)

    def only(self, keys: pl.DataFrame) -> "Days":
        """Keep the days that match a row of `keys` in all of its columns."""
        return Days(*(rows.join(keys, on=keys.columns, how="semi") for rows in (self.cells, self.marks)))

    def before(self, cuts: pl.DataFrame) -> "Days":
        """Return days as they stood when hour `cut` began, given `person`, `day` and `cut`.

        Marks are not counted by hour, so their counts are only capped at that of their behaviour.
        """
        cells = self.cells.join(cuts, on=[*KEY]).filter(pl.col("hour") < pl.col("cut")).select(*_CELLS)
        counts = cells.group_by(*KEY, "behaviour").agg(most=pl.col("count").sum())
        marks = self.marks.join(cuts, on=[*KEY]).filter(pl.col("first") // 3600 < pl.col("cut"))
        marks = marks.join(counts, on=[*KEY, "behaviour"]).with_columns(count=pl.min_horizontal("count", "most"))
        return Days(cells, marks.select(*_MARKS))


def behaviours_shown(acts: pl.DataFrame) -> pl.DataFrame:
    """Return a row of `behaviours` and `behaviour` for each bit of each distinct set of behaviours."""
    sets = acts["behaviours"].unique()
    pairs = [(bits, number) for bits in sets for number in range(len(BEHAVIOURS)) if bits >> number & 1]
    return pl.DataFrame(pairs, {"behaviours": pl.UInt64, "behaviour": pl.UInt8}, orient="row")


def keep_first(rows: pl.DataFrame, group: list[str], most: int) -> pl.DataFrame:
    """Keep the first `most` rows of each group, given rows that are sorted by it."""
    return rows.filter(pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift(most)) for name in group))
