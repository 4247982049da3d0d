"""Looking up what the site and its teams did before a date."""

from collections.abc import Collection
from copy import copy
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.site_activity import (
    ANY_BEHAVIOUR,
    LEVEL_STEPS,
    MANY_PEOPLE,
    WHOLE_SITE,
    SiteActivity,
    TeamsOf,
    no_teams,
)
from feditd.stream.columnar.grouping import Numbers
from feditd.stream.columnar.history import NEVER, History, running, series_of

LAG_DAYS = 2  # the snapshot for a date ends so much earlier, and so is complete in every time zone
OBJECT_DAYS = 1826  # an object that nobody touched for longer is unknown
IDLE_DAYS = (7, 30, 120, 365)
_GROUP_DAYS = 56
_CONTAINER_DAYS = 90
_LAST_USERS = 4
_USES_AT_ONCE = 1 << 20
_FEWEST_TEAM_DAYS = 120  # of all its people together; with fewer, the whole site stands in for a team

Floats = NDArray[np.float32]


class LastUses(NamedTuple):
    """For each of some objects on a date."""

    idle: Numbers  # the dates since anyone touched it, or 0 if nobody did
    places: Numbers  # for `SiteHistory.last_users`


class _Sums:
    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows = rows
        self._history = History.of(
            rows["series"].to_numpy(), rows["day"].to_numpy(), amounts=rows.drop("series", "day").to_numpy()
        )
        self._sums = running(self._history.columns.pop("amounts"))

    def updated(self, newer: pl.DataFrame, replaced: pl.Expr) -> "_Sums":
        return _Sums(pl.concat([self._rows.filter(~replaced), newer]))

    def dates(self) -> set[int]:
        return set(self._rows["day"].unique())

    def before(self, series: Numbers, days: Numbers, reach: int = LAG_DAYS + _GROUP_DAYS - 1) -> Numbers:
        """Return a row for each column."""
        start, end = self._history.between(series, days - reach, days - LAG_DAYS)
        return np.asarray(self._sums[end] - self._sums[start]).T


