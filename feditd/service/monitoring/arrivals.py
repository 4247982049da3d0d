"""When each shipper last delivered events of each product's log."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.dates import DAY_S
from feditd.errors import UnavailableError
from feditd.storage.database import Database, metadata, upsert
from feditd.stream.baselines.peers import SILENT_AFTER_DAYS

arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("product", sa.String, primary_key=True),  # empty where the events name none
    sa.Column("shipper", sa.String, primary_key=True),  # a topic, a folder, a pulled source, or a sender over HTTP
    sa.Column("last_at", sa.Double, nullable=False),
)
arriving_fields = sa.Table(
    "arriving_fields",
    metadata,
    sa.Column("name", sa.String, primary_key=True),  # of a column that some event had filled
    sa.Column("last_at", sa.Double, nullable=False),
)

_WRITTEN_EVERY_S = 60
_KEPT_S = 30 * DAY_S
_MOST_PRODUCTS, _MOST_CHARS = 50, 200  # of one batch, whose sender may choose their names
_MOST_LISTED = 500


class Arrival(BaseModel):
    product: str
    shipper: str
    last_at: datetime
    silent: bool


class Arrivals:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock
        self._written: set[tuple[str, str] | str] = set()
        self._written_since = -math.inf

    def note(self, shipper: str, products: Iterable[str | None], filled: Iterable[str] = ()) -> None:
        """Writes once a minute for each product and `filled` column. Intake goes on if the database is down."""
        now = self._clock()
        if now - self._written_since >= _WRITTEN_EVERY_S:
            self._written, self._written_since = set(), now
        seen = {((product or "")[:_MOST_CHARS], shipper[-_MOST_CHARS:]) for product in islice(products, _MOST_PRODUCTS)}
        due, fields = sorted(seen - self._written), sorted({*filled} - self._written)
        if due or fields:
            self._written.update(due, fields)
            with suppress(UnavailableError), self._database.write() as connection:
                upsert(connection, arrivals, [{"product": p, "shipper": s, "last_at": now} for p, s in due])
                upsert(connection, arriving_fields, [{"name": name, "last_at": now} for name in fields])


def read_arrivals(connection: sa.Connection, now: float) -> list[Arrival]:
    """Return the latest, by product and shipper."""
    latest = connection.execute(sa.select(arrivals).order_by(arrivals.c.last_at.desc()).limit(_MOST_LISTED))
    return [
        Arrival(
            product=product,
            shipper=shipper,
            last_at=datetime.fromtimestamp(at, UTC),
            silent=now - at > SILENT_AFTER_DAYS * DAY_S,
        )
        for product, shipper, at in sorted(latest)
    ]


def read_arriving_fields(connection: sa.Connection, now: float) -> set[str]:
    return set(connection.scalars(sa.select(arriving_fields.c.name).where(arriving_fields.c.last_at >= now - _KEPT_S)))


def forget_arrivals(connection: sa.Connection, now: float) -> None:
    connection.execute(sa.delete(arrivals).where(arrivals.c.last_at < now - _KEPT_S))
