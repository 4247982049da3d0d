"""Baselines laid out as arrays, so that the past of thousands of days can be looked up at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from feditd.stream.baselines import Baselines
from feditd.stream.behaviours import BEHAVIOURS, SOURCE_OF
from feditd.stream.peers import HORIZON_DAYS, Peers

WINDOW_DAYS = 90  # active days, within the horizon

Floats = NDArray[np.float32]
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Spans:
    """For each of some days, the slots of the timeline that are its past: from `start`, up to `end`."""

    start: Numbers
    end: Numbers

    @property
    def depth(self) -> Numbers:
        return self.end - self.start

    @property
    def middle(self) -> Numbers:
        """Where the older half, whose habits count as settled, ends."""
        return self.end - self.depth // 2

    def __getitem__(self, rows: Numbers) -> "Spans":
        return Spans(self.start[rows], self.end[rows])


class Timeline:
    """Gives every day in the baselines a slot, by person and then by date."""

    def __init__(self, baselines: Baselines, peers: Peers) -> None:
        habits, places = baselines.habits, baselines.places
        self._people = habits["person"].unique().sort().to_numpy()
        self._slots, slot = np.unique(self._keys(habits), return_inverse=True)
        dates = self._slots & 0xFFFFF
        behaviour = habits["behaviour"].to_numpy()

        # -1 where the behaviour's source was silent: that is missing data, not a day without it.
        self._levels = np.full((len(BEHAVIOURS), WINDOW_DAYS + len(dates)), -1, np.float32)
        self._levels[:, WINDOW_DAYS:] += peers.reporting(dates).T[SOURCE_OF]
        self._levels[behaviour, WINDOW_DAYS + slot] = np.log1p(habits["count"].to_numpy().astype(np.float32))
        self._marks = np.zeros(self._levels.shape, np.uint8)
        self._marks[behaviour, WINDOW_DAYS + slot] = habits["marks"].to_numpy()
        self._sizes = np.zeros(self._levels.shape, np.uint16)
        self._sizes[behaviour, WINDOW_DAYS + slot] = habits["size"].to_numpy()
        self._hours = np.zeros(self._levels.shape, np.uint8)
        self._hours[behaviour, WINDOW_DAYS + slot] = habits["hours"].bitwise_count_ones().to_numpy()

        hours = np.zeros(len(dates), "<u4")
        np.bitwise_or.at(hours, slot, habits["hours"].to_numpy())
        # Someone who often works at nine is not out of their hours at eight.
        hours |= (hours << 1) | (hours >> 1) | (hours >> 23) | (hours << 23)
        active = np.unpackbits(hours.view(np.uint8).reshape(-1, 4), axis=1, count=24, bitorder="little")
        self._by_hour = _running(active)
        self._by_weekday = _running(np.eye(7, dtype=np.uint8)[dates % 7])

        self._series = places.select("person", "behaviour", "mark").unique().with_row_index("series")
        self._visits = np.sort(self._series_of(places) + np.searchsorted(self._slots, self._keys(places)))

    def spans(self, days: pl.DataFrame) -> Spans:
        """Find the past of each `person` and `day`. It never includes that day or a later one."""
        keys = self._keys(days)
        end = np.searchsorted(self._slots, keys)
        start = np.maximum(np.searchsorted(self._slots, keys - HORIZON_DAYS), end - WINDOW_DAYS)
        return Spans(np.where(np.isin(days["person"].to_numpy(), self._people), start, end), end)

    def levels(self, spans: Spans, behaviours: Numbers) -> Floats:
        """Return rows of log(1 + count) on earlier days, the latest last, with -1 where nothing is known."""
        levels: Floats = sliding_window_view(self._levels, WINDOW_DAYS, axis=1)[behaviours, spans.end]
        levels[np.arange(WINDOW_DAYS, 0, -1) > spans.depth[:, None]] = -1
        return levels

    def marks_sizes_and_hours(self, spans: Spans, behaviours: Numbers) -> list[Floats]:
        """Return the number of marks, the largest size and the number of hours; valid where `levels` is known."""
        windows = (sliding_window_view(a, WINDOW_DAYS, axis=1) for a in (self._marks, self._sizes, self._hours))
        return [window[behaviours, spans.end].astype(np.float32) for window in windows]

    def days_by_hour(self, spans: Spans) -> NDArray[np.int32]:
        """Count the earlier days with any activity in or next to each hour."""
        return self._by_hour[spans.end] - self._by_hour[spans.start]

    def days_by_weekday(self, spans: Spans) -> NDArray[np.int32]:
        """Count the earlier days by their day number modulo 7."""
        return self._by_weekday[spans.end] - self._by_weekday[spans.start]

    def visits(self, marks: pl.DataFrame, spans: Spans) -> tuple[Numbers, Numbers]:
        """Count the earlier days with each `person`, `behaviour` and `mark`: all of them, and the settled ones."""
        series = self._series_of(marks)
        start, middle, end = (
            np.searchsorted(self._visits, series + at) for at in (spans.start, spans.middle, spans.end)
        )
        return end - start, middle - start

    def unsettled_visits(
        self, days: pl.DataFrame, spans: Spans, behaviour: int, lengths: Sequence[int]
    ) -> list[Numbers]:
        """For each of `lengths`, count the last days that had a behaviour's most frequent mark that is not settled."""
        theirs = self._series.filter(behaviour=behaviour).select("person", "series")
        pairs = days.select("person").with_row_index("row").join(theirs, on="person")
        row, series = pairs["row"].to_numpy(), pairs["series"].cast(pl.Int64).to_numpy() << 32
        spans = spans[row]
        start, middle, end = (
            np.searchsorted(self._visits, series + at) for at in (spans.start, spans.middle, spans.end)
        )
        recent = (np.searchsorted(self._visits, series + np.maximum(spans.end - n, spans.middle)) for n in lengths)
        most = np.zeros((len(lengths), days.height), np.int64)
        for counts, at in zip(most, recent, strict=True):
            np.maximum.at(counts, row, (end - at) * (middle == start))
        return list(most)

    def _keys(self, rows: pl.DataFrame) -> Numbers:
        return np.asarray((np.searchsorted(self._people, rows["person"].to_numpy()) << 20) + rows["day"].to_numpy())

    def _series_of(self, rows: pl.DataFrame) -> Numbers:
        found = rows.join(self._series, on=["person", "behaviour", "mark"], how="left", maintain_order="left")
        return np.asarray(found["series"].cast(pl.Int64).fill_null(-1).to_numpy() << 32)


def _running(rows: NDArray[np.uint8]) -> NDArray[np.int32]:
    total = np.zeros((len(rows) + 1, rows.shape[1]), np.int32)
    np.cumsum(rows, axis=0, out=total[1:])
    return total
