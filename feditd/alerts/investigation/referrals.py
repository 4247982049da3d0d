"""Referrals: an incident that someone opens, whether or not anything was flagged."""

import sqlalchemy as sa

from feditd.alerts.findings.scores import scores
from feditd.alerts.incidents.assessment import new_incident, reassess
from feditd.alerts.incidents.incidents import incidents, note_evidence, reopen
from feditd.alerts.subjects import account_kind
from feditd.config import Site
from feditd.dates import day_at
from feditd.storage.database import insert


def refer(connection: sa.Connection, site: Site, person: int, now: float) -> int:
    """Open or reopen a person's one incident, and return its number. The caller records who did so, and why."""
    locked = sa.select(incidents).filter_by(person=person).with_for_update()
    latest = sa.select(sa.func.max(scores.c.day)).filter_by(person=person).where(scores.c.day <= day_at(now) + 1)
    while (row := connection.execute(locked).first()) is None:
        new = new_incident({"kind": account_kind(person).name, "person": person}, now)
        new["last_day"] = connection.scalar(latest) or day_at(now)
        connection.execute(insert(connection, incidents).on_conflict_do_nothing(), new)
    reopen(connection, [person] if row.status == "closed" else [], now)
    note_evidence(connection, [person], now)
    connection.execute(sa.update(incidents).filter_by(id=row.id).values(referred_at=now))
    reassess(connection, site, [person], now)
    return int(row.id)
