"""What a day touched: how much of it is new to the person, dormant at the site, or outside their circle."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.peers import HORIZON_DAYS, Peers
from feditd.stream.baselines.site_activity import MANY_PEOPLE, WHOLE_SITE
from feditd.stream.baselines.site_history import IDLE_DAYS, Floats, SiteHistory
from feditd.stream.baselines.windows import slices
from feditd.stream.columnar.grouping import Numbers, Runs, find, picked
from feditd.stream.columnar.history import History, series_of
from feditd.stream.days.days import BY_BEHAVIOUR

OWN_DAYS = 84  # an object is new to someone who has not touched it for so many dates
USUAL_DAYS = HORIZON_DAYS - OWN_DAYS  # each of these dates must have all its own past within the horizon
RECENT_DAYS = 5  # active ones, over which slow misuse adds up
_CLOSE_SHARE = 0.03  # a colleague is close if they had used so much of what the person took up lately

IDLE = tuple(f"idle_{days}" for days in IDLE_DAYS)
# What is counted for each behaviour of a day, and compared with the person's earlier days.
MEASURES = ("objects", "new", "never", *IDLE, "containers", "new_containers", "outside_team", "bytes")


class _Measured(NamedTuple):
    days: pl.DataFrame  # a row for each behaviour of each day
    taken_up: pl.DataFrame  # the objects that were new to the person and known at the site, each with its `row` there


def describe_objects(today: pl.DataFrame, past: pl.DataFrame, seen: pl.DataFrame, peers: Peers) -> pl.DataFrame:
    """Return a row for each `person`, `day` and `behaviour` of `seen`, all zero for one without objects.

    `today` and `past` are rows of `Days.objects`. No day's result depends on a row of its own date in `past`.
    """
    site, own = peers.history, _OwnPast(past, peers.history)
    now = own.measure(today)
    earlier = now if today[past.columns].equals(past) else own.measure(_in_reach(past, now.days))
    behaviour, day = now.days["behaviour"].cast(pl.Int64).to_numpy(), now.days["day"].to_numpy()
    columns = {column.name: column.to_numpy() for column in now.days.drop(BY_BEHAVIOUR)}
    columns |= _closeness(now, earlier.taken_up, site)
    columns |= dict(zip((f"site_{name}" for name in ("unknown", *IDLE)), site.idle_levels(behaviour, day), strict=True))
    habits = _against_past(now.days, earlier.days) | {"own_object_days": own.days_with(now.days)}
    settled = ~peers.shifted(day, behaviour)
    columns |= {name: column * settled for name, column in habits.items()}
    places = find(seen, now.days, BY_BEHAVIOUR)
    return pl.DataFrame({name: picked(column.astype(np.float32), places) for name, column in columns.items()})


def _in_reach(past: pl.DataFrame, days: pl.DataFrame) -> pl.DataFrame:
    spans = days.group_by("person").agg(first=pl.min("day"), last=pl.max("day"))
    at, day = find(past, spans, ["person"]), past["day"].to_numpy()
    return past.filter((day >= picked(spans["first"], at) - USUAL_DAYS) & (day < picked(spans["last"], at)))


def _series(rows: pl.DataFrame, name: str) -> Numbers:
    return series_of(rows["person"].to_numpy(), rows[name].to_numpy())


class _OwnPast:
    def __init__(self, past: pl.DataFrame, site: SiteHistory) -> None:
        self._site = site
        self._objects, self._containers, self._days = (
            History(_series(rows, name), rows["day"].to_numpy())
            for rows, name in ((past, "hash"), (past, "container"), (Runs(past, BY_BEHAVIOUR).table(), "behaviour"))
        )

    def days_with(self, days: pl.DataFrame) -> Numbers:
        return self._count(self._days, days, "behaviour")

    def _count(self, history: History, rows: pl.DataFrame, name: str) -> Numbers:
        day = rows["day"].to_numpy()
        return history.count(_series(rows, name), day - OWN_DAYS, day - 1)

    def measure(self, rows: pl.DataFrame) -> _Measured:
        """The rows of each day's behaviour must stand together."""
        runs, site = Runs(rows, BY_BEHAVIOUR), self._site
        days = runs.table(bytes=np.add)
        rows = rows.with_columns(row=np.repeat(np.arange(days.height), runs.lengths))
        own_days = self._count(self._objects, rows, "hash")
        idle, site_days = site.last_uses(rows["hash"].to_numpy(), rows["day"].to_numpy())
        new = rows.with_columns(idle=idle, site_days=site_days).filter(own_days == 0)
        taken_up = new.filter(pl.col("idle") > 0)
        elsewhere = new.filter(self._count(self._containers, new, "container") == 0)
        teams = site.groups(days)[0][elsewhere["row"].to_numpy()]
        known_to_team = site.team_knows(teams, elsewhere["container"].to_numpy(), elsewhere["day"].to_numpy())

        def total(some: pl.DataFrame, weights: NDArray[Any] | None = None) -> NDArray[Any]:
            return np.bincount(some["row"].to_numpy(), weights, days.height)

        def distinct(some: pl.DataFrame, name: str) -> NDArray[Any]:
            row = some["row"].to_numpy()
            firsts = np.unique(series_of(some[name].to_numpy(), row), return_index=True)[1]
            return np.bincount(row[firsts], minlength=days.height)

        person, hashes, day, idle = (taken_up[name].to_numpy() for name in ("person", "hash", "day", "idle"))
        others = np.maximum(total(taken_up), 1)
        days = days.with_columns(
            **{name: total(taken_up, idle >= least) for name, least in zip(IDLE, IDLE_DAYS, strict=True)},
            objects=runs.lengths,
            new=total(new),
            others=total(taken_up),
            never=total(taken_up, ~site.ever_used(person, hashes, day)),
            containers=distinct(rows, "container"),
            new_containers=distinct(elsewhere, "container"),
            in_new_containers=total(elsewhere),
            outside_team=total(elsewhere, ~known_to_team & (teams != WHOLE_SITE)),
            # How much likelier the objects are for the site at large than for this person, in nats an object.
            mix=total(rows, np.log((np.minimum(site_days, 200) + 1) / (own_days + 0.3))) / runs.lengths,
            popularity=total(taken_up, np.log1p(taken_up["site_days"].to_numpy())) / others,
            idleness=total(taken_up, np.log1p(idle)) / others,
        )
        return _Measured(days, taken_up)


