"""How far each source has been read. Nothing here names a person: keys are digests."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import polars as pl
import sqlalchemy as sa

from feditd.dates import DAY_S
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks, insert, metadata
from feditd.stream.events import REJECTED, Batch

pulls = sa.Table(
    "pulls",
    metadata,
    sa.Column("source", sa.String, primary_key=True),
    sa.Column("began_at", sa.Double, nullable=False),
    sa.Column("cursor", sa.String),
    sa.Column("tried_at", sa.Double),
    sa.Column("caught_up_at", sa.Double),  # when the last pass that read everything began
    sa.Column("events", sa.BigInteger, nullable=False),
    sa.Column("fault", sa.String),
    sa.Column("missed_from", sa.Double),  # the last time span that the vendor deleted before it was read
    sa.Column("missed_until", sa.Double),
)
pulled_items = sa.Table(
    "pulled_items",
    metadata,
    sa.Column("source", sa.String, primary_key=True),
    sa.Column("item", sa.String, primary_key=True),
    sa.Column("version", sa.String),
    sa.Column("events", sa.BigInteger, nullable=False),
    sa.Column("digest", sa.String, nullable=False),
    sa.Column("listed_at", sa.Double, nullable=False),
)
_REMEMBERED_S = 10 * DAY_S  # after an item was last listed


class Item(NamedTuple):
    """A blob or an object that a source lists."""

    item: str  # from `Progress.item_key`
    version: str | None = ""  # none until it has been read to its end
    events: int = 0  # taken so far
    digest: str = ""  # of those


@dataclass(frozen=True)
class Page:
    """Some records, and what to store once they are durable."""

    batch: Batch = field(default_factory=Batch)
    cursor: str | None = None
    item: Item | None = None
    origin: str | None = None  # in which the events' lines are positions


class Source(Protocol):
    name: str  # for Health
    key: str  # from `source_key`, so that renaming a source keeps its progress
    pause_s: float  # between passes
    kept_s: float  # how long the vendor keeps a record

    def check(self) -> None:
        """Raise `InputError` if a secret or a file is missing."""

    def pages(self, progress: "Progress") -> Iterator[Page]:
        """One pass over all that is new. Each page is stored before the next is asked for. Raises `FeditdError`."""


def source_key(*parts: object) -> str:
    return hashlib.blake2b(repr([*map(str, parts)]).encode(), digest_size=16).hexdigest()


class Progress:
    """What was stored of a source when a pass began."""

    def __init__(self, runtime: Runtime, source: str) -> None:
        self.runtime, self.clock, self.now = runtime, runtime.clock, runtime.clock()
        self._database = runtime.database
        self._secret = runtime.keys.secret("pulled items")
        self._own = pulled_items.c.source == source
        with self._database.write() as connection:
            first = insert(connection, pulls).values(source=source, began_at=self.now, events=0)
            connection.execute(first.on_conflict_do_nothing())
            row = connection.execute(sa.select(pulls).filter_by(source=source)).one()
        self.began_at: float = row.began_at
        self.cursor: str | None = row.cursor
        self.caught_up_at: float | None = row.caught_up_at

    def hasher(self, text: str = "") -> hashlib.blake2b:
        return hashlib.blake2b(text.encode(), digest_size=16, key=self._secret)

    def item_key(self, name: str) -> str:
        return self.hasher(name).hexdigest()

    def taken(self, listed: Iterable[str]) -> dict[str, Item]:
        """Return what is stored of some items that were listed just now, and note that they still exist."""
        c = pulled_items.c
        found: dict[str, Item] = {}
        for some in in_chunks(list(listed)):
            with self._database.read() as connection:
                rows = connection.execute(sa.select(pulled_items).where(self._own, c.item.in_(some))).all()
            found |= {row.item: Item(row.item, row.version, row.events, row.digest) for row in rows}
            if stale := [row.item for row in rows if row.listed_at < self.now - DAY_S]:
                with self._database.write() as connection:
                    connection.execute(
                        sa.update(pulled_items).where(self._own, c.item.in_(stale)).values(listed_at=self.now)
                    )
        return found

    def forget_unlisted(self) -> None:
        """Call it only after listing everything."""
        with self._database.write() as connection:
            connection.execute(
                sa.delete(pulled_items).where(self._own, pulled_items.c.listed_at < self.now - _REMEMBERED_S)
            )


def unread(name: str, reason: str) -> Batch:
    """A whole blob or object that cannot be read shows as one rejected line."""
    return Batch(rejected=pl.DataFrame([(1, name, reason)], REJECTED, orient="row"))
