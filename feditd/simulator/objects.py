"""A site's shared objects, with structure and age, and which of them each event touches."""

from dataclasses import dataclass

import numpy as np

from feditd.simulator.person import Floats, Numbers

_PAST_DAYS = 300  # objects were being made for so long before the simulation begins
_HOME_CONTAINERS = 12


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw evenly on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Catalogue:
    """Objects, sorted by container. Neighbouring containers belong to the same team."""

    containers: Numbers
    born: Floats
    weight: Floats
    lifetime: Floats  # in days, over which interest fades
    residue: float  # the share of its interest that an object keeps for good
    repeating: float  # how often people go back to what they touched before
    memory_days: float
    straying: float  # how often they work outside their own containers

    @staticmethod
    def draw(rng: np.random.Generator, days: int, people: int, uses_a_day: float, kind: str) -> "Catalogue":
        """`cases` are opened, passed around and closed; `documents` last; a `fixed` set has people or programs."""
        span = days + _PAST_DAYS
        if kind == "fixed":
            size, lifetime, residue = people * between(rng, 0.8, 12), between(rng, 100, 3000), between(rng, 0.05, 1)
        elif kind == "cases":
            size, lifetime, residue = (
                span * uses_a_day / between(rng, 2, 15),
                between(rng, 2, 20),
                between(rng, 1e-6, 1e-3),
            )
        else:
            size, lifetime, residue = (
                span * uses_a_day / between(rng, 4, 60),
                between(rng, 10, 400),
                between(rng, 3e-4, 0.1),
            )
        size = int(np.clip(size, 20, 60_000))
        flat = rng.random() < (0.25 if kind == "documents" else 0.65)
        shares = rng.lognormal(0, 1.2, 1 if flat else max(int(size / between(rng, 4, 80)), 2))
        containers = np.sort(rng.choice(len(shares), size, p=shares / shares.sum()))
        born = rng.uniform(-_PAST_DAYS, days, size)
        if kind == "fixed":
            born = np.where(rng.random(size) < rng.uniform(0.6, 1), -_PAST_DAYS, born)
        elif not flat:  # much of a folder is made at once
            born = np.where(
                rng.random(size) < rng.random(), rng.uniform(-_PAST_DAYS, days, len(shares))[containers], born
            )
        born[rng.integers(size, size=5)] = -_PAST_DAYS
        return Catalogue(
            containers,
            born,
            weight=rng.lognormal(0, rng.uniform(0.3, 0.9) if kind == "cases" else rng.uniform(0.7, 1.8), size),
            lifetime=lifetime * rng.lognormal(0, 0.6, size),
            residue=residue,
            repeating=between(rng, 0.02, 0.6)
            if kind == "cases"
            else rng.uniform(0.6, 0.96)
            if kind == "fixed"
            else rng.uniform(0.2, 0.8),
            memory_days=between(rng, 1, 6)
            if kind == "cases"
            else between(rng, 8, 80)
            if kind == "fixed"
            else between(rng, 2, 30),
            straying=rng.uniform(0.3, 1) if kind == "cases" else between(rng, 0.03, 0.7),
        )

    def choose(
        self, rng: np.random.Generator, people: Numbers, teams: Floats, days: Numbers, sweeps: Numbers | None = None
    ) -> Numbers:
        """Return an object for each use, given in order of person and date.

        `teams` places each person's team among the objects, from 0 to 1. Uses with the same positive number in
        `sweeps` go through neighbouring objects one by one, as a reorganisation or a circular does.
        """
        size, count = len(self.born), len(people)
        sweeps = np.zeros(count, np.int64) if sweeps is None else sweeps
        low, high, away = self._ranges(rng, people, teams, days)
        chosen, by_day = np.empty(count, np.int64), np.argsort(days, kind="stable")
        for rows in np.split(by_day, np.flatnonzero(np.diff(days[by_day])) + 1) if count else ():
            age = days[rows[0]] + 1 - self.born
            interest = self.weight * (np.exp(-age.clip(0) / self.lifetime) + self.residue) * (age > 0)
            total = np.append(0, interest.cumsum())
            start, end = total[low[rows]], total[high[rows]]
            idle = end - start < 0.05 * total[-1] * (high[rows] - low[rows]) / size  # nothing is going on there
            start, end = np.where(idle, 0, start), np.where(idle, total[-1], end)
            chosen[rows] = (
                np.searchsorted(total, start + rng.random(len(rows)) * (end - start), "right").clip(1, size) - 1
            )
            for sweep in np.unique(sweeps[rows][sweeps[rows] > 0]):
                its = rows[sweeps[rows] == sweep]
                alive = np.flatnonzero(rng.random(size) < (interest / interest.max()) ** rng.uniform(0.1, 0.6))
                chosen[its] = alive.take(np.searchsorted(alive, chosen[its[0]]) + np.arange(len(its)), mode="wrap")
        return chosen[self._repeats(rng, people, days, (sweeps > 0) | (away & (rng.random() < self.straying + 0.3)))]

    def _ranges(
        self, rng: np.random.Generator, people: Numbers, teams: Floats, days: Numbers
    ) -> tuple[Numbers, Numbers, np.ndarray]:
        """Where among the objects each use falls: around one of the person's own places, which change with projects."""
        size, staff = len(self.born), len(teams)
        width = between(rng, 0.02, 0.3)
        projects = np.cumsum(rng.random((staff, int(days.max(initial=0)) + 1)) < between(rng, 1 / 200, 1 / 15), axis=1)
        places = (teams[:, None] + rng.normal(0, width, (staff, 64))) % 1
        favourite = np.minimum(rng.geometric(0.4, len(people)), _HOME_CONTAINERS) - 1
        place = places[people, (projects[people, days] - favourite) % 64]
        # On some days, much of the work is a one-off somewhere else.
        errands = np.where(rng.random(projects.shape) < between(rng, 0.01, 0.25), rng.random(projects.shape), np.nan)
        errand = errands[people, days] + rng.normal(0, width / 6, len(people))
        away = ~np.isnan(errand) & (rng.random(len(people)) < 0.85)
        centre = (np.where(away, errand % 1, place) * size).astype(np.int64).clip(max=size - 1)
        if self.containers[-1]:
            low, high = (np.searchsorted(self.containers, self.containers[centre], side) for side in ("left", "right"))
        else:
            reach = int(size * width / 4) + 2
            low, high = (centre - reach).clip(0), (centre + reach).clip(max=size)
        strays = rng.random(len(people)) < self.straying * rng.lognormal(0, 0.6, staff)[people]
        return np.where(strays & ~away, 0, low), np.where(strays & ~away, size, high), away

    def _repeats(self, rng: np.random.Generator, people: Numbers, days: Numbers, fresh: np.ndarray) -> Numbers:
        """For each use, return the earlier one of the same person that it repeats, or else itself."""
        own, first = np.arange(len(people)), np.searchsorted(people, people)
        uses = np.bincount(people, minlength=1)
        active = np.bincount(np.unique(people * 4096 + days) // 4096, minlength=1)
        lag = 1 + rng.exponential(self.memory_days, len(own)) * (uses / np.maximum(active, 1))[people]
        # Some people and some days are more given to new things.
        day = np.unique(people * 4096 + days, return_inverse=True)[1]
        mood = rng.lognormal(0, 0.5, len(uses))[people] * rng.lognormal(0, rng.uniform(0.2, 0.8), len(own))[day]
        repeats = (rng.random(len(own)) < self.repeating**mood) & ~fresh & (own > first)
        earlier = own - lag.astype(np.int64)
        earlier = np.where(earlier < first, first + (rng.random(len(own)) * (own - first)).astype(np.int64), earlier)
        source = np.where(repeats, earlier, own)
        while ((further := source[source]) != source).any():
            source = further
        return source
