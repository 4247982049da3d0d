"""Baselines: as much of people's earlier days as later days are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
import polars as pl

from feditd.stream.days import KEY, Days
from feditd.stream.packing import pack, schema_of, unpack
from feditd.stream.peers import HORIZON_DAYS

# `hours` has a bit for each hour of the day; `size` is in eighths of a doubling.
_HABIT = np.dtype(
    [("day", "<i4"), ("behaviour", "u1"), ("count", "<u4"), ("hours", "<u4"), ("marks", "u1"), ("size", "<u2")]
)
_PLACE = np.dtype([("day", "<i4"), ("behaviour", "u1"), ("mark", "<u4")])
_HABITS, _PLACES = (pl.Schema({"person": pl.Int64} | schema_of(layout)) for layout in (_HABIT, _PLACE))
_decode = msgspec.msgpack.Decoder(tuple[bytes, bytes]).decode


@dataclass(frozen=True)
class Baselines:
    """For any number of people, a row of `habits` for each behaviour of each day, and of `places` for each mark."""

    habits: pl.DataFrame = field(default_factory=_HABITS.to_frame)
    places: pl.DataFrame = field(default_factory=_PLACES.to_frame)

    @staticmethod
    def of(days: Days) -> "Baselines":
        group = [*KEY, "behaviour"]
        hours = days.cells.with_columns(hours=pl.lit(2, pl.UInt32).pow(pl.col("hour"))).group_by(group)
        habits = hours.agg(pl.col("count", "hours").sum(), pl.col("size").max()).join(
            days.marks.group_by(group).agg(marks=pl.len()), on=group, how="left"
        )
        size = ((pl.col("size").cast(pl.Float64) + 1).log(2) * 8).round()
        habits = habits.with_columns(pl.col("marks").fill_null(0), size=size)
        return Baselines(habits.select(*_HABITS).cast(_HABITS), days.marks.select(*_PLACES))

    def updated(self, newer: "Baselines") -> "Baselines":
        """Add days, in place of any that are here already."""
        return Baselines.concat([self.without(newer.keys()), newer])

    @staticmethod
    def concat(parts: "list[Baselines]") -> "Baselines":
        return Baselines(pl.concat(part.habits for part in parts), pl.concat(part.places for part in parts))

    def without(self, keys: pl.DataFrame) -> "Baselines":
        """Leave out the days in `keys`, such as those labelled malicious."""
        if keys.is_empty():
            return self
        return Baselines(*(rows.join(keys, on=[*KEY], how="anti") for rows in (self.habits, self.places)))

    def keys(self) -> pl.DataFrame:
        return self.habits.select(*KEY).unique()

    def pack(self, people: pl.DataFrame) -> list[bytes]:
        """Return each person's baseline as bytes, less the days too old to matter to any day after their last."""
        last = self.habits.group_by("person").agg(last=pl.col("day").max())
        habits, places = (
            pack(people, rows.join(last, on="person").filter(pl.col("day") > pl.col("last") - HORIZON_DAYS), layout)
            for rows, layout in ((self.habits, _HABIT), (self.places, _PLACE))
        )
        return [msgspec.msgpack.encode(pair) for pair in zip(habits, places, strict=True)]

    @staticmethod
    def unpack(people: pl.DataFrame, packed: Sequence[bytes | None]) -> "Baselines":
        pairs = [_decode(data) if data else (b"", b"") for data in packed]
        return Baselines(unpack(people, [p[0] for p in pairs], _HABIT), unpack(people, [p[1] for p in pairs], _PLACE))
