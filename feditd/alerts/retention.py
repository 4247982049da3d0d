"""Forgetting: retention limits, legal holds that suspend them, and what is left of someone who was erased."""

from collections.abc import Sequence

import sqlalchemy as sa

from feditd.alerts.approvals import requests
from feditd.alerts.exceptions import FLOWS, exceptions
from feditd.alerts.findings import findings
from feditd.alerts.holds import HELD, holds
from feditd.alerts.incidents import SYSTEM, add_history, close, history, incidents
from feditd.alerts.labels import labels
from feditd.alerts.scores import scores
from feditd.alerts.watchlists import watched
from feditd.site.cases import PrivacySettings
from feditd.storage import audit
from feditd.storage.database import Database, in_chunks, insert, metadata
from feditd.stream.archive import days
from feditd.stream.peers import HORIZON_DAYS, SILENT_AFTER_DAYS
from feditd.stream.people import people as subjects

# A date's age counts from when it reached the archive, so that history is not deleted as soon as it is backfilled.
arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("day", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("at", sa.Double, nullable=False),
)

# Counts outlive scores by this much, so every day that still has a score has its whole baseline.
BASELINE_DAYS = HORIZON_DAYS + SILENT_AFTER_DAYS + 1
FADED_AFTER_DAYS = 90
_DAY_S = 86_400


def forget_cases(connection: sa.Connection, people: Sequence[int]) -> None:
    """Delete people's incidents with all that hangs on them."""
    theirs = sa.select(incidents.c.id).where(incidents.c.person.in_(people))
    connection.execute(sa.delete(history).where(history.c.incident.in_(theirs)))
    for table in (incidents, findings, requests):
        connection.execute(sa.delete(table).where(table.c.person.in_(people)))


def forget_people(connection: sa.Connection, people: Sequence[int]) -> None:
    """Delete all but their days, which only their shard's sequencer may touch."""
    forget_cases(connection, people)
    for table in (scores, labels, exceptions, watched):
        connection.execute(sa.delete(table).where(table.c.person.in_(people)))


def apply_retention(database: Database, limits: PrivacySettings, now: float) -> None:
    """Delete what is past its limit and under no hold, a date at a time, and audit how much that was."""
    with database.read() as connection:
        dates = sorted(
            {day for table in (days, scores) for day in connection.scalars(sa.select(table.c.day).distinct())}
        )
    with database.write() as connection:
        if dates:
            connection.execute(
                insert(connection, arrivals).on_conflict_do_nothing(), [{"day": day, "at": now} for day in dates]
            )
        arrived = dict(connection.execute(sa.select(arrivals.c.day, arrivals.c.at)).all())
    shards = range(256)  # naming them lets the archive's index find a date
    in_open_case = sa.select(findings.c.person).join(incidents, incidents.c.id == findings.c.incident)
    deleted = dict.fromkeys(("evidence", "scores", "days", "labels"), 0)
    for day in dates:
        age = (now - arrived[day]) / _DAY_S
        archived = (days.c.day == day) & days.c.shard.in_(shards)
        due: dict[str, sa.Delete | sa.Update] = {}
        if age > limits.evidence_days:
            needed = in_open_case.where(incidents.c.status == "open", findings.c.day == day)
            stale = archived & days.c.evidence.is_not(None) & days.c.person.not_in(needed)
            due["evidence"] = sa.update(days).where(stale).values(evidence=None)
        if age > limits.history_days:
            due["scores"] = sa.delete(scores).filter_by(day=day)
        if age > limits.history_days + BASELINE_DAYS:
            due |= {"days": sa.delete(days).where(archived), "labels": sa.delete(labels).filter_by(day=day)}
        for name, statement in due.items():
            with database.write() as connection:
                deleted[name] += connection.execute(statement.where(statement.table.c.person.not_in(HELD))).rowcount
    with database.write() as connection:
        deleted["incidents"] = _expire_cases(connection, now - limits.incident_days * _DAY_S)
        _close_faded(connection, now)
        if any(deleted.values()):
            audit.record(connection, now, SYSTEM, "retention.applied", "", **deleted)


def _expire_cases(connection: sa.Connection, before: float) -> int:
    old = sa.select(incidents.c.person).where(incidents.c.closed_at < before, incidents.c.person.not_in(HELD))
    people, pairs = connection.scalars(old).all(), set(connection.scalars(old.filter_by(kind="flow")))
    for some in in_chunks(people):
        forget_cases(connection, some)
    for table, over, of_pair in (
        (findings, findings.c.incident.is_(None) & (findings.c.updated_at < before), findings.c.kind == "flow"),
        (exceptions, exceptions.c.expires_at < before, exceptions.c.sign == FLOWS),
    ):
        pairs.update(connection.scalars(sa.select(table.c.person).where(over, of_pair)))
        connection.execute(sa.delete(table).where(over, table.c.person.not_in(HELD)))
    _forget_pairs(connection, sorted(pairs))
    return len(people)


def _forget_pairs(connection: sa.Connection, pairs: Sequence[int]) -> None:
    """Delete the addresses and the key of each pair that nothing refers to any more. A tombstone stays."""
    unused = [subjects.c.id.not_in(sa.select(table.c.person)) for table in (findings, exceptions, holds)]
    for some in in_chunks(pairs):
        connection.execute(sa.delete(subjects).where(subjects.c.id.in_(some), subjects.c.fate.is_(None), *unused))


def _close_faded(connection: sa.Connection, now: float) -> None:
    """An incident that stayed open for ever would keep its evidence for ever."""
    c, since = incidents.c, now - FADED_AFTER_DAYS * _DAY_S
    worked_on = sa.select(history.c.incident).where(history.c.at >= since)
    idle = sa.select(c.id).filter_by(status="open", assignee=None).where(c.severity != "critical", c.updated_at < since)
    for incident in connection.scalars(idle.where(c.id.not_in(worked_on))).all():
        close(connection, incident, "faded", now)
        add_history(connection, incident, now, SYSTEM, f"closed the incident: nothing new in {FADED_AFTER_DAYS} days")
