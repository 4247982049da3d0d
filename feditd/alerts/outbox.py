"""The outbox: messages are queued in the transaction that causes them, and stay until they are delivered."""

import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa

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
    sa.Column("refused", sa.Boolean, default=False),  # for good: it waits for an operator, and holds nothing up
)

Message = tuple[str, bytes]  # key and body


def enqueue(connection: sa.Connection, destinations: Sequence[str], messages: Sequence[Message]) -> None:
    if rows := [{"destination": to, "key": key, "body": body} for key, body in messages for to in destinations]:
        connection.execute(sa.insert(outbox), rows)


def deliver(database: Database, destination: str, send: Callable[[list[Message]], None]) -> int:
    """Pass the oldest messages to `send`, and forget them once it returns. Return how many there were."""
    with database.read() as connection:
        rows = connection.execute(sa.select(outbox).filter_by(destination=destination).order_by("id").limit(500)).all()
    if rows:
        send([(row.key, row.body) for row in rows])
        with database.write() as connection:
            connection.execute(sa.delete(outbox).where(outbox.c.id.in_([row.id for row in rows])))
    return len(rows)
