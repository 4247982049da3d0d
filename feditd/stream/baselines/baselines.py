"""Baselines: as much of people's earlier days as later days are compared with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
import polars as pl

from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.baselines.stored import (
    HASHED_VALUES,
    OBJECTS,
    TOTALS,
    Frames,
    Stored,
    columns_of,
    compressed,
    decode_stored,
    frames_of,
)
from feditd.stream.columnar.grouping import Runs, find, ordered, picked
from feditd.stream.days.days import KEY, Days

# A stored baseline also serves this many of its own last dates, which late events and labels mostly fall on.
LATE_DAYS = 7
KEPT_DAYS = HORIZON_DAYS + LATE_DAYS
_PACKED_EVERY_DAYS = 14  # each person's on a date of their own; in between, days are appended


@dataclass(frozen=True)
class Baselines:
    """For any number of people, a row of `totals` for each behaviour of each day, and the days' `hashed_values`
    and `objects`.

    The totals of a day stand together, and so do the objects of each of its behaviours.
    """

    totals: pl.DataFrame = field(default_factory=TOTALS.to_frame)
    hashed_values: pl.DataFrame = field(default_factory=HASHED_VALUES.to_frame)
    objects: pl.DataFrame = field(default_factory=OBJECTS.to_frame)

    @property
    def frames(self) -> Frames:
        return self.totals, self.hashed_values, self.objects

    @staticmethod
    def of(days: Days) -> "Baselines":
        totals = days.totals()
        size = np.rint(np.log2(totals["size"].to_numpy().astype(np.float64) + 1) * 8).astype(np.uint16)
        totals = totals.with_columns(size=size)[TOTALS.names()]
        return Baselines(totals, days.hashed_values[HASHED_VALUES.names()], days.objects[OBJECTS.names()])

    def updated(self, newer: "Baselines") -> "Baselines":
        """Add days, in place of any that are here already."""
        return Baselines.concat([self.without(newer.keys()), newer])

    @staticmethod
    def concat(parts: "list[Baselines]") -> "Baselines":
        """Nothing is copied until a column is read."""
        return Baselines(*map(pl.concat, zip(*(part.frames for part in parts), strict=True)))

    def without(self, keys: pl.DataFrame) -> "Baselines":
        """Leave out the days in `keys`, such as those labelled malicious."""
        present = self.keys() if keys.height else keys
        gone = present.filter(find(present, keys, KEY) >= 0)
        if gone.is_empty():
            return self
        return Baselines(*(rows.filter(find(rows, gone, KEY) < 0) for rows in self.frames))

    def only(self, people: pl.DataFrame) -> "Baselines":
        return Baselines(*(rows.filter(find(rows, people, ["person"]) >= 0) for rows in self.frames))

    def keys(self) -> pl.DataFrame:
        return Runs(self.totals, KEY).table()

    def newest(self) -> pl.DataFrame:
        """Return each `person` with their latest `day`."""
        return Runs(ordered(self.keys(), KEY), ["person"]).table(day=np.maximum)

    def spans(self, people: pl.DataFrame) -> list[tuple[int, int]]:
        """Return the first and the last date of each of `people`, or zeros."""
        days = ordered(self.keys(), KEY)
        spans = Runs(days.with_columns(last="day"), ["person"]).table(day=np.minimum, last=np.maximum)
        at = find(people, spans, ["person"])
        return list(zip(picked(spans["day"], at).tolist(), picked(spans["last"], at).tolist(), strict=True))

    def pack(self, people: pl.DataFrame) -> list[bytes]:
        """Return each person's baseline as bytes, with the last `KEPT_DAYS` dates of it."""
        spans = self.spans(people)
        oldest = np.array([last - KEPT_DAYS for _, last in spans], np.int32)
        totals, values, objects = self.frames
        if any(last - first >= KEPT_DAYS for first, last in spans):
            totals, values, objects = (
                rows.filter(rows["day"] > picked(oldest, find(rows, people, ["person"]))) for rows in self.frames
            )
        # The days with one value are looked up together, and compress better so.
        parts = columns_of(people, (totals, ordered(values, ["person", "behaviour", "hash", "day"]), objects))
        packed = []
        for person, (first, last), columns in zip(people["person"], spans, parts, strict=True):
            # A short baseline is packed again sooner, since a few more days change it much.
            through = last + min((person - last) % _PACKED_EVERY_DAYS, (last - first) // 4)
            stored = Stored(newest=last, append_through=through, earlier=compressed(columns))
            packed.append(msgspec.msgpack.encode(stored))
        return packed

    def append_to(self, people: pl.DataFrame, packed: Sequence[bytes | None]) -> list[bytes | None]:
        """Add these days to stored baselines without unpacking them. `None` stands for one that must be packed anew."""
        theirs = zip(map(decode_stored, packed), self.spans(people), columns_of(people, self.frames), strict=True)
        return [
            msgspec.msgpack.encode(stored.appended(columns, last)) if stored.takes(first, last) else None
            for stored, (first, last), columns in theirs
        ]

    @staticmethod
    def unpack(people: pl.DataFrame, packed: Sequence[bytes | None]) -> "Baselines":
        """Raises `InputError` for a newer vocabulary."""
        return Baselines(*frames_of(people, packed))
