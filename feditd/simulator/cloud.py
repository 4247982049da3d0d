"""What people do in a cloud suite: their habits, the attacks seen there, and the innocent twins of those attacks.

A company has these only if its plan has `SOURCE`.
"""

from dataclasses import replace

import numpy as np

from feditd.simulator import activities as do
from feditd.simulator.activities import Activity, sites_of
from feditd.simulator.person import HOUR, Employee, Sessions
from feditd.simulator.roles import Habit

SOURCE = "cloud"

_OUTSIDE = tuple(f"inbox{number}@proton.me" for number in range(20))
_SECRETS = tuple(f"vault/team{number % 8}/secret{number}" for number in range(300))

SERVER_LOGON = Activity("logon", SOURCE, tuple(f"server{number}" for number in range(30)), "network")
RISKY_LOGON = Activity("logon", SOURCE, category="remote", risk="high")
BLOCKED_UPLOAD = Activity("upload", SOURCE, sites_of("cloud_storage"), kilobytes=900, blocked=True)
SYNC = Activity("sync", SOURCE, do.READ.targets, kilobytes=900)
SEARCH = Activity("search", SOURCE)
PRINT = Activity("print", SOURCE, do.READ.targets, shared="documents")
AI_SITE = Activity("web_visit", SOURCE, sites_of("ai"))
AI_PASTE = Activity("paste", SOURCE, sites_of("ai"), kilobytes=2)
AI_UPLOAD = Activity("upload", SOURCE, sites_of("ai"), kilobytes=900)
REMOTE_SITE = Activity("web_visit", SOURCE, sites_of("remote_access"))
REMOTE_TOOL = Activity("process_start", SOURCE, ("anydesk.exe", "teamviewer.exe"))
SENSITIVE_READ = Activity("file_read", SOURCE, do.READ.targets, label="Confidential", shared="documents")
LABEL = Activity("label_change", SOURCE, do.READ.targets)
LOWER_LABEL = Activity("label_change", SOURCE, do.READ.targets, "lowered")
FORWARD_INSIDE = Activity("mailbox_rule", SOURCE, category="forward", grantee=do.MAIL.targets[0])
FORWARD_OUTSIDE = Activity("mailbox_rule", SOURCE, category="forward", grantee=_OUTSIDE[0])
HIDING_RULE = Activity("mailbox_rule", SOURCE, category="hide")
DELEGATION = Activity("permission_change", SOURCE, category="delegation")
CONSENT = Activity("permission_change", SOURCE, category="consent")
APP_SECRET = Activity("account_change", SOURCE, category="credential")
PRIVILEGED_ROLE = Activity("permission_change", SOURCE, category="privileged")
MFA_ADDED = Activity("account_change", SOURCE, category="mfa_added")
MFA_REMOVED = Activity("account_change", SOURCE, category="mfa_removed")
AUDIT_OFF = Activity("tamper", SOURCE, category="audit")
DLP_OFF = Activity("tamper", SOURCE, category="dlp")
SETTINGS = Activity("config_change", SOURCE)
SECRET_READ = Activity("privilege_use", SOURCE, _SECRETS, "secret")
MADE_PUBLIC = Activity("share", SOURCE, do.READ.targets, "public")
EXPORT = Activity("download", SOURCE, tuple(f"reports/{number}" for number in range(40)), "export", kilobytes=3000)

HABITS = {
    SERVER_LOGON: Habit(0.4, (0.6, 1), 5),
    RISKY_LOGON: Habit(0.15, (0.003, 0.02), 1.2),
    BLOCKED_UPLOAD: Habit(0.15, (0.01, 0.1), 1.5),
    SYNC: Habit(0.5, (0.3, 1), 5),
    SEARCH: Habit(0.55, (0.2, 0.9), 3),
    PRINT: Habit(0.35, (0.05, 0.6), 2),
    AI_SITE: Habit(0.3, (0.1, 1), 4),
    AI_PASTE: Habit(0.15, (0.05, 0.8), 2.5),
    AI_UPLOAD: Habit(0.06, (0.02, 0.3), 1.4),
    REMOTE_SITE: Habit(0.03, (0.01, 0.2), 1.5),
    REMOTE_TOOL: Habit(0.03, (0.05, 0.7), 1.5),
    SENSITIVE_READ: Habit(0.35, (0.1, 0.9), 3),
    LABEL: Habit(0.3, (0.02, 0.4), 1.5),
    LOWER_LABEL: Habit(0.08, (0.01, 0.1), 1.2),
    SECRET_READ: Habit(0.1, (0.1, 0.9), 3),
    SETTINGS: Habit(0.1, (0.05, 0.7), 3),
    APP_SECRET: Habit(0.08, (0.01, 0.06), 1.1),
    EXPORT: Habit(0.12, (0.03, 0.5), 1.4),
}
ADMINISTRATORS_HABITS = {
    SETTINGS: Habit(1, (0.3, 0.9), 6),
    DELEGATION: Habit(0.7, (0.03, 0.4), 1.5),
    CONSENT: Habit(0.6, (0.02, 0.15), 1.2),
    APP_SECRET: Habit(0.6, (0.02, 0.2), 1.2),
    PRIVILEGED_ROLE: Habit(0.5, (0.01, 0.1), 1.2),
    MFA_REMOVED: Habit(0.6, (0.03, 0.4), 1.3),
    DLP_OFF: Habit(0.2, (0.005, 0.03), 1),
    MADE_PUBLIC: Habit(0.1, (0.005, 0.03), 1),
}


