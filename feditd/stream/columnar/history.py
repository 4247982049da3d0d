"""Dated rows in many series, sorted so that any series' rows between two dates are found at once.

A row's *key* is one number: 47 bits of a hash of its series, and then its date. Among ten million series, one lookup
in 14 million thus finds another's rows.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feditd.stream.columnar.grouping import Numbers

Dates = NDArray[np.integer]
NEVER = 1 << 20  # dates since a series' last row, if it has none

_DAY_BITS = 17  # which last beyond the year 2200, as far as an event's time may go
_DAY = (1 << _DAY_BITS) - 1
_BLOCK = 64  # keys
_ODD = np.uint64(0x9E3779B97F4A7C15)


def series_of(first: NDArray[Any], second: NDArray[Any]) -> Numbers:
    """Combine two columns into one, where either is a hash or both are small."""
    mixed = np.multiply(first, _ODD, dtype=np.uint64, casting="unsafe")
    return np.asarray(np.add(mixed, second, out=mixed, dtype=np.uint64, casting="unsafe")).view(np.int64)


def keys_of(series: Numbers, days: Dates) -> Numbers:
    keys = (series.astype(np.int64, copy=False).view(np.uint64) * _ODD).view(np.int64)
    keys &= ~_DAY
    keys += days
    return keys


class History:
    """`columns` holds the given columns in the order of the places that the methods return."""

    def __init__(self, keys: Numbers, **columns: NDArray[Any]) -> None:
        """The `keys` must be sorted."""
        self._keys, self.columns = keys, columns
        self._block_ends = keys[_BLOCK - 1 :: _BLOCK].copy()

    @staticmethod
    def of(series: Numbers, days: Dates, **columns: NDArray[Any]) -> "History":
        keys = keys_of(series, days)
        if not columns:
            keys.sort()
            return History(keys)
        order = np.argsort(keys)
        return History(keys[order], **{name: column[order] for name, column in columns.items()})

    def updated(self, newer: "History", dates: Collection[int]) -> "History":
        """Return this with `newer`, and without its own rows of some `dates`. Nothing is sorted again."""
        if not len(self._keys):
            return newer
        kept = ~np.isin(self.dates(), list(dates), kind="table") if dates else slice(None)
        keys = self._keys[kept]
        at = np.searchsorted(keys, newer._keys)
        columns = {name: np.insert(self.columns[name][kept], at, added) for name, added in newer.columns.items()}
        return History(np.insert(keys, at, newer._keys), **columns)

    def between(self, series: Numbers, first: Dates, last: Dates) -> tuple[Numbers, Numbers]:
        """Return the places at which each series' rows from date `first` through `last` start, and end."""
        start, end = self._ends(keys_of(series, first) - 1, keys_of(series, last))
        return start, end

    def count(self, series: Numbers, first: Dates, last: Dates) -> Numbers:
        start, end = self.between(series, first, last)
        return end - start

    def latest(self, series: Numbers, last: Dates) -> tuple[Numbers, Numbers]:
        """Return the place of each series' last row up to date `last`, and how many dates before that it is."""
        keys = keys_of(series, last)
        places = self._ends(keys)[0] - 1
        return places, self._ages(keys, places)

    def preceding(self, places: Numbers, back: Numbers) -> Numbers:
        """For each place, return how many dates older the rows are that stand `back` places before it."""
        return self._ages(self._keys[places, None], places[:, None] - back)

    def gaps(self, lag: int, places: Numbers) -> Numbers:
        """Return how many dates before each of some rising places its series last had a row, at least `lag`."""
        keys = self._keys[places]
        return self._ages(keys, self._search(keys - lag) - 1)

    def after_gaps(self, days: int) -> NDArray[np.bool_]:
        """Whether each row's series had none in the `days` dates before its own."""
        keys = self._keys
        if not len(keys):
            return np.zeros(0, bool)
        steps = np.diff(keys, prepend=keys[0] - NEVER).view(np.uint64)
        found = steps > days  # dates are far from both ends of their bits, so a step to another series is longer
        repeats = np.flatnonzero(steps == 0)
        # Rows with one key follow the first of them.
        firsts = np.maximum.accumulate(np.where(np.diff(repeats, prepend=-1) > 1, repeats - 1, 0))
        found[repeats] = found[firsts]
        return np.asarray(found)

    def dates(self) -> NDArray[np.int32]:
        return np.asarray(np.bitwise_and(self._keys, _DAY, dtype=np.int32, casting="unsafe"))

    def _ends(self, *keys: Numbers) -> list[Numbers]:
        # Looking up in sorted order is several times as fast, once the keys outgrow the processor's cache.
        order, found = np.argsort(keys[0]), [np.empty(len(some), np.int64) for some in keys]
        for some, ends in zip(keys, found, strict=True):
            ends[order] = self._search(some[order])
        return found

    def _search(self, keys: Numbers) -> Numbers:
        """Like `searchsorted` from the right. That waits for memory key by key, and takes three times as long."""
        ends, step = np.searchsorted(self._block_ends, keys, side="right") * _BLOCK, _BLOCK
        while len(self._keys) and (step := step // 2):
            ends += (self._keys.take(ends + (step - 1), mode="clip") <= keys) * step
        return np.minimum(ends, len(self._keys))

    def _ages(self, keys: Numbers, places: Numbers) -> Numbers:
        if not len(self._keys):
            return np.full(places.shape, NEVER)
        found = self._keys.take(places, mode="clip")
        return np.where(((found ^ keys).view(np.uint64) <= _DAY) & (places >= 0), keys - found, NEVER)


def distinct_in(groups: Numbers, hashes: Numbers) -> Numbers:
    """Return each of the rising `groups` once for each distinct hash that it has."""
    mixed = np.sort((groups << 40) | (hashes & (1 << 40) - 1))
    return np.asarray(mixed[np.diff(mixed, prepend=-1) > 0] >> 40)


def running(amounts: NDArray[np.integer]) -> Numbers:
    """Return sums such that `sums[end] - sums[start]` is the total of those rows. Whole numbers keep it exact."""
    sums = np.zeros((len(amounts) + 1, *amounts.shape[1:]), np.int64)
    np.cumsum(amounts, axis=0, out=sums[1:])
    return sums
