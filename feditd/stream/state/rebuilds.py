"""The people whose days a rebuild has yet to count again."""

from collections.abc import Collection

import sqlalchemy as sa

from feditd.storage.database import metadata, read_setting, settings, upsert
from feditd.stream.identity.people import people
from feditd.stream.state.archive import handovers

rebuilds = sa.Table(
    "rebuilds",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("failed", sa.Boolean, nullable=False),  # their archive is damaged; the next request tries them again
)
_SNAPSHOTS_CHANGED = "snapshots changed by a rebuild"


def request_rebuild(connection: sa.Connection, wanted: Collection[int] | None = None) -> None:
    """Have some people, or else everyone, counted again."""
    if wanted is None:
        wanted = connection.scalars(sa.select(people.c.id).where(people.c.key.is_not(None))).all()
        connection.execute(sa.update(handovers).values(rebuilt=True))
    if wanted:
        upsert(connection, rebuilds, [{"person": person, "failed": False} for person in sorted(wanted)])
        upsert(connection, settings, [{"name": _SNAPSHOTS_CHANGED, "value": b"1"}])


def rebuild_left(connection: sa.Connection) -> int:
    """Count the people still to do, with those whose days are on their way to another person."""
    moving = sa.select(handovers.c.person).filter_by(rebuilt=True)
    left = sa.union(sa.select(rebuilds.c.person).filter_by(failed=False), moving).subquery()
    return connection.scalar(sa.select(sa.func.count()).select_from(left)) or 0


def rebuild_failures(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(rebuilds.c.failed)) or 0


def snapshots_changed_by_rebuild(connection: sa.Connection) -> bool:
    """True from a request until `end_rebuild`."""
    return read_setting(connection, _SNAPSHOTS_CHANGED) is not None


def end_rebuild(connection: sa.Connection) -> None:
    connection.execute(sa.delete(settings).filter_by(name=_SNAPSHOTS_CHANGED))