def _some_of(person: Employee, first: int, steps: list[tuple[Activity, float]], fewest: int, *, away: bool) -> None:
    rng, days = person.rng, person.workdays(first, 5)[:1]
    hosts = np.full(len(days), person.machines + rng.integers(10_000)) if away else None
    sessions = person.visit(days, off_hours=person.chance(0.65), hosts=hosts, away=away)
    for index in rng.permutation(len(steps))[: rng.integers(fewest, fewest + 3)]:
        person.do(steps[index][0], sessions, steps[index][1], weight=3)


def mailbox_takeover(person: Employee, first: int, sources: frozenset[str]) -> None:
    steps = [(FORWARD_OUTSIDE, 1.0), (HIDING_RULE, 1.5), (MFA_ADDED, 1), (CONSENT, 1), (SEARCH, 25), (RISKY_LOGON, 2)]
    _some_of(person, first, [*steps, (do.READ_MAIL, 60)], 3, away=True)


def administrator_abuse(person: Employee, first: int, sources: frozenset[str]) -> None:
    steps = [(AUDIT_OFF, 1.3), (DLP_OFF, 1.5), (PRIVILEGED_ROLE, 2), (APP_SECRET, 3), (DELEGATION, 7), (MADE_PUBLIC, 3)]
    _some_of(person, first, [*steps, (SECRET_READ, 40), (EXPORT, 12), (MFA_REMOVED, 5)], 3, away=person.chance(0.3))


def labelled_theft(person: Employee, first: int, sources: frozenset[str]) -> None:
    """Sensitive files are gathered, and leave by a way that no proxy for cloud storage watches."""
    rng = person.rng
    days = person.workdays(first, 6)[: rng.integers(1, 3)]
    sessions = person.visit(days, off_hours=True) if person.chance(0.3) else person.at_work(days)
    way = (AI_UPLOAD, AI_PASTE, PRINT, EXPORT, BLOCKED_UPLOAD)[rng.integers(5)]
    count = max(person.usual(way, first), 2.5) * rng.uniform(8, 30)
    person.do(way, sessions, count, among=1 if way.action in ("upload", "paste") else None, weight=rng.uniform(1, 10))
    person.do(SENSITIVE_READ, sessions, count, share=0.7)
    person.do(LOWER_LABEL, sessions, count / 2, share=0.3)
    person.do(REMOTE_TOOL, sessions, share=0.15)


def set_up_a_device(person: Employee, first: int) -> None:
    """A new laptop or phone: a second factor is registered, and all their files come down again."""
    work = person.at_work(person.workdays(first, 4)[:1])
    person.do(MFA_ADDED, work, share=0.7)
    person.do(MFA_REMOVED, work, share=0.3)
    person.do(CONSENT, work, share=0.3)
    person.do(SYNC, work, person.rng.lognormal(5, 1), share=0.7)


def leave_an_old_password(person: Employee, first: int) -> None:
    """A phone keeps trying it, at all hours, until they notice. A few tries are also what a spray leaves."""
    rng, work = person.rng, person.at_work(np.array([first]))
    start = (first * 24 + rng.uniform(0, 9, 1)) * HOUR
    phone = Sessions(start, start + rng.uniform(5, 15) * HOUR, work.hosts, rng.integers(1, 1 << 16, 1))
    if person.chance(0.5):
        person.do(do.FAILED_LOGON, phone, 1.7)
    else:
        person.do(do.FAILED_LOGON, phone, rng.lognormal(3.6, 0.8))
        person.do(do.REMOTE_LOGON, replace(phone, start=phone.end - 600), share=0.7)


def try_something(person: Employee, first: int) -> None:
    once = [
        (FORWARD_INSIDE, 1.0),
        (HIDING_RULE, 1),
        (DELEGATION, 1),
        (CONSENT, 1),
        (PRINT, 8),
        (AI_SITE, 6),
        (AI_PASTE, 2),
    ]
    once += [(AI_UPLOAD, 1), (REMOTE_TOOL, 1), (LOWER_LABEL, 1), (EXPORT, 2), (BLOCKED_UPLOAD, 3), (SEARCH, 12)]
    once += [(RISKY_LOGON, 1), (SENSITIVE_READ, 4), (SETTINGS, 2), (SERVER_LOGON, 6), (REMOTE_SITE, 2)]
    activity, count = once[person.rng.integers(len(once))]
    person.do(activity, person.at_work(person.workdays(first, 4)[:1]), count, among=2)


# How often each happens to a person in a year.
LOOKALIKES = {set_up_a_device: 1.5, leave_an_old_password: 3, try_something: 8}
