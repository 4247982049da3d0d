"""Matches: what a day keeps for rules on single events. Like the rest of a day, they merge in any order.

They hold keyed hashes and no readable value, so they may outlive the events.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import Runs, find, ordered
from feditd.stream.columnar.packing import pack, schema_of, unpack
from feditd.stream.days.days import KEY, keep_first

# The fields whose values a rule may compare. Stored rows hold these, in this order.
COMPARED = ("address", "country", "network", "device", "client", "operation", "host", "target", "grantee", "label")
# What the matcher adds to a classified event: the conditions that it matches, and its hashed values.
MATCHED = pl.Schema({"conditions": pl.List(pl.Int64)} | {f"{name}_hash": pl.Int64 for name in COMPARED})
MOST_ROWS, MOST_VALUES = 1024, 1024  # of a day, for each condition and each field

# A day's events that match one condition and are alike in their hashed values, which are 0 where there is none.
# `behaviour` is the last that they show, which is the most specific. `first` and `last` are seconds of the day.
_ALIKE = [("condition", "<i8"), ("behaviour", "u1"), *((name, "<i8") for name in COMPARED)]
_ROW = np.dtype([*_ALIKE, ("count", "<u4"), ("first", "<i4"), ("last", "<i4")])
# A value of an event that did not fail, whether it matched or not. `field` is its place in `COMPARED`.
_VALUE = np.dtype([("field", "u1"), ("hash", "<i8")])
_ROWS, _VALUES = (pl.Schema(KEY | schema_of(layout)) for layout in (_ROW, _VALUE))
_ROW_KEY = [*KEY, *(name for name, _ in _ALIKE)]


class Stored(Protocol):
    matches: bytes
    field_values: bytes


@dataclass(frozen=True)
class Matches:
    """Of any number of people's days. Both frames start with `person` and `day`."""

    rows: pl.DataFrame = field(default_factory=_ROWS.to_frame)
    values: pl.DataFrame = field(default_factory=_VALUES.to_frame)

    @staticmethod
    def of(classified: pl.DataFrame, *onto: "Matches") -> "Matches":
        """Count events that have the columns of `MATCHED`, in addition to `onto`."""
        return Matches.merge([*onto, Matches(_rows(classified), _values(classified))])

    @staticmethod
    def merge(parts: "Sequence[Matches]") -> "Matches":
        rows, values = pl.concat(part.rows for part in parts), pl.concat(part.values for part in parts)
        if rows.height:
            rows = Runs(ordered(rows, _ROW_KEY), _ROW_KEY).table(count=np.add, first=np.minimum, last=np.maximum)
            rows = keep_first(rows, [*KEY, "condition"], MOST_ROWS)
        if values.height:
            values = keep_first(Runs(ordered(values, _VALUES), _VALUES).table(), [*KEY, "field"], MOST_VALUES)
        return Matches(rows, values)

    def only(self, keys: pl.DataFrame) -> "Matches":
        """Keep the days that match a row of `keys` in all of its columns."""
        return Matches(*(rows.filter(find(rows, keys, keys.columns) >= 0) for rows in (self.rows, self.values)))

    @staticmethod
    def unpack(keys: pl.DataFrame, records: Sequence[Stored]) -> "Matches":
        """A damaged record gives nothing."""
        rows, values = (
            [getattr(one, name) if is_whole(one) else b"" for one in records] for name in ("matches", "field_values")
        )
        return Matches(unpack(keys, rows, _ROW), unpack(keys, values, _VALUE))

    def store_in(self, keys: pl.DataFrame, records: Sequence[Stored]) -> None:
        packed = zip(records, pack(keys, self.rows, _ROW), pack(keys, self.values, _VALUE), strict=True)
        for record, rows, values in packed:
            record.matches, record.field_values = rows, values


def is_whole(record: Stored) -> bool:
    return not (len(record.matches) % _ROW.itemsize or len(record.field_values) % _VALUE.itemsize)


def count_matches(keys: pl.DataFrame, old: Sequence[Stored], new: Sequence[Stored], classified: pl.DataFrame) -> None:
    """Give the `new` record of each of `keys` the matches of its `old` one and of the events."""
    for before, after in zip(old, new, strict=True):
        after.matches, after.field_values = before.matches, before.field_values
    added = Matches(_rows(classified), _values(classified))
    places = np.union1d(find(added.rows, keys, KEY), find(added.values, keys, KEY))
    if len(places):
        changed, records = keys[places], [new[place] for place in places]
        Matches.merge([Matches.unpack(changed, records), added]).store_in(changed, records)


def _rows(classified: pl.DataFrame) -> pl.DataFrame:
    if classified["conditions"].null_count() == classified.height:
        return _ROWS.to_frame()
    matched = classified[[*KEY, "second", "behaviours", *MATCHED]].drop_nulls("conditions").explode("conditions")
    columns = {name: matched[name] for name in KEY} | {
        "condition": matched["conditions"],
        "behaviour": matched["behaviours"].bin.tail(1).bin.reinterpret(dtype=pl.UInt8),
        **{name: matched[f"{name}_hash"].fill_null(0) for name in COMPARED},
        "count": np.ones(matched.height, np.uint32),
    }
    return pl.DataFrame(columns | dict.fromkeys(("first", "last"), matched["second"]))


def _values(classified: pl.DataFrame) -> pl.DataFrame:
    parts = [_VALUES.to_frame()]
    for number, name in enumerate(COMPARED):
        if (hashes := classified[f"{name}_hash"]).null_count() < classified.height:
            kept = pl.DataFrame([*classified[KEY.names()], hashes.alias("hash")])
            kept = kept.filter(hashes.is_not_null() & ~classified["failed"]).unique()
            parts.append(kept.insert_column(len(KEY), pl.Series("field", np.full(kept.height, number, np.uint8))))
    return pl.concat(parts)
