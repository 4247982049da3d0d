"""Creating people, and their ordinary working days."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feditd.simulator import activities as do
from feditd.simulator import cloud
from feditd.simulator.activities import Activity
from feditd.simulator.person import Employee, Floats, PersonalHabit, Sessions
from feditd.simulator.roles import HABITS, ROLES, Habit

_BURSTY = ("file", "mail", "transfer")
_EVERY_HABIT = HABITS | cloud.ADMINISTRATORS_HABITS | cloud.HABITS


@dataclass(frozen=True)
class Culture:
    """What the people of one company have in common."""

    weekdays: NDArray[np.int64]  # Monday is 0
    holidays: NDArray[np.bool_]
    deadlines: NDArray[np.bool_]
    popularity: dict[Activity, float]  # multiplies how many people have each habit
    volume: float
    unevenness: float  # of volume from day to day
    punctuality: float  # spread of arrival, in hours
    remote: float
    night_shifts: float | None
    cloud: bool

    @staticmethod
    def draw(
        rng: np.random.Generator, weekdays: NDArray[np.int64], volume: float, nights: float | None, *, in_cloud: bool
    ) -> "Culture":
        days = len(weekdays)
        due = rng.random(days) < 1 / 45
        return Culture(
            weekdays,
            holidays=rng.random(days) < 1 / 36,
            deadlines=np.convolve(due, np.ones(4), "full")[:days] > 0,
            popularity={
                activity: rng.lognormal(0, 0.6) if h.people < 0.6 else 1 for activity, h in _EVERY_HABIT.items()
            }
            | dict.fromkeys(cloud.ADMINISTRATORS_HABITS, 1),
            volume=volume * rng.lognormal(0, 0.3),
            unevenness=rng.uniform(0.1, 0.5),
            punctuality=rng.uniform(0.1, 0.8),
            remote=rng.uniform(0, 0.6),
            night_shifts=nights,
            cloud=in_cloud,
        )


def hire(number: int, machines: int, culture: Culture, rng: np.random.Generator, role: str | None = None) -> Employee:
    drawn = str(rng.choice(list(ROLES), p=[role.share for role in ROLES.values()]))
    role = role or drawn
    days = len(culture.weekdays)
    shifts = ROLES[role].shifts and rng.random() < 0.6
    if culture.night_shifts is not None and rng.random() < culture.night_shifts:
        start = rng.choice([21.0, 22.0, 23.0])
    else:
        start = rng.choice([6.0, 14.0, 22.0]) if shifts else rng.normal(8.5, 0.9)
    weekend = (culture.weekdays + (rng.integers(7) if shifts else 0)) % 7 >= 5
    overtime = rng.choice([0.0, 0.02, 0.3], p=[0.55, 0.33, 0.12])
    on_leave = np.convolve(rng.random(days) < 1 / 110, np.ones(rng.integers(3, 15)), "full")[:days] > 0
    works = (~(weekend | culture.holidays) | (rng.random(days) < overtime)) & ~on_leave
    works &= rng.random(days) > rng.choice([0.02, 0.4], p=[0.93, 0.07])
    if rng.random() < 0.12:
        works[: rng.integers(days)] = False
    if rng.random() < 0.03:
        works[(leaves := rng.integers(days)) : leaves + rng.integers(40, 160)] = False

    crunch = culture.deadlines * (rng.random() < 0.5) * rng.uniform(0.3, 1, days)
    at_home = rng.random(days) < (rng.uniform(0.1, 0.9) if rng.random() < culture.remote else 0)
    # A home connection gets a new address now and then.
    home = 1 + number * 16 + np.cumsum(rng.random(days) < 1 / 40)
    person = Employee(
        number,
        role,
        rng,
        machines,
        works,
        start=start + rng.normal(0, culture.punctuality * rng.uniform(0.5, 1.5), days),
        length=np.clip(rng.normal(8.5, 0.8) + rng.normal(0, culture.punctuality, days) + 4 * crunch, 3, 15),
        pace=rng.lognormal(0, culture.unevenness, days) * (1 + crunch) * np.exp(np.cumsum(rng.normal(0, 0.015, days))),
        host=np.full(days, number),
        address=home * at_home,
        habits={},
    )
    volume = culture.volume * rng.lognormal(0, 0.4)
    in_cloud = cloud.HABITS | (cloud.ADMINISTRATORS_HABITS if role == "admin" else {}) if culture.cloud else {}
    for activity, habit in (HABITS | ROLES[role].habits | in_cloud).items():
        if rng.random() < habit.people * culture.popularity[activity]:
            person.habits[activity] = adopt(person, habit, volume)
    return person


def adopt(person: Employee, habit: Habit, volume: float = 1) -> PersonalHabit:
    rng, days = person.rng, len(person.works)
    count = max(habit.count * rng.lognormal(0, 0.45) * (volume if habit.count > 2 else volume**0.5), 1.0)
    targets = rng.integers(0, 1 << 16, 30 if habit.count > 7 else rng.integers(1, 5))
    return PersonalHabit(
        np.full(days, rng.uniform(*habit.days)), np.full(days, count), targets, int(200 * rng.random() ** 4)
    )


def write_routine(person: Employee) -> None:
    rng, role = person.rng, ROLES[person.role]
    days = np.flatnonzero(person.works)
    work = person.at_work(days)
    person.log_on_and_off(work)
    person.do(do.LOGON, work[work.addresses == 0], rng.uniform(1, 2.5), share=rng.random() ** 2)
    follow_habits(person, work, person.pace[days])

    if person.chance(role.nights):
        nights = person.visit(person.some(days, rng.uniform(0.02, 0.7)), off_hours=True)
        follow_habits(person, nights, np.full(len(nights), rng.uniform(0.05, 0.5)))
    if person.chance(role.roaming):
        # An administrator goes wherever something is broken; others share a few machines.
        among = person.machines if person.role == "admin" else int(rng.integers(1, 6))
        trips = np.repeat(
            chosen := person.some(days, rng.uniform(0.05, 0.95)), 1 + rng.poisson(rng.random() * 2, len(chosen))
        )
        hosts = person.other_machines(len(trips), among)
        late = rng.random(len(trips)) < (rng.uniform(0, 0.9) if person.role == "admin" else rng.random() ** 4)
        for off_hours in (False, True):
            visits = person.visit(trips[late == off_hours], off_hours=off_hours, hosts=hosts[late == off_hours])
            follow_habits(person, visits, np.full(len(visits), rng.uniform(0, 0.2)))


def follow_habits(person: Employee, sessions: Sessions, pace: Floats) -> None:
    """Do the usual things in `sessions`; a `pace` of 1 is a full day's worth."""
    rng = person.rng
    days = np.clip(sessions.days, 0, len(person.works) - 1)
    for activity, custom in person.habits.items():
        doing = rng.random(len(days)) < custom.chance[days] * np.minimum(pace * 2, 1)
        # Now and then they go somewhere, or write to someone, other than a favourite.
        among = np.append(
            np.repeat(custom.targets, 120 // len(custom.targets)), rng.integers(0, 1 << 16, custom.other_targets)
        )
        # A busy day means much more of what people do all day long, and a little more of the rest.
        counts = (custom.count[days] * np.minimum(pace, pace ** (1 if _EVERY_HABIT[activity].count > 2.5 else 0.4)))[
            doing
        ]
        # Files and mail also come in bursts of their own.
        bursts = rng.lognormal(0, rng.uniform(0.1, 0.7), len(counts))
        person.do(activity, sessions[doing], counts * (bursts if activity.source in _BURSTY else 1), among=among)
        if activity is do.DRIVE and person.chance(0.85):
            copies = counts * rng.uniform(0.8, 4) * bursts
            person.do(do.COPY, sessions[doing], copies, share=rng.uniform(0.4, 1))
            person.do(do.COPY_EXECUTABLE, sessions[doing], share=rng.uniform(0, 0.08))
