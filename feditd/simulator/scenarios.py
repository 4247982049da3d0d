"""Insiders, after published patterns. Each is varied at random, so that no single behaviour identifies it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feditd.simulator import activities as do
from feditd.simulator import cloud
from feditd.simulator.lookalikes import look_for_a_job
from feditd.simulator.person import PRYING, Employee, Sessions
from feditd.simulator.roles import HABITS
from feditd.simulator.routine import adopt

Sources = frozenset[str]


@dataclass(frozen=True)
class Scenario:
    write: Callable[[Employee, int, Sources], None]
    shows_in: tuple[str, ...]  # it is staged only where the site collects one of these sources
    role: str | None = None  # given to every second insider of this scenario


def _take_out(person: Employee, sessions: Sessions, sources: Sources, scale: float, drive: float = 0.5) -> None:
    """Move files out by one channel that the site can see, at `scale` times the person's usual for it."""
    if not len(sessions):
        return
    day = min(int(sessions.days[0]), len(person.works) - 1)
    channels = [c for c in (do.CLOUD_UPLOAD, do.MAIL_FILES_HOME, do.EXTERNAL_SHARE) if c.source in sources]
    if "device" in sources and (not channels or person.chance(drive)):
        usual = person.usual(do.DRIVE, day)
        person.do(do.DRIVE, sessions, max(usual, 1) * scale)
        if person.chance(0.7):
            person.do(do.COPY, sessions, max(usual, 1) * scale * person.rng.uniform(1, 6))
    elif channels:
        channel = channels[person.rng.integers(len(channels))]
        count = max(person.usual(channel, day), 1.3) * scale
        person.do(channel, sessions, count, among=1, weight=person.rng.uniform(1, 8))


