"""Merging findings into one incident for each subject, and computing its severity and risk."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from feditd.alerts.findings.findings import COUNTED, findings
from feditd.alerts.incidents.incidents import SYSTEM, history, incidents, reopen
from feditd.alerts.incidents.risk import POINTS, points_on, to_rank, worst
from feditd.alerts.incidents.watchlists import watchlists_of
from feditd.config import Site
from feditd.dates import DAY_S, day_at, to_date
from feditd.storage.database import in_chunks, insert, update_each
from feditd.stream.days.wrong_clocks import AHEAD_DAYS, BEHIND_DAYS
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

Row = dict[str, Any]

_WHILE_CLOSED = ("rank", "watchlists", "updated_at")


def open_incidents(connection: sa.Connection, new: Sequence[Row], now: float) -> dict[int, int]:
    """Open or reopen the incidents of findings that hold something new. Return each person's, locked."""
    firsts = {finding["person"]: finding for finding in reversed(new)}
    live = {finding["person"]: finding for finding in reversed(new) if not finding["backfill"]}
    numbers: dict[int, int] = {}
    opened: list[int] = []
    reopened: list[int] = []
    locked = sa.select(incidents.c.person, incidents.c.id, incidents.c.status).order_by("person").with_for_update()
    for people in in_chunks(sorted(firsts)):
        while people:
            for person, number, status in connection.execute(locked.where(incidents.c.person.in_(people))):
                numbers[person] = number
                reopened += [person] if status == "closed" and person in live else []
            if people := [person for person in people if person not in numbers]:
                statement = insert(connection, incidents).on_conflict_do_nothing().returning(incidents.c.person)
                opened += connection.scalars(statement, [new_incident(firsts[person], now) for person in people])
    reopen(connection, reopened, now)
    entries = [
        {"incident": numbers[person], "what": f"{verb} the incident for a finding on {to_date(causes[person]['day'])}"}
        for verb, people, causes in (("opened", opened, firsts), ("reopened", reopened, live))
        for person in people
    ]
    if entries:
        connection.execute(sa.insert(history).values(at=now, actor=SYSTEM), entries)
    return numbers


def new_incident(finding: Row, now: float) -> Row:
    # A gap in running numbers would tell an analyst that an incident is hidden from them: their own.
    own = {"id": 10**7 + secrets.randbelow(9 * 10**7), "status": "open", "opened_at": now, "updated_at": now}
    return own | {"kind": finding["kind"], "person": finding["person"]}


def reassess(connection: sa.Connection, site: Site, people: Collection[int], now: float) -> None:
    """Work out the severity and risk of people's incidents anew, from their findings and watchlists.

    A closed incident keeps what its verdict was about. Only its risk moves on.
    """
    c = findings.c
    query = sa.select(c.person, c.day, c.severity, c.title, c.reasons, c.rules, c.backfill, c.raised_at, c.updated_at)
    for some in in_chunks(sorted(people)):
        counted = defaultdict(list)
        for finding in connection.execute(query.where(c.person.in_(some), COUNTED).order_by(c.day)):
            counted[finding.person].append(finding)
        lists = watchlists_of(connection, site, some, now)
        theirs = sa.select(*incidents.c["person", "status", "reviewed_at", "referred_at"]).where(
            incidents.c.person.in_(some)
        )
        assessed = {}
        for person, status, reviewed_at, referred_at in connection.execute(theirs.order_by("person").with_for_update()):
            values = _assessed(counted[person], lists[person], reviewed_at or 0) | {"updated_at": now}
            if status == "open" and referred_at and referred_at >= (reviewed_at or 0):
                values |= _referred(values, referred_at)
            assessed[person] = values if status == "open" else {name: values[name] for name in _WHILE_CLOSED}
        update_each(connection, incidents.c.person, assessed)


def _assessed(counted: Sequence[Any], lists: dict[str, float], reviewed_at: float) -> Row:
    values: Row = {"findings": len(counted), "watchlists": lists, "rank": 0, "severity": "low"}
    if not counted:
        return values
    unreviewed = [f for f in counted if f.updated_at > reviewed_at] or counted
    # Findings with an implausible date set the title and the risk only if no other waits for review.
    dated = _plausibly_dated(counted)
    leading = [f for f in unreviewed if f in dated]
    if not leading:
        dated = leading = list(unreviewed)
    last = dated[-1]
    points = points_on(last.day, [(f.day, f.severity) for f in dated]) * max(lists.values(), default=1)
    # The points of a live finding decay from when it was raised, and those of a backfilled one from its day.
    since = min((last.day + 1) * DAY_S, last.raised_at) if last.backfill else last.raised_at
    words = {words_for(reason["behaviour"]) for f in counted for reason in f.reasons}
    words |= {rule["title"] for f in counted for rule in f.rules} | {f.title for f in counted} | set(lists)
    return values | {
        "rank": to_rank(points, since),
        "severity": worst(f.severity for f in unreviewed),
        "title": max(leading, key=lambda f: (POINTS[f.severity], f.day)).title,
        "words": " ".join(sorted(words)).lower(),
        "last_day": last.day,
    }


def _referred(values: Row, at: float) -> Row:
    """Until a verdict, a referral puts an incident at least as high as a new high finding would."""
    points = POINTS["high"] * max(values["watchlists"].values(), default=1)
    return {
        "rank": max(values["rank"], to_rank(points, at)),
        "severity": worst([values["severity"], "high"]),
        "title": values.get("title", "Referred for investigation"),
        "words": f"{values.get('words', '')} referred referral",
    }


def _plausibly_dated(counted: Sequence[Any]) -> list[Any]:
    """Leave out findings that were raised before their day, or live and far longer after it than the others."""
    delays = [(f, delay) for f in counted if (delay := day_at(f.raised_at) - f.day) >= -AHEAD_DAYS]
    shortest = min((delay for _, delay in delays), default=0)
    return [f for f, delay in delays if f.backfill or delay <= shortest + BEHIND_DAYS]


def words_for(behaviour: str) -> str:
    return BEHAVIOURS[NUMBER[behaviour]].words if behaviour in NUMBER else behaviour.replace("_", " ")
