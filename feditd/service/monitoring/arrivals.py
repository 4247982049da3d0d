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
        self._written: set[tuple[str, str]] = set()
        self._written_since = -math.inf

    def note(self, shipper: str, products: Iterable[str | None]) -> None:
        """Writes once a minute for a shipper and product. Intake goes on if the database is down."""
        now = self._clock()
        if now - self._written_since >= _WRITTEN_EVERY_S:
            self._written, self._written_since = set(), now
        seen = {((product or "")[:_MOST_CHARS], shipper[-_MOST_CHARS:]) for product in islice(products, _MOST_PRODUCTS)}
        if due := sorted(seen - self._written):
            self._written.update(due)
            with suppress(UnavailableError), self._database.write() as connection:
                upsert(connection, arrivals, [{"product": p, "shipper": s, "last_at": now} for p, s in due])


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


def forget_arrivals(connection: sa.Connection, now: float) -> None:
    connection.execute(sa.delete(arrivals).where(arrivals.c.last_at < now - _KEPT_S))
