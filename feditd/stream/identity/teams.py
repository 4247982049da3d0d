"""Which team each person was in on a date, by the directory."""

from functools import lru_cache

import numpy as np
import polars as pl

from feditd.dates import to_date
from feditd.stream.columnar.grouping import Numbers, Runs
from feditd.stream.identity.resolver import Identities

NO_TEAM = 0
_REMEMBERED = 1 << 18


class Teams:
    def __init__(self, identities: Identities) -> None:
        self._identities = identities
        self._has_directory = identities.listed() is not None
        self._team = lru_cache(_REMEMBERED)(self._look_up)

    def __call__(self, keys: pl.DataFrame) -> Numbers:
        """Return a hash of the team of each `person` on their `day`, or `NO_TEAM`."""
        if not self._has_directory:
            return np.full(keys.height, NO_TEAM)
        # A directory changes only from one month to the next.
        months = keys.select("person", month=pl.col("day").cast(pl.Date).dt.month_start().cast(pl.Int32))
        runs = Runs(months, months.columns)
        return np.repeat(np.array([self._team(*key) for key in runs.table().iter_rows()], np.int64), runs.lengths)

    def _look_up(self, person: int, day: int) -> int:
        entry = self._identities.entry(person, to_date(day))
        return self._identities.hash_value(entry.team) if entry and entry.team else NO_TEAM
