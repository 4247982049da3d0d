"""Who touched which objects, and what each team did, date by date. It derives from days alone and is never stored."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import Numbers, Runs, find, ordered
from feditd.stream.columnar.history import keys_of, series_of
from feditd.stream.days.days import BY_BEHAVIOUR, KEY, Days
from feditd.stream.identity.pseudonyms import is_service
from feditd.stream.identity.teams import NO_TEAM

WHOLE_SITE = NO_TEAM
MANY_PEOPLE = 0  # in place of a person
ANY_BEHAVIOUR = 255
LEVEL_STEPS = 16  # levels are whole numbers of these steps, so that they add up alike in any order
_MOST_PEOPLE_NAMED = 4  # for each object and date

# Given rows with `person` and `day`, it returns a hash of each one's team, or `WHOLE_SITE`.
TeamsOf = Callable[[pl.DataFrame], Numbers]


def no_teams(rows: pl.DataFrame) -> Numbers:
    return np.full(rows.height, WHOLE_SITE)


def without_services(days: Days) -> Days:
    """A service account is nobody's peer."""
    if not is_service(days.cells["person"]).any():
        return days
    return Days(*(rows.filter(~is_service(rows["person"])) for rows in days.frames))


def _empty(**columns: type[pl.DataType]) -> Callable[[], pl.DataFrame]:
    return pl.Schema({"day": pl.Int32} | columns).to_frame


@dataclass(frozen=True)
class SiteActivity:
    """A `series` is a team, or the whole site, together with a container, a behaviour or an hour."""

    uses: pl.DataFrame = field(
        default_factory=_empty(hash=pl.Int64, person=pl.Int64, people=pl.Int32, behaviour=pl.UInt8)
    )
    containers: pl.DataFrame = field(default_factory=_empty(series=pl.Int64))
    levels: pl.DataFrame = field(
        default_factory=_empty(series=pl.Int64, people=pl.Int64, sum=pl.Int64, squares=pl.Int64)
    )
    hours: pl.DataFrame = field(default_factory=_empty(series=pl.Int64, people=pl.Int64))

    @staticmethod
    def of(days: Days, teams: TeamsOf) -> "SiteActivity":
        """Each person's day must be whole, and in only one of the parts that are merged later."""
        days = without_services(days)
        keys = days.keys()
        team = teams(keys)

        def by_team(rows: pl.DataFrame, name: str, *, also_site: bool = True, **more: pl.Expr) -> pl.DataFrame:
            theirs, what = team[find(rows, keys, KEY)], rows[name].to_numpy()
            rows = rows.select("day", **more)
            own = rows.insert_column(1, pl.Series("series", series_of(theirs, what)))
            return pl.concat(
                [own, own.with_columns(series=what.astype(np.int64)).filter(also_site & (theirs != WHOLE_SITE))]
            )

        counts = Runs(days.cells, BY_BEHAVIOUR).table(count=np.add)
        counts = pl.concat([counts, keys.with_columns(behaviour=ANY_BEHAVIOUR, count=0).cast(counts.schema)])
        level, one = (pl.col("count").log1p() * LEVEL_STEPS).round().cast(pl.Int64), pl.lit(1, pl.Int64)
        person, day, hashes = (days.objects[name].to_numpy() for name in (*KEY, "hash"))
        uses = days.objects[[*KEY, "hash", "behaviour"]][np.argsort(keys_of(series_of(person, hashes), day))]
        return SiteActivity.merge(
            [
                SiteActivity(
                    Runs(uses, [*KEY, "hash"])
                    .table(behaviour=np.minimum)
                    .select("day", "hash", "person", people=1, behaviour="behaviour"),
                    by_team(
                        days.objects.filter(team[find(days.objects, keys, KEY)] != WHOLE_SITE),
                        "container",
                        also_site=False,
                    ),
                    by_team(counts, "behaviour", people=one, sum=level, squares=level * level),
                    by_team(days.cells[[*KEY, "hour"]].unique(maintain_order=True), "hour", people=one),
                )
            ]
        )

    @staticmethod
    def concat(parts: Iterable["SiteActivity"]) -> "SiteActivity":
        """Put together parts that differ in date."""
        parts = [SiteActivity(), *parts]
        return SiteActivity(*(pl.concat(getattr(part, one.name) for part in parts) for one in fields(SiteActivity)))

    @staticmethod
    def merge(parts: Iterable["SiteActivity"]) -> "SiteActivity":
        """Add up parts that differ in people."""
        both, key = SiteActivity.concat(parts), ["series", "day"]

        def added(rows: pl.DataFrame) -> pl.DataFrame:
            sums = dict.fromkeys(set(rows.columns) - {*key}, np.add)
            return Runs(ordered(rows, key), key).table(**sums)[rows.columns]

        return SiteActivity(_naming_few(both.uses), added(both.containers), added(both.levels), added(both.hours))


def _naming_few(uses: pl.DataFrame) -> pl.DataFrame:
    """Give an object that many touched on one date a single row. Who they were says little, and takes most room."""
    uses = uses[np.argsort(keys_of(uses["hash"].to_numpy(), uses["day"].to_numpy()))]
    runs = Runs(uses, ["hash", "day"])
    total = runs.table(people=np.add, behaviour=np.minimum)
    many = total["people"].to_numpy() > _MOST_PEOPLE_NAMED
    joined = total.filter(many).with_columns(person=pl.lit(MANY_PEOPLE, pl.Int64))
    return pl.concat([uses.filter(np.repeat(~many, runs.lengths)), joined[uses.columns]])
