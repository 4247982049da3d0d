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
from feditd.stream.vocabulary import upgrades
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

# A stored baseline also serves this many of its own last dates, which late events and labels mostly fall on.
LATE_DAYS = 7
KEPT_DAYS = HORIZON_DAYS + LATE_DAYS

# `hours` has a bit for each hour of the day; `size` is in eighths of a doubling; `marks` counts the hashed values.
_TOTAL = np.dtype(
    [
        ("day", "<i4"),
        ("behaviour", "u1"),
        ("count", "<u4"),
        ("hours", "<u4"),
        ("marks", "<u2"),
        ("size", "<u2"),
        ("vocabulary", "u1"),
    ]
)
_HASHED_VALUE = np.dtype([("day", "<i4"), ("behaviour", "u1"), ("hash", "<i8"), ("cut", "u1")])
_OBJECT = np.dtype([("day", "<i4"), ("behaviour", "u1"), ("hash", "<i8"), ("container", "<i8"), ("bytes", "<i8")])
_TOTALS, _HASHED_VALUES, _OBJECTS = (
    pl.Schema({"person": pl.Int64} | schema_of(layout)) for layout in (_TOTAL, _HASHED_VALUE, _OBJECT)
)


class _Stored(msgspec.Struct, array_like=True, gc=False):
    # Only release 0.1.0 filled the first two.
    short_totals: bytes = b""
    short_values: bytes = b""
    totals: bytes = b""
    hashed_values: bytes = b""
    vocabulary: int = 1  # of the release that wrote it
    objects: bytes = b""


_decode = msgspec.msgpack.Decoder(_Stored).decode


@dataclass(frozen=True)
class Baselines:
    """For any number of people, a row of `totals` for each behaviour of each day, and the days' `hashed_values`
    and `objects`.

    The totals of a day stand together, and so do the objects of each of its behaviours.
    """

    totals: pl.DataFrame = field(default_factory=_TOTALS.to_frame)
    hashed_values: pl.DataFrame = field(default_factory=_HASHED_VALUES.to_frame)
    objects: pl.DataFrame = field(default_factory=_OBJECTS.to_frame)

    @property
    def frames(self) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        return self.totals, self.hashed_values, self.objects

    @staticmethod
    def of(days: Days) -> "Baselines":
        totals = days.totals()
        size = np.rint(np.log2(totals["size"].to_numpy().astype(np.float64) + 1) * 8).astype(np.uint16)
        totals = totals.with_columns(size=size)[_TOTALS.names()]
        return Baselines(totals, days.hashed_values[_HASHED_VALUES.names()], days.objects[_OBJECTS.names()])

    def updated(self, newer: "Baselines") -> "Baselines":
        """Add days, in place of any that are here already."""
        return Baselines.concat([self.without(newer.keys()), newer])

    @staticmethod
    def concat(parts: "list[Baselines]") -> "Baselines":
        frames = zip(*(part.frames for part in parts), strict=True)
        return Baselines(*(pl.concat(alike, rechunk=True) for alike in frames))

    def without(self, keys: pl.DataFrame) -> "Baselines":
        """Leave out the days in `keys`, such as those labelled malicious."""
        present = self.keys()
        gone = present.filter(find(present, keys, KEY) >= 0)
        if gone.is_empty():
            return self
        return Baselines(*(rows.filter(find(rows, gone, KEY) < 0) for rows in self.frames))

    def keys(self) -> pl.DataFrame:
        return Runs(self.totals, KEY).table()

    def newest(self) -> pl.DataFrame:
        """Return each `person` with their latest `day`."""
        return Runs(ordered(self.keys(), KEY), ["person"]).table(day=np.maximum)

    def pack(self, people: pl.DataFrame) -> list[bytes]:
        """Return each person's baseline as bytes, with the last `KEPT_DAYS` dates of it."""
        newest = self.newest()

        def recent(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.filter(rows["day"] > picked(newest["day"], find(rows, newest, ["person"])) - KEPT_DAYS)

        # The days with one value are looked up together, and compress better so.
        values = ordered(recent(self.hashed_values), ["person", "behaviour", "hash", "day"])
        totals, objects = pack(people, recent(self.totals), _TOTAL), pack(people, recent(self.objects), _OBJECT)
        parts = zip(totals, pack(people, values, _HASHED_VALUE), objects, strict=True)
        stored = (msgspec.msgpack.encode(_Stored(b"", b"", a, b, VOCABULARY_VERSION, c)) for a, b, c in parts)
        return [bytes(cramjam.zstd.compress(data, level=1)) for data in stored]

    @staticmethod
    def unpack(people: pl.DataFrame, packed: Sequence[bytes | None]) -> "Baselines":
        """Raises `InputError` for a newer vocabulary."""
        stored = [_decode(cramjam.zstd.decompress(data)) if data else _Stored() for data in packed]
        upgrades.refuse_newer(max((one.vocabulary for one in stored), default=1), "a stored baseline")
        totals = unpack(people, [one.totals for one in stored], _TOTAL)
        values = unpack(people, [one.hashed_values for one in stored], _HASHED_VALUE)
        baselines = Baselines(totals, values, unpack(people, [one.objects for one in stored], _OBJECT))
        if not any(one.short_totals for one in stored):
            return baselines
        totals = unpack(people, [one.short_totals for one in stored], upgrades.SHORT_TOTAL)
        values = unpack(people, [one.short_values for one in stored], upgrades.SHORT_BASELINE_VALUE)
        upgraded = Baselines(upgrades.upgrade_totals(totals), upgrades.upgrade_hashed_values(values))
        return Baselines.concat([baselines, upgraded])
