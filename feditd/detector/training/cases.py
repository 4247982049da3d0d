"""What a planted case is made from: one person's habits up to a date, and the objects that the site offers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from feditd.simulator.objects import between
from feditd.stream.baselines.features import LEARNING_DAYS
from feditd.stream.baselines.object_features import OWN_DAYS
from feditd.stream.baselines.peers import HORIZON_DAYS
from feditd.stream.columnar.grouping import Numbers
from feditd.stream.days.days import Days
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

_KNOWN_AFTER_DAYS = (12, 30)  # until then, only a blatant case could be told from finding one's way around
_LOOKED_BACK_DAYS = 60  # active days, which give the person's habits


@dataclass(frozen=True)
class Person:
    id: int
    dates: Numbers
    hours: np.ndarray  # for each date, the events in each hour
    objects: dict[str, Numbers]  # the columns of `Days.objects`, in order of date
    machine: int | None


@dataclass
class PlantedSite:
    """All the people's objects by behaviour, each in order of date."""

    days: Days
    rng: np.random.Generator
    events: list[dict[str, np.ndarray]] = field(default_factory=list)
    lent: list[tuple[int, int, int, int, bool]] = field(default_factory=list)

    @cached_property
    def objects(self) -> dict[int, dict[str, Numbers]]:
        rows = self.days.objects.sort("day", maintain_order=True)
        return {key: _columns(its) for (key,), its in rows.partition_by("behaviour", as_dict=True).items()}

    @cached_property
    def first_uses(self) -> dict[int, Numbers]:
        return {key: np.sort(np.unique(its["hash"], return_index=True)[1]) for key, its in self.objects.items()}

    @cached_property
    def people(self) -> list[Person]:
        objects = self.days.objects.partition_by("person", as_dict=True)
        machines = self.days.hashed_values.filter(pl.col("behaviour").is_in(_ON_MACHINES))
        machine = dict(machines.group_by("person").agg(pl.col("hash").mode().min()).iter_rows())
        people = []
        for (id,), cells in sorted(self.days.cells.partition_by("person", as_dict=True).items()):
            dates, day = np.unique(cells["day"].to_numpy(), return_inverse=True)
            hours = np.bincount(day * 24 + cells["hour"].to_numpy(), cells["count"].to_numpy(), len(dates) * 24)
            theirs = objects.get((id,), self.days.objects.clear()).sort("day", maintain_order=True)
            people.append(Person(id, dates, hours.reshape(-1, 24), _columns(theirs), machine.get(id)))
        return people


_ON_MACHINES = [behaviour.number for behaviour in BEHAVIOURS if behaviour.remembers == "machine"]


def _columns(rows: pl.DataFrame) -> dict[str, Numbers]:
    return {column.name: column.to_numpy() for column in rows}


