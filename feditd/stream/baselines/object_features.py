"""What a day touched: how much of it is new to the person, dormant at the site, or outside their circle."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.peers import HORIZON_DAYS, Peers
from feditd.stream.baselines.site_activity import MANY_PEOPLE, WHOLE_SITE
from feditd.stream.baselines.site_history import IDLE_DAYS, Floats, LastUses, SiteHistory
from feditd.stream.baselines.windows import slices
from feditd.stream.columnar.grouping import Numbers, Runs, find, picked
from feditd.stream.columnar.history import History, distinct_in, running, series_of
from feditd.stream.days.days import BY_BEHAVIOUR, KEY

OWN_DAYS = 84  # an object is new to someone who has not touched it for so many dates
USUAL_DAYS = HORIZON_DAYS - OWN_DAYS  # each of these dates must have all its own past within the horizon
RECENT_DAYS = 5  # active ones, over which slow misuse adds up
_CLOSE_SHARE = 0.03  # a colleague is close if they had used so much of what the person took up lately

IDLE = tuple(f"idle_{days}" for days in IDLE_DAYS)
# What is counted for each behaviour of a day, and compared with the person's earlier days.
MEASURES = ("objects", "new", "never", *IDLE, "containers", "new_containers", "outside_team", "bytes")


class _Measured(NamedTuple):
    days: pl.DataFrame  # a row for each behaviour of each day
    # The objects that were new to the person and known at the site: each one's row in `days`, and its last use.
    rows: Numbers
    taken_up: LastUses

    def followed(self, site: SiteHistory) -> tuple[Numbers, Numbers, Numbers, Numbers]:
        """Return each object's index with each of its last users, the person who took it up, and the date."""
        index, users = site.last_users(self.taken_up)
        people, dates = (self.days[name].to_numpy()[self.rows[index]] for name in KEY)
        return index, users, people, dates


def describe_objects(today: pl.DataFrame, past: pl.DataFrame, seen: pl.DataFrame, peers: Peers) -> pl.DataFrame:
    """Return a row for each `person`, `day` and `behaviour` of `seen`, all zero for one without objects.

    `today` and `past` are rows of `Days.objects`. No day's result depends on a row of its own date in `past`.
    """
    site, own = peers.history, _OwnPast(past, peers.history)
    person, hashes, day = (today[name].to_numpy() for name in ("person", "hash", "day"))
    own_days, site_days = own.days_with_objects(person, hashes, day), site.user_days(hashes, day)
    runs = Runs(today, BY_BEHAVIOUR)
    now = own.measure(today, runs, own_days == 0)
    earlier = now if today[past.columns].equals(past) else own.measure_before(now.days)

    behaviour, day = now.days["behaviour"].cast(pl.Int64).to_numpy(), now.days["day"].to_numpy()
    columns = {column.name: column.to_numpy() for column in now.days.drop(BY_BEHAVIOUR)}
    others, known = np.maximum(columns["others"], 1), (own_days == 0) & (site_days > 0)
    columns |= {
        # How much likelier the objects are for the site at large than for this person, in nats an object.
        "mix": runs.reduce(np.add, np.log((np.minimum(site_days, 200) + 1) / (own_days + 0.3))) / runs.lengths,
        "popularity": runs.reduce(np.add, np.log1p(site_days) * known) / others,
        "idleness": np.bincount(now.rows, np.log1p(now.taken_up.idle), len(day)) / others,
    }
    columns |= _closeness(now, earlier, site)
    columns |= dict(zip((f"site_{name}" for name in ("unknown", *IDLE)), site.idle_levels(behaviour, day), strict=True))
    habits = _against_past(now.days, earlier.days) | {"own_object_days": own.days_with_behaviours(now.days)}
    settled = ~peers.shifted(day, behaviour)
    columns |= {name: column * settled for name, column in habits.items()}
    places = find(seen, now.days, BY_BEHAVIOUR)
    return pl.DataFrame({name: picked(column.astype(np.float32), places) for name, column in columns.items()})


def _series(rows: pl.DataFrame, name: str) -> Numbers:
    return series_of(rows["person"].to_numpy(), rows[name].to_numpy())


