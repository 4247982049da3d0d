"""Dated rows in many series, sorted so that any series' rows between two dates are found at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feditd.stream.columnar.grouping import Numbers

_DAY_BITS = 22  # so that a date before 1970, or long after any event, still falls among its own series' keys
_ODD = np.uint64(0x9E3779B97F4A7C15)


def series_of(first: NDArray[Any], second: NDArray[Any]) -> Numbers:
    """Combine two columns into one, where either is a hash or both are small."""
    return np.asarray(first.astype(np.uint64) * _ODD + second.astype(np.uint64)).view(np.int64)


class History:
    """`columns` holds the given columns in the order of the places that the methods return."""

    def __init__(self, series: Numbers, days: NDArray[np.integer], **columns: NDArray[Any]) -> None:
        self._series, ranks = np.unique(series, return_inverse=True)
        keys = (ranks << _DAY_BITS) + days
        order = np.argsort(keys) if columns else None
        self._keys = np.sort(keys) if order is None else keys[order]
        self.columns = {name: column[order] for name, column in columns.items()}

    def between(
        self, series: Numbers, first: NDArray[np.integer], last: NDArray[np.integer]
    ) -> tuple[Numbers, Numbers]:
        """Return the places at which each series' rows from date `first` through `last` start, and end."""
        # Looking up in sorted order is several times as fast, once the keys outgrow the processor's cache.
        order = np.argsort(series)
        start, end, series = np.zeros(len(series), np.int64), np.zeros(len(series), np.int64), series[order]
        if len(self._series):
            ranks = np.searchsorted(self._series, series).clip(max=len(self._series) - 1)
            known = self._series[ranks] == series
            order, keys = order[known], ranks[known] << _DAY_BITS
            start[order] = np.searchsorted(self._keys, keys + first[order])
            end[order] = np.searchsorted(self._keys, keys + last[order], side="right")
        return start, end

    def count(self, series: Numbers, first: NDArray[np.integer], last: NDArray[np.integer]) -> Numbers:
        start, end = self.between(series, first, last)
        return end - start

    def dates(self, places: Numbers) -> Numbers:
        return self._keys[places] & ((1 << _DAY_BITS) - 1)


def running(amounts: NDArray[np.integer]) -> Numbers:
    """Return sums such that `sums[end] - sums[start]` is the total of those rows. Whole numbers keep it exact."""
    sums = np.zeros((len(amounts) + 1, *amounts.shape[1:]), np.int64)
    np.cumsum(amounts, axis=0, out=sums[1:])
    return sums
