"""Baselines: as much of people's earlier days as later days are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cramjam
import msgspec
import numpy as np
import polars as pl

from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.columnar.grouping import Runs, find, ordered, picked
from feditd.stream.columnar.packing import pack, schema_of, unpack
from feditd.stream.days.days import KEY, Days

# A stored baseline also serves this many of its own last dates, which late events and labels mostly fall on.
LATE_DAYS = 7
KEPT_DAYS = HORIZON_DAYS + LATE_DAYS

# `hours` has a bit for each hour of the day; `size` is in eighths of a doubling.
_HABIT = np.dtype(
    [("day", "<i4"), ("behaviour", "u1"), ("count", "<u4"), ("hours", "<u4"), ("marks", "u1"), ("size", "<u2")]
)
_PLACE = np.dtype([("day", "<i4"), ("behaviour", "u1"), ("mark", "<u4")])
_HABITS, _PLACES = (pl.Schema({"person": pl.Int64} | schema_of(layout)) for layout in (_HABIT, _PLACE))
_decode = msgspec.msgpack.Decoder(tuple[bytes, bytes]).decode


@dataclass(frozen=True)
class Baselines:
    """For any number of people, a row of `habits` for each behaviour of each day, and of `places` for each mark.

    The habits of a day stand together.
    """

    habits: pl.DataFrame = field(default_factory=_HABITS.to_frame)
    places: pl.DataFrame = field(default_factory=_PLACES.to_frame)

    @staticmethod
    def of(days: Days) -> "Baselines":
        habits = days.totals()
        size = np.rint(np.log2(habits["size"].to_numpy().astype(np.float64) + 1) * 8).astype(np.uint16)
        return Baselines(habits.with_columns(size=size)[_HABITS.names()], days.marks[_PLACES.names()])

    def updated(self, newer: "Baselines") -> "Baselines":
        """Add days, in place of any that are here already."""
        return Baselines.concat([self.without(newer.keys()), newer])

    @staticmethod
    def concat(parts: "list[Baselines]") -> "Baselines":
        habits, places = [part.habits for part in parts], [part.places for part in parts]
        return Baselines(pl.concat(habits, rechunk=True), pl.concat(places, rechunk=True))

    def without(self, keys: pl.DataFrame) -> "Baselines":
        """Leave out the days in `keys`, such as those labelled malicious."""
        present = self.keys()
        gone = present.filter(find(present, keys, KEY) >= 0)
        if gone.is_empty():
            return self
        return Baselines(*(rows.filter(find(rows, gone, KEY) < 0) for rows in (self.habits, self.places)))

    def keys(self) -> pl.DataFrame:
        return Runs(self.habits, KEY).table()

    def newest(self) -> pl.DataFrame:
        """Return each `person` with their latest `day`."""
        return Runs(ordered(self.keys(), KEY), ["person"]).table(day=np.maximum)

    def pack(self, people: pl.DataFrame) -> list[bytes]:
        """Return each person's baseline as bytes, with the last `KEPT_DAYS` dates of it."""
        newest = self.newest()

        def recent(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.filter(rows["day"] > picked(newest["day"], find(rows, newest, ["person"])) - KEPT_DAYS)

        # The visits to one place are looked up together.
        places = ordered(recent(self.places), ["person", "behaviour", "mark", "day"])
        pairs = zip(pack(people, recent(self.habits), _HABIT), pack(people, places, _PLACE), strict=True)
        return [bytes(cramjam.zstd.compress(msgspec.msgpack.encode(pair), level=1)) for pair in pairs]

    @staticmethod
    def unpack(people: pl.DataFrame, packed: Sequence[bytes | None]) -> "Baselines":
        pairs = [_decode(cramjam.zstd.decompress(data)) if data else (b"", b"") for data in packed]
        return Baselines(unpack(people, [p[0] for p in pairs], _HABIT), unpack(people, [p[1] for p in pairs], _PLACE))
