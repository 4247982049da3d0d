"""Days: what each person did on one local date.

Days merge only by sum, minimum, maximum and smallest hashes, so the result depends neither on the order of events nor
on how they were batched, and a day's size is bounded however many events arrive.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import Runs, find, ordered
from feditd.stream.columnar.packing import bytes_of, schema_of
from feditd.stream.days.objects import TOUCHES, unpack_objects
from feditd.stream.identity.hashed_values import match_short_hashes
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, VOCABULARY_VERSION

MAX_HASHED_VALUES = 4096  # for each behaviour of a day
MAX_OBJECTS = 16_384  # likewise
_LARGEST_SIZE = 1 << 40  # so that no sum of bytes overflows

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
# One machine, address, site, recipient or program with which a behaviour was seen. `cut` is 1 on a behaviour's last
# row if larger hashes may have been left out.
HASHED_VALUE = np.dtype([("behaviour", "u1"), ("hash", "<i8"), ("count", "<u4"), ("first", "<i4"), ("cut", "u1")])
# One object that a behaviour touched. An event's bytes are shared among its objects.
OBJECT = np.dtype([("behaviour", "u1"), ("hash", "<i8"), ("container", "<i8"), ("first", "<i4"), ("bytes", "<i8")])

_CELLS = pl.Schema(KEY | {"vocabulary": pl.UInt8()} | schema_of(CELL))
_HASHED_VALUES = pl.Schema(KEY | schema_of(HASHED_VALUE))
_OBJECTS = pl.Schema(KEY | schema_of(OBJECT))
_KINDS = ("machine", "address", "subject")
_KIND_OF = np.array([_KINDS.index(behaviour.remembers) if behaviour.remembers else -1 for behaviour in BEHAVIOURS])


@dataclass(frozen=True)
class Days:
    """Any number of people's days, in columns. All frames start with `person` and `day`.

    The rows of a day stand together, sorted by behaviour and then by hour or hash. Each cell has its day's
    `vocabulary`: the oldest that counted any of the day's events. A newer behaviour is unknown on that day, not zero.
    """

    cells: pl.DataFrame = field(default_factory=_CELLS.to_frame)
    hashed_values: pl.DataFrame = field(default_factory=_HASHED_VALUES.to_frame)
    objects: pl.DataFrame = field(default_factory=_OBJECTS.to_frame)

    @property
    def frames(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        return self.cells, self.hashed_values, self.objects

    @staticmethod
    def fold(classified: pl.DataFrame, *onto: "Days") -> "Days":
        """Count classified events into the days that they belong to, in addition to `onto`."""
        shown = behaviours_shown(classified)
        event, second = shown["event"].to_numpy(), shown["second"].to_numpy()
        ones = np.ones(len(event), np.uint32)
        common = {name: shown[name].to_numpy() for name in BY_BEHAVIOUR}
        cells = common | {
            "vocabulary": classified["vocabulary"].fill_null(VOCABULARY_VERSION).to_numpy()[event],
            "hour": (second // 3600).astype(np.uint8),
            "live": classified["live"].to_numpy().view(np.uint8)[event],
            "count": ones,
            "first": second,
            "last": second,
            "size": classified["size"].fill_null(0).to_numpy().astype(np.float32)[event],
        }
        kinds, values = _KIND_OF[common["behaviour"]], []
        for number, kind in enumerate(_KINDS):
            hashes = classified[f"{kind}_mark"]
            at = np.flatnonzero((kinds == number) & hashes.is_not_null().to_numpy()[event])
            own = {"hash": hashes.fill_null(0).to_numpy()[event[at]], "count": ones[at], "first": second[at]}
            rows = {name: column[at] for name, column in common.items()} | own
            values.append(pl.DataFrame(rows | {"cut": np.zeros(len(at), np.uint8)}))
        objects = _objects(classified, shown)
        return Days.merge(
            [*onto, Days(pl.DataFrame({name: cells[name] for name in _CELLS}), pl.concat(values), objects)]
        )

    @staticmethod
    def merge(parts: "list[Days]") -> "Days":
        """Add up days. Rows come back sorted by person, day and behaviour."""
        both = Days.concat(parts)
        cell, value = [*BY_BEHAVIOUR, "hour"], [*BY_BEHAVIOUR, "hash"]
        cells = ordered(both.cells, cell)
        days = Runs(cells, KEY)
        cells = Runs(cells, cell).table(
            live=np.maximum, count=np.add, first=np.minimum, last=np.maximum, size=np.maximum
        )
        oldest = np.repeat(days.reduce(np.minimum, "vocabulary"), Runs(cells, KEY).lengths)
        (values,) = match_short_hashes([both.hashed_values], BY_BEHAVIOUR)
        values = Runs(ordered(values, value), value).table(count=np.add, first=np.minimum, cut=np.maximum)
        objects = Runs(ordered(both.objects, value), value).table(container=np.minimum, first=np.minimum, bytes=np.add)
        cells = cells.insert_column(len(KEY), pl.Series("vocabulary", oldest))
        return Days(cells, _bounded(values), keep_first(objects, BY_BEHAVIOUR, MAX_OBJECTS))

    @staticmethod
    def concat(parts: "list[Days]") -> "Days":
        """Put together days that differ in person or date."""
        parts = parts or [Days()]
        return Days(*map(pl.concat, zip(*(part.frames for part in parts), strict=True)))

    def keys(self) -> pl.DataFrame:
        """Return each `person` and `day` once, sorted."""
        return ordered(Runs(self.cells, KEY).table(), KEY)

    def only(self, keys: pl.DataFrame) -> "Days":
        """Keep the days that match a row of `keys` in all of its columns."""
        return Days(*(rows.filter(find(rows, keys, keys.columns) >= 0) for rows in self.frames))

    def totals(self) -> pl.DataFrame:
        """Return a row for each behaviour of each day: its `count`, largest `size` and `vocabulary`, the number of
        its hashed values as `marks`, and `hours` with a bit for each hour that had it.
        """
        cells, values = Runs(self.cells, BY_BEHAVIOUR), Runs(self.hashed_values, BY_BEHAVIOUR)
        totals = cells.table(count=np.add, size=np.maximum, vocabulary=np.minimum)
        distinct = np.zeros(totals.height, np.uint16)
        distinct[find(values.table(), totals, BY_BEHAVIOUR)] = values.lengths
        hours = cells.reduce(np.bitwise_or, np.uint32(1) << self.cells["hour"].to_numpy())
        return totals.hstack([pl.Series("marks", distinct), pl.Series("hours", hours)])

    def before(self, cuts: pl.DataFrame) -> "Days":
        """Return days as they stood when hour `cut` began, given `person`, `day` and `cut`.

        Hashed values are not counted by hour, so their counts are only capped at that of their behaviour.
        """
        cuts = cuts.rename({"cut": "until"})
        cells, values, objects = (rows.join(cuts, [*KEY], maintain_order="left") for rows in self.frames)
        cells = cells.filter(pl.col("hour") < pl.col("until")).select(*_CELLS)
        counts = cells.group_by(*KEY, "behaviour").agg(most=pl.col("count").sum())
        values, objects = (rows.filter(pl.col("first") // 3600 < pl.col("until")) for rows in (values, objects))
        values = values.join(counts, BY_BEHAVIOUR, maintain_order="left")
        values = values.with_columns(count=pl.min_horizontal("count", "most"))
        return Days(cells, values.select(*_HASHED_VALUES), objects.select(*_OBJECTS))


def _objects(classified: pl.DataFrame, shown: pl.DataFrame) -> pl.DataFrame:
    counts, hashes, containers = unpack_objects(classified["objects"])
    event, behaviour = shown["event"].to_numpy(), shown["behaviour"].to_numpy()
    rows = np.repeat(np.arange(len(event)), counts[event] * TOUCHES[behaviour])
    event = event[rows]
    at = (counts.cumsum() - counts)[event] + np.arange(len(rows)) - np.searchsorted(rows, rows)
    sizes = classified["size"].fill_null(0).clip(0, _LARGEST_SIZE).to_numpy()
    own = {"hash": hashes[at], "container": containers[at], "first": shown["second"].to_numpy()[rows]}
    columns = {name: shown[name].to_numpy()[rows] for name in BY_BEHAVIOUR} | own
    return pl.DataFrame(columns | {"bytes": sizes[event] // counts[event]})


def _bounded(values: pl.DataFrame) -> pl.DataFrame:
    """End each behaviour's sorted values at their first cut or at the bound, so none is missing below the last."""
    runs, places, cut = Runs(values, BY_BEHAVIOUR), np.arange(values.height), values["cut"].to_numpy()
    if not cut.any() and runs.lengths.max(initial=0) <= MAX_HASHED_VALUES:
        return values
    bounds = np.where(runs.lengths > MAX_HASHED_VALUES, runs.starts + MAX_HASHED_VALUES - 1, values.height)
    first_cuts = runs.reduce(np.minimum, np.where(cut, places, values.height))
    last = np.repeat(np.minimum(bounds, first_cuts), runs.lengths)
    return values.with_columns(cut=(places == last).view(np.uint8)).filter(places <= last)


def behaviours_shown(classified: pl.DataFrame) -> pl.DataFrame:
    """Return `person`, `day`, `behaviour` and `second` for each behaviour of each event, whose place is `event`."""
    shown = classified["behaviours"]
    event = np.repeat(np.arange(classified.height), shown.bin.size().to_numpy())
    behaviours = bytes_of(shown)
    columns = {name: classified[name].to_numpy()[event] for name in (*KEY, "second")}
    return pl.DataFrame(columns | {"behaviour": behaviours, "event": event})


def keep_first(rows: pl.DataFrame, group: Sequence[str], most: int) -> pl.DataFrame:
    """Keep the first `most` rows of each group, given rows that are sorted by it."""
    runs = Runs(rows, group)
    kept = np.arange(rows.height) < np.repeat(runs.starts + most, runs.lengths)
    return rows if kept.all() else rows.filter(kept)
