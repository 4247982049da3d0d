"""Calibration: how much lower to score a date at a site where ordinary days look suspect to the model.

The top of a site's scores may hold attacks, so the tail is estimated from below it. Scores are only ever lowered, so a
quiet site is not made to produce findings, and only by so much, so no number of attacks crowds out a blatant one.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.site_history import LAG_DAYS
from feditd.stream.columnar.grouping import Numbers
from feditd.stream.identity.pseudonyms import is_service

_WINDOW_DAYS = 120
_FEWEST_DAYS = 200
_STEPS = 4  # bins in a logit
_LOWEST, _HIGHEST = -2, 1.5  # in logits from the threshold; a day above the second is presumed an attack
_QUANTILE, _TAIL = 0.95, 1.75  # at simulated sites, about 3 benign days in 1,000 lie this far above that quantile
BINS = int((_HIGHEST - _LOWEST) * _STEPS) + 1


def bins_of(people: pl.Series, margins: NDArray[np.float64]) -> pl.Series:
    """Return the bin of each day, given its logit less the model's own threshold; null if it does not count."""
    bins = pl.Series("bin", np.floor((margins - _LOWEST) * _STEPS).clip(-1, BINS) + 1).fill_nan(None).cast(pl.Int16)
    return bins.set((bins >= BINS).fill_null(False) | is_service(people), None)


class Calibration:
    def __init__(self, counts: dict[int, Numbers]) -> None:
        """`counts` has, for each date, the number of days in each bin."""
        self._dates = np.array(sorted(counts), np.int64)
        self._running = np.cumsum([np.zeros(BINS, np.int64), *(counts[day] for day in self._dates.tolist())], axis=0)

    @staticmethod
    def of(days: pl.DataFrame, margins: NDArray[np.float64]) -> "Calibration":
        """From all of a site's whole days, given as `person` and `day`."""
        binned = days.select("day", bins_of(days["person"], margins)).drop_nulls()
        by_date = binned.partition_by("day", as_dict=True)
        return Calibration({day: np.bincount(rows["bin"], minlength=BINS) for (day,), rows in by_date.items()})

    def offsets(self, days: NDArray[np.integer]) -> NDArray[np.float64]:
        """Return what to subtract from the logits of each date, from earlier dates alone."""
        dates, row = np.unique(days, return_inverse=True)
        start, end = (np.searchsorted(self._dates, dates - back, "right") for back in (_WINDOW_DAYS, LAG_DAYS))
        below = (self._running[end] - self._running[start]).cumsum(axis=1)
        quantile = _LOWEST + (below < _QUANTILE * below[:, -1:]).sum(axis=1) / _STEPS
        return np.asarray(np.maximum(quantile + _TAIL, 0) * (below[:, -1] >= _FEWEST_DAYS))[row]
