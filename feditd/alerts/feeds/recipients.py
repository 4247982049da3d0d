"""Which findings each feed was told of. It is sent every later change of those, whatever their severity by then."""

from collections.abc import Sequence

import sqlalchemy as sa

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.findings import findings
from feditd.alerts.incidents.risk import SEVERITIES
from feditd.config.feeds import Severity
from feditd.storage.database import metadata

told = sa.Table(
    "told",
    metadata,
    sa.Column("finding", sa.String, primary_key=True),
    sa.Column("destination", sa.String, primary_key=True),
    sa.Column("person", sa.BigInteger),
    sa.Column("revision", sa.Integer, nullable=False),  # the first that it was sent
    sa.Column("severity", sa.String, nullable=False),
)

_ANY_FEED = ""  # for findings from before this table: every feed that takes the row's severity


def first_told(connection: sa.Connection, destination: str, least: Severity, ids: Sequence[str]) -> dict[str, int]:
    """Return the first revision that a feed was sent, of each of these findings that it knows."""
    c = told.c
    presumed = (c.destination == _ANY_FEED) & c.severity.in_(SEVERITIES[SEVERITIES.index(least) :])
    query = sa.select(c.finding, c.revision).where(c.finding.in_(ids), (c.destination == destination) | presumed)
    return dict(connection.execute(query).all())


def prune_told(connection: sa.Connection) -> None:
    """Delete the rows of findings that are gone, once no message about them is left."""
    gone = sa.select(told.c.finding).except_(sa.select(findings.c.id), sa.select(outbox.c.key))
    connection.execute(sa.delete(told).where(told.c.finding.in_(gone)))
