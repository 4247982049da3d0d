"""Baselines laid out as arrays, so that the past of thousands of days can be looked up at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.peers import HORIZON_DAYS, Peers
from feditd.stream.columnar.grouping import Numbers, Runs, find, ordered
from feditd.stream.days.days import KEY
from feditd.stream.identity.hashed_values import LARGEST_HASH
from feditd.stream.identity.pseudonyms import is_service
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, RARE, SINCE, SOURCE_OF

WINDOW_DAYS = 90  # active days, within the horizon
# Row n is true for the last n places of a window.
LATEST = np.arange(WINDOW_DAYS, 0, -1) <= np.arange(WINDOW_DAYS + 1)[:, None]

Floats = NDArray[np.float32]
_SERIES = ("person", "behaviour", "hash")
_ROWS_AT_ONCE = 1024  # so that the windows stay in the processor's cache
_PAIRS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Spans:
    """For each of some days, the slots of the timeline that are its past: from `start`, up to `end`."""

    start: Numbers
    end: Numbers
    day: Numbers

    @property
    def depth(self) -> Numbers:
        return self.end - self.start

    @property
    def middle(self) -> Numbers:
        """Where the older half, whose habits count as settled, ends."""
        return self.end - self.depth // 2

    def __getitem__(self, rows: Numbers) -> "Spans":
        return Spans(self.start[rows], self.end[rows], self.day[rows])


class Timeline:
    """Gives every day in the baselines a slot, by person and then by date."""

    def __init__(self, baselines: Baselines, peers: Peers) -> None:
        totals, values = baselines.totals, baselines.hashed_values
        keys = ordered(baselines.keys(), KEY)
        self._people = np.unique(keys["person"].to_numpy())
        self._slots, slot = self._keys(keys), find(totals, keys, KEY)
        dates = keys["day"].to_numpy()
        self._dates, self._peers = np.append(dates, 0), peers

        days, vocabulary = Runs(totals, KEY), np.zeros(len(dates), np.uint8)
        vocabulary[slot[days.starts]] = totals["vocabulary"].to_numpy()[days.starts]
        counted = SINCE[:, None] <= vocabulary

        # -1 where the behaviour's source was silent, or the day's vocabulary lacked it: that is unknown, not zero.
        self._levels = np.full((len(BEHAVIOURS), WINDOW_DAYS + len(dates)), -1, np.float32)
        # The site counts leave service accounts out, so they cannot tell whether those accounts' sources report.
        always = RARE[:, None] | is_service(keys["person"].to_numpy())
        self._levels[:, WINDOW_DAYS:] += (np.ascontiguousarray(peers.reporting(dates).T)[SOURCE_OF] | always) & counted
        self._distinct = np.zeros(self._levels.shape, np.uint16)
        self._sizes = np.zeros(self._levels.shape, np.uint16)
        self._hours = np.zeros(self._levels.shape, np.uint8)
        at = totals["behaviour"].to_numpy().astype(np.int64) * self._levels.shape[1] + slot + WINDOW_DAYS
        self._levels.ravel()[at] = np.log1p(totals["count"].to_numpy().astype(np.float32))
        self._distinct.ravel()[at] = totals["marks"].to_numpy()
        self._sizes.ravel()[at] = totals["size"].to_numpy()
        self._hours.ravel()[at] = np.bitwise_count(totals["hours"].to_numpy())

        hours = np.zeros(len(dates), "<u4")
        hours[slot[days.starts]] = days.reduce(np.bitwise_or, "hours")
        self._by_exact_hour = _running(_bits(hours))
        # Someone who often works at nine is not out of their hours at eight.
        hours |= (hours << 1) | (hours >> 1) | (hours >> 23) | (hours << 23)
        self._by_hour = _running(_bits(hours))
        self._by_weekday = _running(np.eye(7, dtype=np.uint8)[dates % 7])

        visited = Runs(values, _SERIES)
        self._series = Runs(ordered(heads := visited.table(), _SERIES), _SERIES).table()
        series = np.repeat(find(heads, self._series, _SERIES) << 32, visited.lengths)
        self._visits = np.sort(series + values["day"].to_numpy())

        # For each behaviour that lacks hashed values on some day: each day's hash up to which none is missing.
        self._complete_to: dict[int, Numbers] = {}
        cuts = values[np.flatnonzero(values["cut"].to_numpy())]
        for behaviour in {*cuts["behaviour"], *np.flatnonzero(~counted.all(axis=1)).tolist()}:
            limits, its = np.where(counted[behaviour], LARGEST_HASH, -1), cuts.filter(cuts["behaviour"] == behaviour)
            np.minimum.at(limits, find(its, keys, KEY), its["hash"].to_numpy())
            self._complete_to[behaviour] = sliding_window_view(np.pad(limits, (WINDOW_DAYS, 0)), WINDOW_DAYS)

    def spans(self, days: pl.DataFrame) -> Spans:
        """Find the past of each `person` and `day`. It never includes that day or a later one."""
        keys = self._keys(days)
        end = np.searchsorted(self._slots, keys)
        start = np.maximum(np.searchsorted(self._slots, keys - HORIZON_DAYS), end - WINDOW_DAYS)
        return Spans(
            np.where(np.isin(days["person"].to_numpy(), self._people), start, end), end, days["day"].to_numpy()
        )

    def levels(self, spans: Spans, behaviours: Numbers) -> Floats:
        """Return rows of log(1 + count) on earlier days, the latest last, with -1 where nothing is known."""
        levels: Floats = sliding_window_view(self._levels, WINDOW_DAYS, axis=1)[behaviours, spans.end]
        np.putmask(levels, ~LATEST[spans.depth], -1)
        # After a shift, what someone did before it says nothing of what is usual now.
        if len(at := np.flatnonzero(self._peers.shifted(spans.day, behaviours))):
            dates = self._dates[(spans.end[at, None] - np.arange(WINDOW_DAYS, 0, -1)).clip(0)]
            levels[at] = np.where(self._peers.shifted(dates, behaviours[at, None]), levels[at], -1)
        return levels

    def distinct_sizes_and_hours(self, spans: Spans, behaviours: Numbers) -> list[Floats]:
        """Return the number of hashed values, the largest size and the number of hours, where `levels` is known."""
        windows = (sliding_window_view(a, WINDOW_DAYS, axis=1) for a in (self._distinct, self._sizes, self._hours))
        return [window[behaviours, spans.end].astype(np.float32) for window in windows]

    def incomplete(self, spans: Spans, behaviours: Numbers) -> NDArray[np.bool_]:
        """Return rows like those of `levels`, true for each day on which some hashed values may be missing."""
        incomplete = np.zeros((len(behaviours), WINDOW_DAYS), bool)
        for at, days in self._may_lack(behaviours, np.full(len(behaviours), LARGEST_HASH), spans):
            incomplete[at] = days
        return incomplete

    def days_by_hour(self, spans: Spans) -> NDArray[np.int32]:
        """Count the earlier days with any activity in or next to each hour."""
        return self._by_hour[spans.end] - self._by_hour[spans.start]

    def days_by_exact_hour(self, spans: Spans) -> NDArray[np.int32]:
        return self._by_exact_hour[spans.end] - self._by_exact_hour[spans.start]

    def days_by_weekday(self, spans: Spans) -> NDArray[np.int32]:
        """Count the earlier days by their day number modulo 7."""
        return self._by_weekday[spans.end] - self._by_weekday[spans.start]

    def visits(self, values: pl.DataFrame, spans: Spans) -> tuple[Numbers, Numbers]:
        """Count the earlier days with each `person`, `behaviour` and `hash`: all of them, and the settled ones."""
        series = find(values, self._series, _SERIES)
        return self._count(series, spans.start, spans.end), self._count(series, spans.start, spans.middle)

    def unknown_visits(self, behaviours: Numbers, hashes: Numbers, spans: Spans) -> tuple[Numbers, Numbers]:
        """Count the earlier days that may have had each value without keeping it: all of them, and the settled ones."""
        earlier, settled = np.zeros((2, len(hashes)), np.int64)
        for at, days in self._may_lack(behaviours, hashes, spans):
            earlier[at], settled[at] = days.sum(axis=1), (days & ~LATEST[spans[at].depth // 2]).sum(axis=1)
        return earlier, settled

    def unsettled_visits(
        self, days: pl.DataFrame, spans: Spans, behaviour: int, lengths: Sequence[int]
    ) -> list[Numbers]:
        """For each of `lengths`, count the last days that had a behaviour's most frequent value that is not settled."""
        theirs = self._series.with_row_index("series").filter(behaviour=behaviour)["person", "series", "hash"]
        people, most = days[["person"]].with_row_index("row"), np.zeros((len(lengths), days.height), np.int64)
        most_series = int(Runs(theirs, ["person"]).lengths.max(initial=1))
        for some in people.iter_slices(_PAIRS_AT_ONCE // most_series + 1):
            pairs = some.join(theirs, on="person")
            row, series, hashes = (pairs[name].cast(pl.Int64).to_numpy() for name in ("row", "series", "hash"))
            _, unknown = self.unknown_visits(np.full(len(row), behaviour), hashes, spans[row])
            new = self._count(series, spans.start[row], spans.middle[row]) + unknown == 0
            row, series = row[new], series[new]
            end, middle = spans.end[row], spans.middle[row]
            for counts, length in zip(most, lengths, strict=True):
                np.maximum.at(counts, row, self._count(series, np.maximum(end - length, middle), end))
        return list(most)

    def _may_lack(
        self, behaviours: Numbers, hashes: Numbers, spans: Spans
    ) -> Iterator[tuple[Numbers, NDArray[np.bool_]]]:
        """Yield some of the rows, and which days of their past would not have kept their hash. Other rows have none."""
        for behaviour, complete_to in self._complete_to.items():
            rows = np.flatnonzero(behaviours == behaviour)
            for at in (rows[some] for some in slices(len(rows))):
                yield at, (complete_to[spans.end[at]] < hashes[at, None]) & LATEST[spans[at].depth]

    def _keys(self, rows: pl.DataFrame) -> Numbers:
        return np.asarray((np.searchsorted(self._people, rows["person"].to_numpy()) << 20) + rows["day"].to_numpy())

    def _count(self, series: Numbers, start: Numbers, end: Numbers) -> Numbers:
        """Count the visits of each series in the slots from `start` up to `end`."""
        before = np.searchsorted(self._visits, (series << 32) + self._dates[start])
        through = np.searchsorted(self._visits, (series << 32) + self._dates[end - 1], side="right")
        return np.where(end > start, through - before, 0)


def slices(rows: int) -> list[Numbers]:
    return np.array_split(np.arange(rows), rows // _ROWS_AT_ONCE + 1)


def _bits(hours: NDArray[np.uint32]) -> NDArray[np.uint8]:
    return np.unpackbits(hours.view(np.uint8).reshape(-1, 4), axis=1, count=24, bitorder="little")


def _running(rows: NDArray[np.uint8]) -> NDArray[np.int32]:
    total = np.zeros((len(rows) + 1, rows.shape[1]), np.int32)
    np.cumsum(rows, axis=0, out=total[1:])
    return total
