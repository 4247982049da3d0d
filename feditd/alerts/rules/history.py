"""A person's earlier days, as rules on events see them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.columnar.grouping import Numbers, find, sort_key
from feditd.stream.days.days import KEY
from feditd.stream.rules.conditions import FAILED_SIGN_IN
from feditd.stream.rules.matches import COMPARED, Matches


@dataclass(frozen=True)
class History:
    """A day is compared with the `HORIZON_DAYS` dates that end with the active day before it, however long ago."""

    days: pl.DataFrame = field(default_factory=KEY.to_frame)  # the active ones
    matches: Matches = field(default_factory=Matches)

    @staticmethod
    def of(days: pl.DataFrame, matches: Matches) -> "History":
        """A day with failed sign-ins and no remembered value is not active: someone else may have tried the account."""
        failed = matches.rows.filter(condition=FAILED_SIGN_IN.id)
        return History(days.filter((find(days, failed, KEY) < 0) | (find(days, matches.values, KEY) >= 0)), matches)

    def windows(self, asked: pl.DataFrame) -> pl.DataFrame:
        """Add the `previous` active day to rows that have `person` and `day`. It is null if there is none."""
        earlier = self.days.select(*KEY, previous="day").sort("day")
        keys = asked[KEY.names()].unique().sort("day")
        keys = keys.join_asof(earlier, on="day", by="person", allow_exact_matches=False, check_sortedness=False)
        return asked.with_columns(keys["previous"].gather(find(asked, keys, KEY)))

    def days_with_value(self, asked: pl.DataFrame, name: str) -> Numbers:
        """For each row from `windows`, count the days that had its value of the field `name`."""
        return _days_with(asked, self._values(name).rename({"hash": name}), [name])

    def days_with_field(self, asked: pl.DataFrame, name: str) -> Numbers:
        return _days_with(asked, self._values(name)[KEY.names()].unique(), [])

    def days_with_condition(self, asked: pl.DataFrame) -> Numbers:
        return _days_with(asked, self.matches.rows[[*KEY, "condition"]].unique(), ["condition"])

    def _values(self, name: str) -> pl.DataFrame:
        return self.matches.values.filter(field=COMPARED.index(name))


# Given some `person` and `day`, it returns at least the history that those days are compared with.
ReadHistory = Callable[[pl.DataFrame], History]


def _days_with(asked: pl.DataFrame, earlier: pl.DataFrame, names: Sequence[str]) -> Numbers:
    """Count the rows of `earlier` in each asked row's window that are equal to it in `names`."""
    last = asked["previous"].fill_null(-2 * HORIZON_DAYS).to_numpy()
    columns = [np.concatenate([asked[name], asked[name], earlier[name]]) for name in ("person", *names)]
    keys = sort_key([*columns, np.concatenate([last - HORIZON_DAYS, last, earlier["day"]])])
    before, through, theirs = np.split(keys, [asked.height, 2 * asked.height])
    theirs = np.sort(theirs)
    return np.searchsorted(theirs, through, "right") - np.searchsorted(theirs, before, "right")
