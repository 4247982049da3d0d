"""Leases: at most one process does a piece of work at a time, and one whose lease was taken over cannot commit."""

import secrets
from collections.abc import Callable

import sqlalchemy as sa

from feditd.errors import StaleOwnerError
from feditd.storage.database import Database, insert, metadata

leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("owner", sa.String, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)


def is_leased(connection: sa.Connection, name: str, now: float) -> bool:
    return connection.scalar(sa.select(leases.c.name).filter_by(name=name).where(leases.c.expires >= now)) is not None


class Leases:
    def __init__(self, database: Database, clock: Callable[[], float], owner: str | None = None) -> None:
        """Processes that give the same `owner` take over each other's leases at once."""
        self._database = database
        self._clock = clock
        self._owner = owner or secrets.token_hex(8)

    def acquire(self, name: str, seconds: float) -> bool:
        """Take or extend a lease, unless another process holds it. Does not wait."""
        now = self._clock()
        mine = {"owner": self._owner, "expires": now + seconds}
        with self._database.write() as connection:
            free = (leases.c.owner == self._owner) | (leases.c.expires < now)
            statement = insert(connection, leases).values(name=name, **mine)
            taken = statement.on_conflict_do_update(index_elements=["name"], set_=mine, where=free)
            return connection.scalar(taken.returning(leases.c.name)) is not None

    def release(self, connection: sa.Connection, name: str) -> None:
        """End a lease with this transaction. Raises `StaleOwnerError` if another process has taken it since."""
        if not connection.execute(sa.delete(leases).filter_by(name=name, owner=self._owner)).rowcount:
            raise StaleOwnerError(f"the lease on {name} has passed to another process")
