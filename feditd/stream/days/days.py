"""Days: what each person did on one local date.

Days merge only by sum, minimum, maximum and smallest-k, so the result depends neither on the order of events nor on
how they were batched, and a day's size is bounded however many events arrive.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import Runs, find, ordered
from feditd.stream.columnar.packing import schema_of
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

MAX_MARKS = 32  # for each behaviour of a day

KEY = pl.Schema({"person": pl.Int64, "day": pl.Int32})
BY_BEHAVIOUR = (*KEY, "behaviour")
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
_MARK_KINDS = ("machine", "address", "subject")
_KIND_OF = np.array([_MARK_KINDS.index(behaviour.remembers) if behaviour.remembers else -1 for behaviour in BEHAVIOURS])


@dataclass(frozen=True)
class Days:
    """Any number of people's days, in columns. Both frames start with `person` and `day`.

    The rows of a day stand together, sorted by behaviour and then by hour or mark.
    """

    cells: pl.DataFrame = field(default_factory=_CELLS.to_frame)
    marks: pl.DataFrame = field(default_factory=_MARKS.to_frame)

    @staticmethod
    def fold(classified: pl.DataFrame, *onto: "Days") -> "Days":
        """Count acts into the days that they belong to, in addition to `onto`."""
        shown = behaviours_shown(classified)
        act, second = shown["act"].to_numpy(), shown["second"].to_numpy()
        ones = np.ones(len(act), np.uint32)
        common = {name: shown[name].to_numpy() for name in BY_BEHAVIOUR}
        cells = common | {
            "hour": (second // 3600).astype(np.uint8),
            "live": classified["live"].to_numpy().view(np.uint8)[act],
            "count": ones,
            "first": second,
            "last": second,
            "size": classified["size"].fill_null(0).to_numpy().astype(np.float32)[act],
        }
        kinds, marks = _KIND_OF[common["behaviour"]], []
        for number, kind in enumerate(_MARK_KINDS):
            mark = classified[f"{kind}_mark"]
            at = np.flatnonzero((kinds == number) & mark.is_not_null().to_numpy()[act])
            own = {"mark": mark.fill_null(0).to_numpy()[act[at]], "count": ones[at], "first": second[at]}
            marks.append(pl.DataFrame({name: column[at] for name, column in common.items()} | own))
        return Days.merge([*onto, Days(pl.DataFrame(cells), pl.concat(marks))])

    @staticmethod
    def merge(parts: "list[Days]") -> "Days":
        """Add up days. Rows come back sorted by person, day and behaviour."""
        both = Days.concat(parts)
        cell, mark = [*BY_BEHAVIOUR, "hour"], [*BY_BEHAVIOUR, "mark"]
        cells = Runs(ordered(both.cells, cell), cell).table(
            live=np.maximum, count=np.add, first=np.minimum, last=np.maximum, size=np.maximum
        )
        marks = Runs(ordered(both.marks, mark), mark).table(count=np.add, first=np.minimum)
        return Days(cells, keep_first(marks, BY_BEHAVIOUR, MAX_MARKS))

    @staticmethod
    def concat(parts: "list[Days]") -> "Days":
        """Put together days that differ in person or date."""
        parts = parts or [Days()]
        return Days(pl.concat(part.cells for part in parts), pl.concat(part.marks for part in parts))

    def keys(self) -> pl.DataFrame:
        """Return each `person` and `day` once, sorted."""
        return ordered(Runs(self.cells, KEY).table(), KEY)

    def only(self, keys: pl.DataFrame) -> "Days":
        """Keep the days that match a row of `keys` in all of its columns."""
        return Days(*(rows.filter(find(rows, keys, keys.columns) >= 0) for rows in (self.cells, self.marks)))

    def totals(self) -> pl.DataFrame:
        """Return a row for each behaviour of each day: its `count`, largest `size`, number of `marks`, and `hours`
        with a bit for each hour that had it.
        """
        cells = Runs(self.cells, BY_BEHAVIOUR)
        totals, marks = cells.table(count=np.add, size=np.maximum), Runs(self.marks, BY_BEHAVIOUR)
        marked = np.zeros(totals.height, np.uint8)
        marked[find(marks.table(), totals, BY_BEHAVIOUR)] = marks.lengths
        hours = cells.reduce(np.bitwise_or, np.uint32(1) << self.cells["hour"].to_numpy())
        return totals.hstack([pl.Series("marks", marked), pl.Series("hours", hours)])

    def before(self, cuts: pl.DataFrame) -> "Days":
        """Return days as they stood when hour `cut` began, given `person`, `day` and `cut`.

        Marks are not counted by hour, so their counts are only capped at that of their behaviour.
        """
        cells, marks = (rows.join(cuts, on=[*KEY], maintain_order="left") for rows in (self.cells, self.marks))
        cells = cells.filter(pl.col("hour") < pl.col("cut")).select(*_CELLS)
        counts = cells.group_by(*KEY, "behaviour").agg(most=pl.col("count").sum())
        marks = marks.filter(pl.col("first") // 3600 < pl.col("cut")).join(counts, BY_BEHAVIOUR, maintain_order="left")
        return Days(cells, marks.with_columns(count=pl.min_horizontal("count", "most")).select(*_MARKS))


def behaviours_shown(classified: pl.DataFrame) -> pl.DataFrame:
    """Return `person`, `day`, `behaviour` and `second` for each behaviour of each act, whose place is `act`."""
    shown = classified["behaviours"]
    act = np.repeat(np.arange(classified.height), shown.bin.size().to_numpy())
    behaviours = shown.cast(pl.List(pl.UInt8)).explode().drop_nulls().to_numpy()
    columns = {name: classified[name].to_numpy()[act] for name in (*KEY, "second")}
    return pl.DataFrame(columns | {"behaviour": behaviours, "act": act})


def keep_first(rows: pl.DataFrame, group: Sequence[str], most: int) -> pl.DataFrame:
    """Keep the first `most` rows of each group, given rows that are sorted by it."""
    runs = Runs(rows, group)
    kept = np.arange(rows.height) < np.repeat(runs.starts + most, runs.lengths)
    return rows if kept.all() else rows.filter(kept)