class SiteHistory:
    """Every answer for a date uses dates at least `LAG_DAYS` earlier alone. It never changes once built."""

    def __init__(self, activity: SiteActivity | None = None, teams: TeamsOf = no_teams) -> None:
        activity = activity or SiteActivity()
        self.teams = teams
        self._uses, self._own_uses, self._containers = _indexes(activity)
        self._unnamed = _Sums(_unnamed(activity))
        self._levels, self._hours = _Sums(activity.levels), _Sums(activity.hours)
        self._idle = _Sums(self._count_idle(0))

    def updated(self, activity: SiteActivity, dates: Collection[int]) -> "SiteHistory":
        """Return this with `activity` in place of what it has of some `dates`, far sooner than a new one is built."""
        both, had = copy(self), self._levels.dates() & {*dates}
        pairs = zip((self._uses, self._own_uses, self._containers), _indexes(activity), strict=True)
        both._uses, both._own_uses, both._containers = (ours.updated(newer, had) for ours, newer in pairs)
        changed, first = pl.col("day").is_in(list(dates)), min(dates, default=NEVER)
        both._unnamed = self._unnamed.updated(_unnamed(activity), changed)
        both._levels = self._levels.updated(activity.levels, changed)
        both._hours = self._hours.updated(activity.hours, changed)
        both._idle = self._idle.updated(both._count_idle(first), pl.col("day") >= first)
        return both

    def last_uses(self, hashes: Numbers, days: Numbers) -> LastUses:
        places, ages = self._uses.latest(hashes, days - LAG_DAYS)
        return LastUses(_idle(ages + LAG_DAYS), places)

    def user_days(self, hashes: Numbers, days: Numbers) -> Numbers:
        """Return how many people's days had each object."""
        rows = self._uses.count(hashes, days - OBJECT_DAYS, days - LAG_DAYS)
        return np.asarray(rows + self._unnamed.before(hashes, days, OBJECT_DAYS)[0])

    def last_users(self, known: LastUses) -> tuple[Numbers, Numbers]:
        """Return pairs of a known object's index and one of the last few who touched it, who may be `MANY_PEOPLE`."""
        ages = self._uses.preceding(known.places, np.arange(_LAST_USERS + 1)) + known.idle[:, None]
        # Only whole dates, since the order within a date depends on the site's key.
        row, turn = np.nonzero(ages < np.minimum(ages[:, -1:], OBJECT_DAYS + 1))
        return row, self._uses.columns["user"][known.places[row] - turn]

    def ever_used(self, people: Numbers, hashes: Numbers, days: Numbers) -> NDArray[np.bool_]:
        return self._own_uses.latest(series_of(people, hashes), days - LAG_DAYS)[1] <= OBJECT_DAYS - LAG_DAYS

    def team_knows(self, teams: Numbers, containers: Numbers, days: Numbers) -> NDArray[np.bool_]:
        return self._containers.latest(series_of(teams, containers), days - LAG_DAYS)[1] <= _CONTAINER_DAYS - LAG_DAYS

    def groups(self, keys: pl.DataFrame) -> tuple[Numbers, Numbers]:
        """For each `person` and `day`, return whom they are compared with, and how many days those had."""
        teams, days = self.teams(keys), keys["day"].to_numpy()
        anything = np.full(len(days), ANY_BEHAVIOUR)
        teams = np.where(
            self._levels.before(series_of(teams, anything), days)[0] >= _FEWEST_TEAM_DAYS, teams, WHOLE_SITE
        )
        return teams, self._levels.before(series_of(teams, anything), days)[0]

    def levels(self, groups: Numbers, behaviours: Numbers, days: Numbers) -> tuple[Numbers, Floats, Floats]:
        """Return on how many days a group showed a behaviour, and the mean and the spread of its level on those."""
        did, total, squares = self._levels.before(series_of(groups, behaviours), days)
        mean = total / np.maximum(did, 1)
        spread = np.sqrt(np.maximum(squares / np.maximum(did, 1) - mean**2, 0))
        return did, (mean / LEVEL_STEPS).astype(np.float32), (spread / LEVEL_STEPS).astype(np.float32)

    def days_in_hour(self, groups: Numbers, hours: Numbers, days: Numbers) -> Numbers:
        return np.asarray(self._hours.before(series_of(groups, hours), days)[0])

    def idle_levels(self, behaviours: Numbers, days: Numbers) -> Floats:
        """Return the mean level, over the site's days with each behaviour, of the objects that were unknown, and then
        of those that were idle for each of `IDLE_DAYS`."""
        did = self._levels.before(behaviours, days)[0]
        return np.asarray(self._idle.before(behaviours, days) / LEVEL_STEPS / np.maximum(did, 1), np.float32)

    def _count_idle(self, first: int) -> pl.DataFrame:
        """For each behaviour and each date from `first` on, add up the levels that `idle_levels` is the mean of."""
        dates, uses = self._uses.dates(), self._uses.columns
        later, found = np.flatnonzero(dates >= first), []
        later = later[uses["user"][later] != MANY_PEOPLE]
        parts = len(later) // _USES_AT_ONCE + 1
        part_of = (dates[later] % parts).astype(np.int16)
        for at in (later[part_of == part] for part in range(parts)):
            idle = _idle(self._uses.gaps(LAG_DAYS, at))
            kinds = pl.DataFrame({"unknown": idle == 0} | {str(least): idle >= least for least in IDLE_DAYS})
            rows = kinds.with_columns(series=uses["behaviour"][at], day=dates[at], person=uses["user"][at])
            by_day = rows.filter(pl.any_horizontal(kinds.columns)).group_by("series", "day", "person").sum()
            levels = (pl.col(kinds.columns).log1p() * LEVEL_STEPS).round().cast(pl.Int64).sum()
            found.append(by_day.group_by("series", "day").agg(levels).cast(pl.Int64))
        return pl.concat(found)


def _indexes(activity: SiteActivity) -> tuple[History, History, History]:
    """Return the uses by object, the same by person and object, and the teams' containers."""
    hashes, days, people, behaviours = (
        activity.uses[name].to_numpy() for name in ("hash", "day", "person", "behaviour")
    )
    return (
        History.of(hashes, days, user=people, behaviour=behaviours),
        History.of(series_of(people, hashes), days),
        History.of(activity.containers["series"].to_numpy(), activity.containers["day"].to_numpy()),
    )


def _unnamed(activity: SiteActivity) -> pl.DataFrame:
    """The people beyond the first that each row of `MANY_PEOPLE` stands for."""
    return activity.uses.filter(pl.col("people") > 1).select("day", pl.col("people") - 1, series="hash")


def _idle(ages: Numbers) -> Numbers:
    return ages * (ages <= OBJECT_DAYS)
