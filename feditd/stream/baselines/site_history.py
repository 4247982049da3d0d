"""Looking up what the site and its teams did before a date."""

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
from feditd.stream.columnar.history import History, running, series_of

LAG_DAYS = 2  # the snapshot for a date ends so much earlier, and so is complete in every time zone
OBJECT_DAYS = 1826  # an object that nobody touched for longer is unknown
IDLE_DAYS = (7, 30, 120, 365)
_GROUP_DAYS = 56
_CONTAINER_DAYS = 90
_LAST_USERS = 4
_USES_AT_ONCE = 1 << 20
_FEWEST_TEAM_DAYS = 120  # of all its people together; with fewer, the whole site stands in for a team

Floats = NDArray[np.float32]


class _Sums:
    def __init__(self, rows: pl.DataFrame) -> None:
        self._history = History(
            rows["series"].to_numpy(), rows["day"].to_numpy(), amounts=rows.drop("series", "day").to_numpy()
        )
        self._sums = running(self._history.columns.pop("amounts"))

    def before(self, series: Numbers, days: Numbers) -> Numbers:
        """Return a row for each column."""
        start, end = self._history.between(series, days - LAG_DAYS - _GROUP_DAYS + 1, days - LAG_DAYS)
        return np.asarray(self._sums[end] - self._sums[start]).T


class SiteHistory:
    """Every answer for a date uses dates at least `LAG_DAYS` earlier alone."""

    def __init__(self, activity: SiteActivity | None = None, teams: TeamsOf = no_teams) -> None:
        activity = activity or SiteActivity()
        self.teams = teams
        uses = activity.uses
        hashes, days, people = (uses[name].to_numpy() for name in ("hash", "day", "person"))
        self._uses = History(hashes, days, user=people, people=uses["people"].to_numpy())
        self._users, self._user_days = self._uses.columns["user"], running(self._uses.columns.pop("people"))
        self._own_uses = History(series_of(people, hashes), days)
        self._containers = History(activity.containers["series"].to_numpy(), activity.containers["day"].to_numpy())
        self._levels, self._hours = _Sums(activity.levels), _Sums(activity.hours)
        parts = uses.height // _USES_AT_ONCE + 1
        self._idle = _Sums(pl.concat(self._count_idle(uses.filter(days % parts == part)) for part in range(parts)))

    def last_uses(self, hashes: Numbers, days: Numbers) -> tuple[Numbers, Numbers]:
        """Return the dates since anyone touched each object, 0 if nobody did, and how many people's days had it."""
        start, end = self._uses.between(hashes, days - OBJECT_DAYS, days - LAG_DAYS)
        known, idle = np.flatnonzero(end > start), np.zeros(len(days), np.int64)
        idle[known] = days[known] - self._uses.dates(end[known] - 1)
        return idle, self._user_days[end] - self._user_days[start]

    def last_users(self, hashes: Numbers, days: Numbers) -> tuple[Numbers, Numbers]:
        """Return pairs of an object's index and one of the last few who touched it, who may be `MANY_PEOPLE`."""
        start, end = self._uses.between(hashes, days - OBJECT_DAYS, days - LAG_DAYS)
        places = end[:, None] - np.arange(1, _LAST_USERS + 2)
        inside = places >= start[:, None]
        dates = np.full(places.shape, -1)
        dates[inside] = self._uses.dates(places[inside])
        # Only whole dates, since the order within a date depends on the site's key.
        row, turn = np.nonzero(dates > dates[:, -1:])
        return row, self._users[places[row, turn]]

    def ever_used(self, people: Numbers, hashes: Numbers, days: Numbers) -> NDArray[np.bool_]:
        return self._own_uses.count(series_of(people, hashes), days - OBJECT_DAYS, days - LAG_DAYS) > 0

    def team_knows(self, teams: Numbers, containers: Numbers, days: Numbers) -> NDArray[np.bool_]:
        return self._containers.count(series_of(teams, containers), days - _CONTAINER_DAYS, days - LAG_DAYS) > 0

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

    def _count_idle(self, uses: pl.DataFrame) -> pl.DataFrame:
        uses = uses.filter(pl.col("person") != MANY_PEOPLE)
        idle, _ = self.last_uses(uses["hash"].to_numpy(), uses["day"].to_numpy())
        kinds = pl.DataFrame({"unknown": idle == 0} | {str(least): idle >= least for least in IDLE_DAYS})
        by_day = (
            uses.select("day", "person", series="behaviour").hstack(kinds).group_by("series", "day", "person").sum()
        )
        levels = (pl.col(kinds.columns).log1p() * LEVEL_STEPS).round().cast(pl.Int64).sum()
        return by_day.group_by("series", "day").agg(levels).cast(pl.Int64)
