"""Innocent episodes, each of which shares something with an attack."""

from collections.abc import Callable

import numpy as np

from feditd.simulator import activities as do
from feditd.simulator.person import JOB_APPLICATION, JOB_SEARCH, Employee
from feditd.simulator.roles import HABITS
from feditd.simulator.routine import adopt, follow_habits

Episode = Callable[[Employee, int], None]


def look_for_a_job(person: Employee, first: int, span: int = 0) -> None:
    rng = person.rng
    work = person.at_work(person.workdays(first, span or int(rng.integers(10, 70))))
    keen = rng.uniform(0.4, 1)
    applies = person.chance(0.6)
    within, person.episode = person.episode, JOB_APPLICATION if applies else JOB_SEARCH
    person.do(do.JOB_SITE, work, rng.uniform(1.5, 7), share=keen, among=int(rng.integers(2, 9)))
    if person.chance(0.7):
        person.do(do.RIVAL_SITE, work, rng.uniform(1, 4), share=keen * rng.uniform(0.3, 1))
    if applies:
        recruiters = rng.integers(0, 1 << 16, rng.integers(1, 3))
        person.do(do.MAIL_RIVAL, work, 1.4, share=rng.uniform(0.1, 0.6), among=recruiters)
        person.do(do.MAIL_FILES_RIVAL, work, share=rng.uniform(0, 0.25), among=recruiters)
        person.do(do.MAIL_FILES_OUT, work, 1.5, share=rng.uniform(0, 0.4))
    person.do(do.MAIL_HOME, work, rng.uniform(1, 4), share=rng.uniform(0, 0.5))
    person.episode = within


def come_back_at_night(person: Employee, first: int) -> None:
    nights = person.visit(person.some(person.workdays(first, 7), 0.3), off_hours=True)
    follow_habits(person, nights, np.full(len(nights), person.rng.uniform(0, 0.5)))


def borrow_a_machine(person: Employee, first: int) -> None:
    days = person.some(person.workdays(first, 5), 0.2)
    visits = person.visit(days, off_hours=person.chance(0.2), hosts=person.other_machines(len(days), 1))
    follow_habits(person, visits, np.full(len(visits), person.rng.uniform(0, 0.4)))


def get_a_new_machine(person: Employee, first: int) -> None:
    person.host[first:] = person.machines + person.rng.integers(10_000)
    work = person.at_work(person.workdays(first, 4)[:1])
    person.do(do.ODD_PROGRAM, work, 8)
    person.do(do.EXECUTABLE, work, 4, share=0.6)
    person.do(do.DOWNLOAD, work, 10, share=0.6)
    person.do(do.FAILED_LOGON, work, 2, share=0.4)


def travel(person: Employee, first: int) -> None:
    away = slice(first, first + int(person.rng.integers(2, 12)))
    person.address[away] = person.rng.integers(1, 1 << 16) + np.arange(len(person.address[away])) // 2
    person.start[away] += person.rng.choice([0, 0, -3, 3, 6, -6, 9])


def change_shift(person: Employee, first: int) -> None:
    person.start[first:] = (person.start[first:] + person.rng.choice([-2, 2, 8, 16])) % 24


def forget_a_password(person: Employee, first: int) -> None:
    work = person.at_work(person.workdays(first, 4)[:1])
    person.do(do.FAILED_LOGON, work, person.rng.uniform(2, 7))
    person.do(do.DENIED_MFA, work, 1.5, share=0.3)
    person.do(do.ACCOUNT_CHANGE, work, share=0.6)


def carry_slides(person: Employee, first: int) -> None:
    work = person.at_work(person.some(person.workdays(first, 5), 0.2))
    person.do(do.DRIVE, work, 1.3)
    person.do(do.COPY, work, 2, share=0.7)


def start_a_project(person: Employee, first: int) -> None:
    """Some habits grow, shrink or begin, and stay so."""
    activities = list(HABITS)
    for index in person.rng.choice(len(activities), 4, replace=False):
        activity = activities[index]
        if activity in person.habits:
            person.habits[activity].count[first:] *= person.rng.uniform(0.5, 2)
        elif HABITS[activity].people >= 0.1:
            person.habits[activity] = adopt(person, HABITS[activity])
            person.habits[activity].chance[:first] = 0


def have_a_busy_day(person: Employee, first: int) -> None:
    person.pace[first : first + int(person.rng.integers(1, 4))] *= person.rng.uniform(1.5, 3)


def do_one_odd_thing(person: Employee, first: int) -> None:
    """One unusual action in working hours, with nothing suspicious around it."""
    odd = [
        (do.LEAK_SITE, 1.3),
        (do.HACKING_SITE, 1.5),
        (do.MASS_MAIL, 1.2),
        (do.DELETE, 40),
        (do.READ, 40),
        (do.DOWNLOAD, 12),
        (do.ARCHIVE, 3),
        (do.CLOUD_SITE, 4),
        (do.CLOUD_UPLOAD, 1.3),
        (do.EXTERNAL_SHARE, 2),
        (do.ANONYMOUS_SHARE, 1),
        (do.MAIL_FILES_HOME, 1.2),
        (do.MAIL_FILES_OUT, 4),
        (do.MAILBOX_RULE, 1.5),
        (do.JOB_SITE, 4),
        (do.RIVAL_SITE, 5),
        (do.EXECUTABLE, 2),
        (do.PRIVILEGE, 2),
    ]
    activity, count = odd[person.rng.integers(len(odd))]
    person.do(activity, person.at_work(person.workdays(first, 4)[:1]), count, among=2)


def get_curious(person: Employee, first: int) -> None:
    """For some weeks a subject takes their interest, on and off."""
    rng = person.rng
    work = person.at_work(person.workdays(first, int(rng.integers(10, 90))))
    work = work[rng.random(len(work)) < rng.uniform(0.1, 0.6)]
    subjects = [(do.JOB_SITE,), (do.RIVAL_SITE,), (do.JOB_SITE, do.RIVAL_SITE), (do.CLOUD_SITE,), (do.WEBMAIL,)]
    for activity in subjects[rng.integers(len(subjects))]:
        person.do(activity, work, rng.lognormal(1, 0.7, len(work)), among=int(rng.integers(1, 9)))


def patch_servers(person: Employee, first: int) -> None:
    if person.role == "admin":
        days = np.repeat(person.workdays(first, 4)[:1], person.rng.integers(1, 6))
        visits = person.visit(days, off_hours=True, hosts=person.other_machines(len(days), 8))
        person.do(do.PRIVILEGE, visits, 4)
        person.do(do.EXECUTABLE, visits, 2, share=0.6)
        person.do(do.ODD_PROGRAM, visits, 2, share=0.6)


# How often each happens to a person in a year. Those that change the calendar come before those that read it.
LOOKALIKES: dict[Episode, float] = {
    change_shift: 0.12,
    travel: 1.0,
    get_a_new_machine: 0.4,
    start_a_project: 1.5,
    have_a_busy_day: 4,
    look_for_a_job: 0.7,
    come_back_at_night: 2,
    borrow_a_machine: 2.5,
    forget_a_password: 1.5,
    carry_slides: 1.0,
    do_one_odd_thing: 9,
    get_curious: 0.8,
    patch_servers: 6,
}
