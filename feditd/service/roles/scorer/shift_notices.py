"""Keeping the findings about the whole site in step with its shifts."""

import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.scores import scores
from feditd.alerts.findings.shifts import SITE_NAME, shift_findings, site_subject
from feditd.alerts.incidents.assessment import Row
from feditd.dates import day_at
from feditd.service.runtime import Runtime
from feditd.stream.baselines.peers import Peers
from feditd.stream.baselines.site_history import LAG_DAYS


def record_shifts(runtime: Runtime, policy: Policy, peers: Peers) -> int:
    """Return how many findings are new. Only a shift of the last days is announced."""
    subject, now = site_subject(runtime.identities), runtime.clock()
    theirs = sa.select(findings).filter_by(person=subject)
    with runtime.database.read() as connection:
        oldest = connection.scalar(sa.select(sa.func.min(scores.c.day))) or 0  # retention has taken what is older
        stored = {row.day: row.reasons for row in connection.execute(theirs) if row.status != "cleared"}
    found = {day: row for day, row in shift_findings(peers).items() if day >= oldest}
    changed = [
        day
        for day in sorted({*found, *stored})
        if day >= oldest and stored.get(day) != found.get(day, {}).get("reasons")
    ]
    if not changed:
        return 0
    runtime.people.enrol_temporary({subject: SITE_NAME})
    with runtime.database.write() as connection:
        before = {row["day"]: dict(row) for row in connection.execute(theirs.with_for_update()).mappings()}
        changes = []
        for day in changed:
            row: Row = {"person": subject, "day": day, "backfill": day < day_at(now) - LAG_DAYS} | found.get(day, {})
            if day in found:
                row |= {"seen": {reason["behaviour"]: reason["count"] for reason in row["reasons"]}, "raised_on": {}}
            changes.append((before.get(day), row))
        return policy.record(connection, changes, now)
