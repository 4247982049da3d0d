"""Baselines laid out as arrays, so that the past of thousands of days can be looked up at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.peers import HORIZON_DAYS, Peers
from feditd.stream.columnar.grouping import Numbers, Runs, find, ordered
from feditd.stream.days.days import KEY
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SOURCE_OF

WINDOW_DAYS = 90  # active days, within the horizon
# Row n is true for the last n places of a window.
LATEST = np.arange(WINDOW_DAYS, 0, -1) <= np.arange(WINDOW_DAYS + 1)[:, None]

Floats = NDArray[np.float32]
_SERIES = ("person", "behaviour", "mark")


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
        keys = ordered(baselines.keys(), KEY)
        self._people = np.unique(keys["person"].to_numpy())
        self._slots, slot = self._keys(keys), find(habits, keys, KEY)
        dates = keys["day"].to_numpy()
        self._dates = np.append(dates, 0)

        # -1 where the behaviour's source was silent: that is missing data, not a day without it.
        self._levels = np.full((len(BEHAVIOURS), WINDOW_DAYS + len(dates)), -1, np.float32)
        self._levels[:, WINDOW_DAYS:] += np.ascontiguousarray(peers.reporting(dates).T)[SOURCE_OF]
        self._marks = np.zeros(self._levels.shape, np.uint8)
        self._sizes = np.zeros(self._levels.shape, np.uint16)
        self._hours = np.zeros(self._levels.shape, np.uint8)
        at = habits["behaviour"].to_numpy().astype(np.int64) * self._levels.shape[1] + slot + WINDOW_DAYS
        self._levels.ravel()[at] = np.log1p(habits["count"].to_numpy().astype(np.float32))
        self._marks.ravel()[at] = habits["marks"].to_numpy()
        self._sizes.ravel()[at] = habits["size"].to_numpy()
        self._hours.ravel()[at] = np.bitwise_count(habits["hours"].to_numpy())

        days, hours = Runs(habits, KEY), np.zeros(len(dates), "<u4")
        hours[slot[days.starts]] = days.reduce(np.bitwise_or, "hours")
        # Someone who often works at nine is not out of their hours at eight.
        hours |= (hours << 1) | (hours >> 1) | (hours >> 23) | (hours << 23)
        active = np.unpackbits(hours.view(np.uint8).reshape(-1, 4), axis=1, count=24, bitorder="little")
        self._by_hour = _running(active)
        self._by_weekday = _running(np.eye(7, dtype=np.uint8)[dates % 7])

        visited = Runs(places, _SERIES)
        self._series = Runs(ordered(heads := visited.table(), _SERIES), _SERIES).table()
        series = np.repeat(find(heads, self._series, _SERIES) << 32, visited.lengths)
        self._visits = np.sort(series + places["day"].to_numpy())

    def spans(self, days: pl.DataFrame) -> Spans:
        """Find the past of each `person` and `day`. It never includes that day or a later one."""
        keys = self._keys(days)
        end = np.searchsorted(self._slots, keys)
        start = np.maximum(np.searchsorted(self._slots, keys - HORIZON_DAYS), end - WINDOW_DAYS)
        return Spans(np.where(np.isin(days["person"].to_numpy(), self._people), start, end), end)

    def levels(self, spans: Spans, behaviours: Numbers) -> Floats:
        """Return rows of log(1 + count) on earlier days, the latest last, with -1 where nothing is known."""
        levels: Floats = sliding_window_view(self._levels, WINDOW_DAYS, axis=1)[behaviours, spans.end]
        np.putmask(levels, ~LATEST[spans.depth], -1)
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
        series = find(marks, self._series, _SERIES)
        return self._count(series, spans.start, spans.end), self._count(series, spans.start, spans.middle)

    def unsettled_visits(
        self, days: pl.DataFrame, spans: Spans, behaviour: int, lengths: Sequence[int]
    ) -> list[Numbers]:
        """For each of `lengths`, count the last days that had a behaviour's most frequent mark that is not settled."""
        theirs = self._series.with_row_index("series").filter(behaviour=behaviour)["person", "series"]
        pairs = days[["person"]].with_row_index("row").join(theirs, on="person")
        row, series = pairs["row"].to_numpy(), pairs["series"].cast(pl.Int64).to_numpy()
        new = self._count(series, spans.start[row], spans.middle[row]) == 0
        row, series = row[new], series[new]
        spans, most = spans[row], np.zeros((len(lengths), days.height), np.int64)
        for counts, length in zip(most, lengths, strict=True):
            np.maximum.at(counts, row, self._count(series, np.maximum(spans.end - length, spans.middle), spans.end))
        return list(most)

    def _keys(self, rows: pl.DataFrame) -> Numbers:
        return np.asarray((np.searchsorted(self._people, rows["person"].to_numpy()) << 20) + rows["day"].to_numpy())

    def _count(self, series: Numbers, start: Numbers, end: Numbers) -> Numbers:
        """Count the visits of each series in the slots from `start` up to `end`."""
        before = np.searchsorted(self._visits, (series << 32) + self._dates[start])
        through = np.searchsorted(self._visits, (series << 32) + self._dates[end - 1], side="right")
        return np.where(end > start, through - before, 0)


def _running(rows: NDArray[np.uint8]) -> NDArray[np.int32]:
    total = np.zeros((len(rows) + 1, rows.shape[1]), np.int32)
    np.cumsum(rows, axis=0, out=total[1:])
    return total