class Case:
    """One person at one date, with what their past and the site's offer."""

    def __init__(self, site: PlantedSite, person: Person, at: int) -> None:
        self.site, self.person, self.at, self.rng = site, person, at, site.rng
        self.is_known = at - np.searchsorted(person.dates, person.dates[at] - HORIZON_DAYS) >= self.rng.integers(
            *_KNOWN_AFTER_DAYS
        )
        self.day = int(person.dates[at])
        past = slice(max(at - _LOOKED_BACK_DAYS, 0), max(at, 1))
        self._hours = person.hours[past]
        if site.objects:
            self._choose_behaviour(past)

    def _choose_behaviour(self, past: slice) -> None:
        site, person, at, own = self.site, self.person, self.at, self.person.objects
        lately = slice(*np.searchsorted(own["day"], [person.dates[past.start], self.day + (at == 0)]))
        habits = np.unique(own["behaviour"][lately])
        self.behaviour = int(self.rng.choice(habits if len(habits) and self.rng.random() < 0.9 else [*site.objects]))
        self._theirs = site.objects[self.behaviour]
        # What they last touched long ago may be none of their business any more.
        since = self.day - OWN_DAYS if self.rng.random() < 0.35 else 0
        self._known = np.unique(own["hash"][slice(*np.searchsorted(own["day"], [since, self.day + 1]))])
        days = own["day"][lately][own["behaviour"][lately] == self.behaviour]
        if at < LEARNING_DAYS or not len(days):  # then they are expected to be like anyone else
            days = self._theirs["day"][:2000] * 1009 + self._theirs["person"][:2000] % 1009
        self.usual, self.high = np.quantile(np.unique(days, return_counts=True)[1], [0.5, 0.95])

    def usual_seconds(self, count: int) -> Numbers:
        """Over the whole day, or in one go."""
        weights = (self._hours > 0).sum(axis=0) ** 2.0
        hours = self.rng.choice(24, count if self.rng.random() < 0.6 else 1, p=weights / weights.sum())
        return hours * 3600 + self.rng.integers(3600, size=count)

    def odd_seconds(self, count: int) -> Numbers | None:
        worked = (self._hours > 0).mean(axis=0)
        near = np.maximum.reduce([worked, np.roll(worked, 1), np.roll(worked, -1)])
        if not len(free := np.flatnonzero((near if self.rng.random() < 0.7 else worked) < 0.02)):
            return None
        hours = self.rng.choice(free, 1 if self.rng.random() < 0.7 else 2)
        return np.asarray(self.rng.choice(hours, count) * 3600 + self.rng.integers(3600, size=count))

    def unfamiliar(self) -> Numbers:
        """Return places of objects that colleagues used and the person did not, chosen in one of several ways."""
        rng, theirs, first = self.rng, self._theirs, self.site.first_uses[self.behaviour]
        end = int(np.searchsorted(theirs["day"], self.day))
        places, way = first[first < end], rng.random()
        if way < 0.25 and end:  # from the last weeks
            places = np.arange(np.searchsorted(theirs["day"], self.day - between(rng, 10, 120)), end)
        elif way < 0.4 and end:  # of a few colleagues, or a few folders
            kind = theirs[rng.choice(["person", "container"])][:end]
            places = np.flatnonzero(np.isin(kind, rng.choice(kind, rng.integers(1, 4))))
        elif way < 0.55:  # some are older than the logs, for all that the site can tell
            places = first
        elif way < 0.67:  # that nobody has needed for long
            lately = theirs["hash"][np.searchsorted(theirs["day"], self.day - between(rng, 30, 200)) : end]
            places = places[~np.isin(theirs["hash"][places], lately)]
        places = places[np.unique(theirs["hash"][places], return_index=True)[1]]
        return rng.permutation(places[~np.isin(theirs["hash"][places], self._known)])

    def ordinary(self) -> Numbers:
        """Return places of what the person, or else anyone, touched lately."""
        start, end = np.searchsorted(self._theirs["day"], [self.day - 60, self.day + 1])
        own = np.flatnonzero(self._theirs["person"][start:end] == self.person.id)
        return self.rng.permutation(start + own if len(own) and self.rng.random() < 0.7 else np.arange(start, end))

    def add(self, day: int, places: Numbers, seconds: Numbers, weight: float = 1) -> None:
        """Add an event at each of `seconds`. Where `places` run out, objects repeat or are unknown ones."""
        count, rng = len(seconds), self.rng
        if repeat := len(places) and rng.random() < 0.7:
            places = places[: count if rng.random() < 0.75 else int(count / rng.uniform(1, 3)) + 1]
        at = np.resize(places if len(places) else [0], count)
        hashes, containers, sizes = (self._theirs[name][at] for name in ("hash", "container", "bytes"))
        if not repeat:
            hashes[len(places) :] = rng.integers(1 << 62, size=len(hashes[len(places) :]))
        fixed = {"person": self.person.id, "day": day, "behaviour": self.behaviour, "machine": self.person.machine or 0}
        drawn = {"second": seconds, "hash": hashes, "container": containers, "size": (sizes * weight).astype(np.int64)}
        self.site.events.append({name: np.full(count, value) for name, value in fixed.items()} | drawn)

    def dates(self, count: int) -> list[int]:
        dates = self.person.dates[self.at : self.at + count]
        return [int(day) for day in dates if day < self.day + 3 * count]