class _OwnPast:
    def __init__(self, past: pl.DataFrame, site: SiteHistory) -> None:
        self._past, self._site, self._runs = past, site, Runs(past, BY_BEHAVIOUR)
        self._days, day = self._runs.table(), past["day"].to_numpy()
        self._objects = History.of(_series(past, "hash"), day, row=np.arange(past.height, dtype=np.int32))
        self._containers = History.of(_series(past, "container"), day)

    def days_with_objects(self, person: Numbers, hashes: Numbers, day: Numbers) -> Numbers:
        return self._objects.count(series_of(person, hashes), day - OWN_DAYS, day - 1)

    def days_with_behaviours(self, days: pl.DataFrame) -> Numbers:
        history, day = (
            History.of(_series(self._days, "behaviour"), self._days["day"].to_numpy()),
            days["day"].to_numpy(),
        )
        return history.count(_series(days, "behaviour"), day - OWN_DAYS, day - 1)

    def measure_before(self, days: pl.DataFrame) -> _Measured:
        """Measure the past that some `days` are compared with."""
        spans = days.group_by("person").agg(first=pl.min("day"), last=pl.max("day"))
        at, day = find(self._days, spans, ["person"]), self._days["day"].to_numpy()
        in_reach = (day >= picked(spans["first"], at) - USUAL_DAYS) & (day < picked(spans["last"], at))
        rows, is_new = np.repeat(in_reach, self._runs.lengths), np.zeros(self._past.height, bool)
        is_new[self._objects.columns["row"][self._objects.after_gaps(OWN_DAYS)]] = True
        wanted = self._past.filter(rows)
        return self.measure(wanted, Runs(wanted, BY_BEHAVIOUR), is_new[rows])

    def measure(self, rows: pl.DataFrame, runs: Runs, is_new: NDArray[np.bool_]) -> _Measured:
        """`runs` are those of each day's behaviour."""
        site, days = self._site, runs.table(bytes=np.add)
        owner, new = np.repeat(np.arange(days.height), runs.lengths), np.flatnonzero(is_new)
        row = owner[new]
        person, day, hashes, containers = (rows[name].to_numpy()[new] for name in (*KEY, "hash", "container"))
        last = site.last_uses(hashes, day)
        known = np.flatnonzero(last.idle)
        never = ~site.ever_used(person[known], hashes[known], day[known])
        elsewhere = np.flatnonzero(self._containers.latest(series_of(person, containers), day - 1)[1] >= OWN_DAYS)
        teams = site.groups(days)[0][row[elsewhere]]
        outside = ~site.team_knows(teams, containers[elsewhere], day[elsewhere]) & (teams != WHOLE_SITE)

        def total(some: Numbers) -> Numbers:
            return np.bincount(some, minlength=days.height)

        counts = {name: total(row[last.idle >= least]) for name, least in zip(IDLE, IDLE_DAYS, strict=True)} | {
            "objects": runs.lengths,
            "new": total(row),
            "others": total(row[known]),
            "never": total(row[known[never]]),
            "containers": total(distinct_in(owner, rows["container"].to_numpy())),
            "new_containers": total(distinct_in(row[elsewhere], containers[elsewhere])),
            "in_new_containers": total(row[elsewhere]),
            "outside_team": total(row[elsewhere[outside]]),
        }
        return _Measured(days.hstack(pl.DataFrame(counts)), row[known], LastUses(last.idle[known], last.places[known]))


def _closeness(now: _Measured, earlier: _Measured, site: SiteHistory) -> dict[str, NDArray[Any]]:
    """Whether what the person took up was last used by the colleagues whose objects they usually take up."""
    index, users, people, dates = theirs = now.followed(site)
    _, users_before, people_before, dates_before = theirs if earlier is now else earlier.followed(site)
    colleagues = History.of(series_of(people_before, users_before), dates_before)
    times = colleagues.count(series_of(people, users), dates - USUAL_DAYS, dates - 1)

    anyone = History.of(*(earlier.days[name].to_numpy() for name in KEY), others=earlier.days["others"].to_numpy())
    person, day = (now.days[name].to_numpy() for name in KEY)
    (start, end), sums = anyone.between(person, day - USUAL_DAYS, day - 1), running(anyone.columns["others"])
    shares = times / np.maximum(sums[end] - sums[start], 1)[now.rows[index]]

    closeness = np.zeros(len(now.rows))
    np.maximum.at(closeness, index, np.where((users == MANY_PEOPLE) | (users == people), 1, shares))
    return {
        "foreign": np.bincount(now.rows, closeness < _CLOSE_SHARE, now.days.height),
        "closeness": np.bincount(now.rows, np.sqrt(closeness), now.days.height)
        / np.maximum(now.days["others"].to_numpy(), 1),
    }


def _against_past(days: pl.DataFrame, earlier: pl.DataFrame) -> dict[str, Floats]:
    """Each measure's usual and highest level, and its mean level over the last days."""
    levels = np.log1p(earlier[list(MEASURES)].to_numpy().astype(np.float32)).reshape(-1, len(MEASURES))
    history = History.of(_series(earlier, "behaviour"), earlier["day"].to_numpy(), levels=levels)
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
