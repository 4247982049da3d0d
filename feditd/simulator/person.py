"""One simulated person: their calendar, their habits, and the events planned from both."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from feditd.simulator import activities as do
from feditd.simulator.activities import Activity

HOUR = 3600
# Episodes that are no attack, but that the auxiliary head learns to recognise.
JOB_SEARCH, JOB_APPLICATION = JOB_EPISODES = "job_search", "job_application"
PRYING = "prying"  # the scenario that only the choice of files gives away
Numbers = NDArray[np.int64]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Sessions:
    """Stretches of time at a machine. Times are wall-clock seconds from the start of the simulation's first day."""

    start: Floats
    end: Floats
    hosts: Numbers
    addresses: Numbers  # 0 at the office

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: NDArray[np.bool_] | Numbers | slice) -> "Sessions":
        return Sessions(self.start[rows], self.end[rows], self.hosts[rows], self.addresses[rows])

    @property
    def days(self) -> Numbers:
        return (self.start // (24 * HOUR)).astype(np.int64)


@dataclass(frozen=True)
class PlannedEvents:
    """Events of one activity, in columns."""

    activity: Activity
    times: Floats
    hosts: Numbers
    addresses: Numbers
    targets: Numbers
    sizes: Floats
    episode: str | None


@dataclass
class PersonalHabit:
    """One person's habit: for each day, the chance and the mean count; and their favourite targets."""

    chance: Floats
    count: Floats
    targets: Numbers
    other_targets: int  # other targets, for each 120 picks of a favourite


@dataclass
class Employee:
    """The arrays have an item for each day of the simulation. Episodes change them before the routine is written."""

    number: int
    role: str
    rng: np.random.Generator
    machines: int  # in the whole company
    works: NDArray[np.bool_]
    start: Floats  # in hours
    length: Floats
    pace: Floats
    host: Numbers
    address: Numbers
    habits: dict[Activity, PersonalHabit]
    planned: list[PlannedEvents] = field(default_factory=list)
    episode: str | None = None  # the scenario or job episode of the events that are being planned now

    def workdays(self, first: int, span: int) -> Numbers:
        days = np.flatnonzero(self.works)
        return days[(days >= first) & (days < first + span)]

    def some(self, days: Numbers, share: float) -> Numbers:
        """Pick about `share` of `days`, and at least one."""
        picked = days[self.rng.random(len(days)) < share]
        return picked if len(picked) else days[:1]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def usual(self, activity: Activity, day: int) -> float:
        """How often they do this on a day when they do it; 0 if it is no habit of theirs."""
        return float(self.habits[activity].count[day]) if activity in self.habits else 0

    def at_work(self, days: Numbers) -> Sessions:
        start = (days * 24 + self.start[days]) * HOUR
        return Sessions(start, start + self.length[days] * HOUR, self.host[days], self.address[days])

    def visit(self, days: Numbers, *, off_hours: bool, hosts: Numbers | None = None, away: bool = False) -> Sessions:
        """Log on for a while on each of `days`, within or outside their hours, and log off again."""
        work, size = self.at_work(days), len(days)
        if off_hours:
            free = np.maximum(24 - self.length[days] - 3.5, 1)
            start = work.end + (1.5 + self.rng.random(size) * free) * HOUR
        else:
            start = work.start + self.rng.random(size) * 0.85 * (work.end - work.start)
        end = start + np.minimum(self.rng.lognormal(-0.5, 0.8, size), 4) * HOUR
        addresses = self.rng.integers(1, 1 << 16, size) if away else work.addresses
        sessions = Sessions(start, end, work.hosts if hosts is None else hosts, addresses)
        self.log_on_and_off(sessions)
        return sessions

    def other_machines(self, size: int, among: int) -> Numbers:
        """Pick `size` times from `among` machines that are not theirs."""
        pool = (self.number + self.rng.integers(1, self.machines, among)) % self.machines
        return self.rng.choice(pool, size)

    def log_on_and_off(self, sessions: Sessions) -> None:
        remote = sessions.addresses > 0
        self._write(do.LOGON, sessions[~remote], sessions.start[~remote])
        self._write(do.REMOTE_LOGON, sessions[remote], sessions.start[remote])
        self._write(do.MFA, sessions[remote], sessions.start[remote] + 5)
        self._write(do.LOGOFF, sessions, sessions.end)

    def do(
        self,
        activity: Activity,
        sessions: Sessions,
        mean: float | Floats = 1,
        *,
        share: float = 1,
        among: int | Sequence[int] | Numbers | None = None,
        weight: float = 1,
    ) -> None:
        """Do something in `share` of the sessions, `mean` times in each on average and at least once.

        `among` is the targets to choose from, or how many to draw; `weight` multiplies the usual size.
        """
        counts = 1 + self.rng.poisson(np.maximum(np.broadcast_to(mean, len(sessions)) - 1, 0))
        each = sessions[np.repeat(np.arange(len(sessions)), counts * (self.rng.random(len(sessions)) < share))]
        times = each.start + self.rng.random(len(each)) * (each.end - each.start)
        pool = self.rng.integers(0, 1 << 16, among or 64) if among is None or isinstance(among, int) else among
        self._write(activity, each, times, self.rng.choice(pool, len(each)), weight)
        if activity is do.COPY:
            self.do(do.COPY_ARCHIVE, each, share=0.06)
        if activity is do.DRIVE:
            self._write(do.DRIVE_OUT, each, np.minimum(times + self.rng.exponential(HOUR / 2, len(each)), each.end))

    def _write(
        self, activity: Activity, each: Sessions, times: Floats, targets: Numbers | None = None, weight: float = 1
    ) -> None:
        if len(each):
            sizes = activity.kilobytes * 1000 * weight * self.rng.lognormal(0, 0.8, len(each))
            targets = np.zeros(len(each), np.int64) if targets is None else targets
            self.planned.append(
                PlannedEvents(activity, times, each.hosts, each.addresses, targets, sizes, self.episode)
            )