def _closeness(now: _Measured, earlier: pl.DataFrame, site: SiteHistory) -> dict[str, NDArray[Any]]:
    """Whether what the person took up was last used by the colleagues whose objects they usually take up."""

    def followed(rows: pl.DataFrame) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        person, day = rows["person"].to_numpy(), rows["day"].to_numpy()
        row, user = site.last_users(rows["hash"].to_numpy(), day)
        return row, user, series_of(person[row], user), day[row]

    _, _, pairs, dates = followed(earlier)
    colleagues, anyone = History(pairs, dates), History(earlier["person"].to_numpy(), earlier["day"].to_numpy())
    person, day, at = (now.taken_up[name].to_numpy() for name in ("person", "day", "row"))
    row, user, pairs, dates = followed(now.taken_up)
    times = colleagues.count(pairs, dates - USUAL_DAYS, dates - 1)
    shares = times / np.maximum(anyone.count(person, day - USUAL_DAYS, day - 1), 1)[row]
    closeness = np.zeros(len(person))
    np.maximum.at(closeness, row, np.where((user == MANY_PEOPLE) | (user == person[row]), 1, shares))
    return {
        "foreign": np.bincount(at, closeness < _CLOSE_SHARE, now.days.height),
        "closeness": np.bincount(at, np.sqrt(closeness), now.days.height)
        / np.maximum(now.days["others"].to_numpy(), 1),
    }


def _against_past(days: pl.DataFrame, earlier: pl.DataFrame) -> dict[str, Floats]:
    """Each measure's usual and highest level, and its mean level over the last days."""
    levels = np.log1p(earlier[list(MEASURES)].to_numpy().astype(np.float32)).reshape(-1, len(MEASURES))
    history = History(_series(earlier, "behaviour"), earlier["day"].to_numpy(), levels=levels)
    levels, day = np.pad(history.columns["levels"], ((0, 1), (0, 0))), days["day"].to_numpy()
    start, end = history.between(_series(days, "behaviour"), day - USUAL_DAYS, day - 1)
    lately = np.minimum((end - start + 1) // 2, RECENT_DAYS)
    usual, highest, recent = np.zeros((3, len(day), len(MEASURES)), np.float32)
    for at in slices(len(day)):
        back = np.arange(1, (end - start)[at].max(initial=0) + 1)
        window = levels[np.where(back <= (end - start)[at, None], end[at, None] - back, -1)]
        last = (window[:, :RECENT_DAYS] * (back[:RECENT_DAYS] <= lately[at, None])[..., None]).sum(axis=1, dtype=float)
        recent[at] = last / np.maximum(lately[at, None], 1)
        usual[at] = (window.sum(axis=1, dtype=float) - last) / np.maximum(end - start - lately, 1)[at, None]
        highest[at] = window.max(axis=1, initial=0)
    columns = {"object_days": (end - start).astype(np.float32)}
    for kind, table in (("usual", usual), ("highest", highest), ("recent", recent)):
        columns |= {f"{name}_{kind}": table[:, at] for at, name in enumerate(MEASURES)}
    return columns