def theft_before_leaving(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    search, theft = int(rng.integers(10, 45)), int(rng.integers(4, 22))
    if do.DRIVE not in person.habits and person.chance(0.4):  # the harder case: a drive is nothing new for them
        person.habits[do.DRIVE] = adopt(person, HABITS[do.DRIVE])
    # Looking for a job is no offence; only the days of the theft are malicious.
    look_for_a_job(person, first, search + int(rng.random() ** 2 * theft))
    days = person.some(person.workdays(first + search, theft), rng.uniform(0.4, 1))
    sessions = person.visit(days, off_hours=True) if person.chance(0.15) else person.at_work(days)
    _take_out(person, sessions, sources, rng.uniform(2, 4.5), drive=0.9 if do.DRIVE in person.habits else 0.5)
    person.works[first + search + theft + rng.integers(1, 8) :] = False


def after_hours_leak(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    nights = person.visit(person.some(person.workdays(first, int(rng.integers(4, 15))), 0.4), off_hours=True)
    publishes = "web" in sources and person.chance(0.7)
    if publishes:
        person.do(do.LEAK_SITE, nights, rng.uniform(1, 3), among=1)
        person.do(do.LEAK_UPLOAD, nights, 2, share=0.7, among=1)
    if not publishes or person.chance(0.6):
        _take_out(person, nights, sources, rng.uniform(1, 2.5) if publishes else rng.uniform(1.5, 4), drive=0.7)
    person.do(do.READ, nights, rng.uniform(2, 25), share=rng.random())
    if person.chance(0.5):
        person.works[first + 20 :] = False


def sabotage(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.workdays(first, 9)
    if "web" in sources and person.chance(0.6):
        preparing = person.at_work(days[:1])
        person.do(do.HACKING_SITE, preparing, rng.uniform(1, 6))
        person.do(do.ODD_PROGRAM, preparing, 2)
        if "device" in sources and person.chance(0.6):
            person.do(do.DRIVE, preparing)
            person.do(do.COPY_EXECUTABLE, preparing)
        else:
            person.do(do.EXECUTABLE, preparing, 2)
    days = days[rng.integers(0, 3) :][: rng.integers(1, 3)]
    hosts = person.other_machines(len(days), 2) if person.chance(0.75) else None
    strikes = person.visit(days, off_hours=person.chance(0.85), hosts=hosts)
    harms = [(do.TAMPER, 3.0), (do.DELETE, 90.0), (do.ACCOUNT_CHANGE, 10.0), (do.MASS_MAIL, 2.0), (do.DRIVE, 1.3)]
    harms = [harm for harm in harms if harm[0].source in sources]
    for index in rng.permutation(len(harms))[: rng.integers(2, 4)]:
        person.do(harms[index][0], strikes, harms[index][1])
    person.do(do.PRIVILEGE, strikes, 5, share=0.7)
    person.works[first + 10 :] = False


def snooping(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.some(person.workdays(first, int(rng.integers(8, 40))), rng.uniform(0.1, 0.4))
    plain = not sources & {"file", "mail"}
    trips = np.repeat(
        days, (2 if plain else 1) + rng.poisson(rng.uniform(1.5, 4) if plain else rng.random() * 2, len(days))
    )
    visits = person.visit(trips, off_hours=person.chance(0.55), hosts=person.other_machines(len(trips), 30))
    person.do(do.FAILED_LOGON, visits, 2, share=rng.uniform(0, 0.7))
    person.do(do.READ, visits, rng.uniform(5, 30))
    person.do(do.MAIL_FILES_HOME, visits, 2, share=rng.uniform(0.3, 1), among=1, weight=2)


def cloud_upload(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.some(person.workdays(first, int(rng.integers(1, 10))), 0.5)
    sessions = person.visit(days, off_hours=True) if person.chance(0.3) else person.at_work(days)
    count = max(person.usual(do.CLOUD_UPLOAD, first), 2) * rng.uniform(3, 12)
    place = rng.integers(0, 1 << 16, 1)
    person.do(do.CLOUD_SITE, sessions, 3, among=place)
    person.do(do.CLOUD_UPLOAD, sessions, count, among=place, weight=rng.uniform(1, 20))
    person.do(do.ARCHIVE, sessions, 3, share=rng.random())
    person.do(do.READ, sessions, count, share=rng.random())


def mail_to_self(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.some(person.workdays(first, int(rng.integers(2, 15))), 0.5)
    sessions = person.visit(days, off_hours=True) if person.chance(0.25) else person.at_work(days)
    count = max(person.usual(do.MAIL_FILES_HOME, first), 1.5) * rng.uniform(4, 10)
    person.do(do.MAIL_FILES_HOME, sessions, count, among=1, weight=rng.uniform(1, 10))
    person.do(do.MAILBOX_RULE, sessions[:1], share=0.3)
    person.do(do.ARCHIVE, sessions, 2, share=rng.random() / 2)


def mass_download(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.workdays(first, 5)[: rng.integers(1, 3)]
    sessions = person.visit(days, off_hours=True) if person.chance(0.4) else person.at_work(days)
    channel = do.DOWNLOAD if "transfer" in sources and ("file" not in sources or person.chance(0.7)) else do.READ
    person.do(channel, sessions, max(person.usual(channel, first), 6) * rng.uniform(12, 50))
    person.do(do.ARCHIVE, sessions, 4, share=0.5)
    if person.chance(0.4):
        _take_out(person, sessions, sources, 2)


def account_takeover(person: Employee, first: int, sources: Sources) -> None:
    rng = person.rng
    days = person.workdays(first, 5)[: rng.integers(1, 3)]
    hosts = np.full(len(days), person.machines + rng.integers(10_000))
    sessions = person.visit(days, off_hours=person.chance(0.8), hosts=hosts, away="remote" in sources)
    if "remote" in sources and person.chance(0.5):
        person.do(do.DENIED_MFA, sessions, rng.uniform(4, 15))
    else:
        person.do(do.FAILED_LOGON, sessions, rng.uniform(8, 40))
    for activity, count in ((do.MAILBOX_RULE, 1), (do.READ_MAIL, 40), (do.DOWNLOAD, 25), (do.MASS_MAIL, 3)):
        person.do(activity, sessions, count, share=0.4)
    person.do(do.ACCOUNT_CHANGE, sessions, share=0.3)


def slow_drip(person: Employee, first: int, sources: Sources) -> None:
    """A little at a time, at the end of the day or after it, for weeks."""
    rng = person.rng
    days = person.some(person.workdays(first, int(rng.integers(30, 70))), rng.uniform(0.15, 0.4))
    sessions = person.visit(days, off_hours=person.chance(0.6))
    person.do(do.ARCHIVE, sessions, 1.2, share=0.8)
    _take_out(person, sessions, sources, rng.uniform(1.3, 2.5), drive=0.35)


def grab(person: Employee, first: int, sources: Sources) -> None:
    """A blatant theft on one of the first days in the job, or of the first days back after months away."""
    rng = person.rng
    person.works[max(first - 130, 0) * person.chance(0.3) : first] = False
    days = person.workdays(first, 30)[int(12 * rng.random() ** 3) :][:1]
    sessions = person.visit(days, off_hours=True) if person.chance(0.7) else person.at_work(days)
    ways = [way for way in (do.COPY, do.DOWNLOAD, do.CLOUD_UPLOAD, do.READ) if way.source in sources]
    way = ways[rng.integers(len(ways))]
    person.do(way, sessions, (40 if way in (do.COPY, do.CLOUD_UPLOAD) else 250) * (1 + rng.lognormal(0, 1.1)))
    if way is do.COPY:
        person.do(do.DRIVE, sessions)


def prying(person: Employee, first: int, sources: Sources) -> None:
    """Other people's files, from their own desk and in their own hours."""
    rng = person.rng
    days = person.some(person.workdays(first, int(rng.integers(1, 8))), 0.6)
    way = do.DOWNLOAD if "transfer" in sources and ("file" not in sources or person.chance(0.3)) else do.READ
    person.do(way, person.at_work(days), max(person.usual(way, first) * rng.uniform(1.5, 6), rng.uniform(20, 60)))


_WAYS_OUT = ("device", "mail", "transfer")
SCENARIOS = {
    "theft_before_leaving": Scenario(theft_before_leaving, _WAYS_OUT),
    "after_hours_leak": Scenario(after_hours_leak, _WAYS_OUT),
    "sabotage": Scenario(sabotage, ("admin", "file"), "admin"),
    "snooping": Scenario(snooping, ("logon",)),
    "cloud_upload": Scenario(cloud_upload, ("transfer",)),
    "mail_to_self": Scenario(mail_to_self, ("mail",)),
    "mass_download": Scenario(mass_download, ("transfer", "file")),
    "account_takeover": Scenario(account_takeover, ("logon", "remote")),
    "slow_drip": Scenario(slow_drip, _WAYS_OUT),
    PRYING: Scenario(prying, ("file", "transfer")),
    "grab": Scenario(grab, ("file", "transfer")),
    "mailbox_takeover": Scenario(cloud.mailbox_takeover, (cloud.SOURCE,)),
    "administrator_abuse": Scenario(cloud.administrator_abuse, (cloud.SOURCE,), "admin"),
    "labelled_theft": Scenario(cloud.labelled_theft, (cloud.SOURCE,)),
}
