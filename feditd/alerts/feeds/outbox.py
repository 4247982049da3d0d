"""The outbox: messages are queued in the transaction that causes them, and stay until they are delivered."""

import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.errors import FeditdError
from feditd.storage.database import Database, Serial, metadata

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("destination", sa.String, nullable=False, index=True),
    sa.Column("key", sa.String, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("queued_at", sa.Double, default=time.time),
    sa.Column("fault", sa.String),  # why the last attempt failed
    sa.Column("failed_at", sa.Double),
    sa.Column("refused", sa.Boolean, default=False),  # waits for an operator, and blocks no other message
)

Message = tuple[str, bytes]  # key and body
Send = Callable[[list[Message]], None]

_FAILURES_IN_ORDER = 3
_MOST_PASSED_OVER = 100


class UndeliverableError(FeditdError):
    """The receiver works, but will never take this message as it is."""


class Backlog(BaseModel):
    destination: str
    waiting: int
    refused: int
    oldest_at: float | None  # of those waiting
    fault: str | None  # the latest, of a waiting message if any has one
    failed_at: float | None = None
    failing: bool = False  # whether the receiver has failed on a message that still waits


def enqueue(connection: sa.Connection, destinations: Sequence[str], messages: Sequence[Message]) -> None:
    if rows := [{"destination": to, "key": key, "body": body} for key, body in messages for to in destinations]:
        connection.execute(sa.insert(outbox), rows)


def is_waiting(database: Database, destination: str) -> bool:
    with database.read() as connection:
        return connection.execute(_waiting(destination).limit(1)).first() is not None


class Delivery:
    """Empties one destination's part of the outbox. Messages with the same key go in order, each at least once."""

    def __init__(self, database: Database, destination: str, send: Send, at_once: int) -> None:
        self._database = database
        self._destination = destination
        self._send = send
        self._at_once = at_once
        self._failures = 0
        self._passed_over: set[str] = set()

    def step(self) -> tuple[int, int]:
        """Send the oldest messages, and return how many were delivered and how many refused.

        Passes on any other error of `send`, and then they all stay.
        """
        query = _waiting(self._destination).order_by("id").limit(self._at_once)
        with self._database.read() as connection:
            rows = connection.execute(query.where(outbox.c.key.not_in(self._passed_over))).all()
            if not rows:
                self._passed_over.clear()
                rows = connection.execute(query).all()
        delivered = self._attempt(rows) if rows else 0
        return delivered, len(rows) - delivered

    def _attempt(self, rows: Sequence[sa.Row[Any]]) -> int:
        these = outbox.c.id.in_([row.id for row in rows])
        try:
            self._send([(row.key, row.body) for row in rows])
        except UndeliverableError as error:
            if len(rows) > 1:
                return sum(self._attempt([row]) for row in rows)
            self._write(sa.update(outbox).where(these).values(fault=str(error), failed_at=time.time(), refused=True))
            return 0
        except FeditdError as error:
            self._write(sa.update(outbox).where(these).values(fault=str(error), failed_at=time.time()))
            # A receiver that one message breaks looks like one that is down, until other messages are tried.
            self._failures += 1
            if self._failures >= _FAILURES_IN_ORDER and len(self._passed_over) < _MOST_PASSED_OVER:
                self._passed_over.add(rows[0].key)
            raise
        self._write(sa.delete(outbox).where(these))
        self._failures = 0
        return len(rows)

    def _write(self, statement: sa.Executable) -> None:
        with self._database.write() as connection:
            connection.execute(statement)


def backlog(connection: sa.Connection, hidden: Collection[str] = ()) -> list[Backlog]:
    """Describe each destination that has messages, whether or not the site still names it, but for `hidden` keys."""
    c = outbox.c
    shown = c.key.not_in(hidden)
    faults = sa.select(c.fault, c.failed_at, (~c.refused).label("failing")).where(shown, c.fault.is_not(None))
    faults = faults.order_by(c.refused, c.failed_at.desc().nulls_last(), c.id.desc()).limit(1)
    counts = sa.select(
        c.destination,
        sa.func.count().filter(~c.refused).label("waiting"),
        sa.func.count().filter(c.refused).label("refused"),
        sa.func.min(c.queued_at).filter(~c.refused).label("oldest_at"),
    )
    found = []
    for row in connection.execute(counts.where(shown).group_by("destination").order_by("destination")).all():
        latest = connection.execute(faults.where(c.destination == row.destination)).mappings().first()
        found.append(Backlog.model_validate({"fault": None, **row._mapping, **(latest or {})}))
    return found


def retry_refused(connection: sa.Connection, destination: str) -> int:
    again = sa.update(outbox).filter_by(destination=destination, refused=True).values(refused=False, fault=None)
    return connection.execute(again).rowcount


def discard(connection: sa.Connection, destination: str, *, waiting_too: bool) -> int:
    theirs = sa.delete(outbox).filter_by(destination=destination)
    return connection.execute(theirs if waiting_too else theirs.filter_by(refused=True)).rowcount


def _waiting(destination: str) -> sa.Select[Any]:
    return sa.select(outbox).filter_by(destination=destination, refused=False)
