"""Forgetting: retention limits, legal holds that suspend them, and what is left of someone who was erased."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from feditd.alerts.feeds.notices import forget_messages
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.labels import labels
from feditd.alerts.findings.scores import delete_scores, scores
from feditd.alerts.findings.suppressions import exceptions
from feditd.alerts.findings.uses import expire_uses, forget_uses, uses
from feditd.alerts.incidents.incidents import SYSTEM, add_history, close, closings, history, incidents
from feditd.alerts.incidents.watchlists import watched
from feditd.alerts.privacy.approvals import requests
from feditd.alerts.privacy.holds import HELD, holds
from feditd.alerts.privacy.pivot_requests import pivot_requests
from feditd.alerts.subjects import KINDS
from feditd.config.alerts import PrivacySettings
from feditd.dates import DAY_S
from feditd.storage import audit
from feditd.storage.database import Database, in_chunks
from feditd.stream.archive.events import chunks, delete_events
from feditd.stream.baselines.peers import HORIZON_DAYS, SILENT_AFTER_DAYS
from feditd.stream.identity.people import people as subjects
from feditd.stream.state.archive import days
from feditd.stream.state.set_aside import forget_set_aside

# Counts outlive scores by this much, so every day that still has a score has its whole baseline.
BASELINE_DAYS = HORIZON_DAYS + SILENT_AFTER_DAYS + 1
FADED_AFTER_DAYS = 90


def forget_incidents(connection: sa.Connection, people: Sequence[int]) -> None:
    """Delete people's incidents with their history, findings and requests."""
    theirs = sa.select(incidents.c.id).where(incidents.c.person.in_(people))
    connection.execute(sa.delete(history).where(history.c.incident.in_(theirs)))
    for table in (incidents, closings, findings, requests):
        connection.execute(sa.delete(table).where(table.c.person.in_(people)))


def forget_people(connection: sa.Connection, people: Sequence[int]) -> None:
    """Delete all but their days, which only their shard's sequencer may touch."""
    forget_incidents(connection, people)
    delete_events(connection, people)
    forget_messages(connection, people)
    forget_set_aside(connection, people)
    forget_uses(connection, uses.c.person.in_(people))
    delete_scores(connection, scores.c.person.in_(people))
    for table in (labels, exceptions, watched, pivot_requests):
        connection.execute(sa.delete(table).where(table.c.person.in_(people)))


def apply_retention(database: Database, limits: PrivacySettings, now: float) -> None:
    """Delete what is past its limit and under no hold, a date at a time, and audit how much that was.

    Each person's day ages from when it was last stored, so no other event decides how long it is kept.
    """
    both = sa.union_all(*(sa.select(t.c.day, sa.func.min(t.c.stored_at)).group_by(t.c.day) for t in (days, chunks)))
    with database.read() as connection:
        dates = dict(sorted(map(tuple, connection.execute(both)), reverse=True)).items()  # each with its oldest
    deleted = dict.fromkeys(("evidence", "scores", "days", "labels"), 0)
    for day, stored_at in dates:
        for name, statement in _due(day, stored_at, limits, now):
            with database.write() as connection:
                deleted[name] += connection.execute(statement.where(statement.table.c.person.not_in(HELD))).rowcount
                if name == "scores":
                    expire_uses(connection, day)
    with database.write() as connection:
        deleted["incidents"] = _expire_incidents(connection, now - limits.incident_days * DAY_S)
        _expire_pivots(connection, now - limits.incident_days * DAY_S)
        _close_faded(connection, now)
        if any(deleted.values()):
            audit.record(connection, now, SYSTEM, "retention.applied", "", **deleted)


def _due(day: int, oldest: float, limits: PrivacySettings, now: float) -> Iterator[tuple[str, sa.Delete]]:
    """Yield the deletions for one date, whose first day was stored at `oldest`."""

    def stored(before: float) -> sa.ColumnElement[bool]:
        return (days.c.day == day) & (days.c.stored_at < before)

    if oldest < (before := now - limits.evidence_days * DAY_S):
        in_open_incident = sa.select(findings.c.person).join(incidents, incidents.c.id == findings.c.incident)
        needed = in_open_incident.where(incidents.c.status == "open", findings.c.day == day)
        stale = (chunks.c.stored_at < before) & chunks.c.person.not_in(needed)
        yield "evidence", sa.delete(chunks).filter_by(day=day).where(stale)
    if oldest < (before := now - limits.history_days * DAY_S):
        theirs = sa.select(days.c.person).where(stored(before))
        yield "scores", sa.delete(scores).filter_by(day=day).where(scores.c.person.in_(theirs))
    if oldest < (before := before - BASELINE_DAYS * DAY_S):
        in_a_baseline = sa.exists().where(
            scores.c.person == days.c.person, scores.c.day.between(day, day + HORIZON_DAYS)
        )
        unused = stored(before) & ~in_a_baseline.correlate(days)
        theirs = sa.select(days.c.person).where(unused)
        yield "labels", sa.delete(labels).filter_by(day=day).where(labels.c.person.in_(theirs))
        yield "evidence", sa.delete(chunks).filter_by(day=day).where(chunks.c.person.in_(theirs))
        yield "days", sa.delete(days).where(unused)


def _expire_incidents(connection: sa.Connection, before: float) -> int:
    old = sa.select(incidents.c.person).where(incidents.c.closed_at < before, incidents.c.person.not_in(HELD))
    kinds = {name: kind for name, kind in KINDS.items() if kind.temporary}
    totals = [kind.total.name for kind in kinds.values() if kind.total]
    people, temporary = connection.scalars(old).all(), set(connection.scalars(old.where(incidents.c.kind.in_(kinds))))
    for some in in_chunks(people):
        forget_incidents(connection, some)
    for table, over, is_temporary in (
        (findings, findings.c.incident.is_(None) & (findings.c.updated_at < before), findings.c.kind.in_(kinds)),
        (exceptions, exceptions.c.expires_at < before, exceptions.c.sign.in_(totals)),
    ):
        temporary.update(connection.scalars(sa.select(table.c.person).where(over, is_temporary)))
        connection.execute(sa.delete(table).where(over, table.c.person.not_in(HELD)))
    _forget_unused(connection, sorted(temporary))
    return len(people)


def _expire_pivots(connection: sa.Connection, before: float) -> None:
    c = pivot_requests.c
    connection.execute(
        sa.delete(pivot_requests).where(c.requested_at < before, c.person.is_(None) | c.person.not_in(HELD))
    )


def _forget_unused(connection: sa.Connection, temporary: Sequence[int]) -> None:
    """Delete the name and the key of each of these subjects that nothing refers to any more. A tombstone stays."""
    unused = [subjects.c.id.not_in(sa.select(table.c.person)) for table in (findings, exceptions, holds)]
    for some in in_chunks(temporary):
        connection.execute(sa.delete(subjects).where(subjects.c.id.in_(some), subjects.c.fate.is_(None), *unused))


def _close_faded(connection: sa.Connection, now: float) -> None:
    """An incident that stayed open for ever would keep its evidence for ever."""
    c, since = incidents.c, now - FADED_AFTER_DAYS * DAY_S
    worked_on = sa.select(history.c.incident).where(history.c.at >= since)
    idle = sa.select(c.id).filter_by(status="open", assignee=None).where(c.severity != "critical", c.updated_at < since)
    for incident in connection.scalars(idle.where(c.id.not_in(worked_on))).all():
        close(connection, incident, "faded", now)
        add_history(connection, incident, now, SYSTEM, f"closed the incident: nothing new in {FADED_AFTER_DAYS} days")
