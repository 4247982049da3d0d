"""Every day as of its shard's last checkpoint. Hot state is restored from it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from feditd.errors import StaleOwnerError
from feditd.storage.database import Database, Serial, compress_quickly, in_chunks, insert, metadata, upsert_columns
from feditd.stream.state.records import DayKey, DayRecord, Progress, decode_day, encode
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION
from feditd.stream.vocabulary.upgrades import refuse_newer


def _day_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("shard", sa.Integer, nullable=False),
        sa.Column("vocabulary", sa.Integer, nullable=False),  # of the release that wrote it; see `DayRecord`
        sa.Column("record", sa.LargeBinary, nullable=False),
        sa.Column("stored_at", sa.Double, nullable=False),  # when it last got an event, from which retention counts
    ]


days = sa.Table(
    "days",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),
    *_day_columns(),
    sa.Index(None, "shard", "day"),
    sa.Index(None, "day", "stored_at"),
)
# Days on their way to `shard`, whose owner adds them to those of `person`, or of the merge target if there is one.
handovers = sa.Table(
    "handovers",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),
    *_day_columns(),
    sa.Column("rebuilt", sa.Boolean, nullable=False),
)
shards = sa.Table(
    "shards",
    metadata,
    sa.Column("shard", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("token", sa.BigInteger, nullable=False),
    sa.Column("checkpoint", sa.LargeBinary, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False, default=0),  # the last that the checkpoint covers
)


class Handover(NamedTuple):
    person: int
    day: int
    record: bytes
    stored_at: float
    rebuilt: bool  # whether it is part of a rebuild, which then counts the person who gets it again


class Checkpoint(msgspec.Struct):
    """With the archived days, all that a shard's hot state was at one moment."""

    progress: Progress = Progress()
    positions: dict[str, bytes] = {}
    pending: dict[str, bytes] = msgspec.field(default_factory=dict, name="owed")
    # None if they must be counted from the days again.
    site_counts: dict[str, bytes] | None = msgspec.field(default=None, name="tallies")

    def copies(self, hot: Progress) -> bool:
        """Whether this is a plain copy of an earlier moment of `hot`, whose owner stopped before learning of it."""
        follows = self.progress.checkpoint == hot.checkpoint + 1 and self.progress.checkpoint_revision <= hot.revision
        return follows and self.site_counts is not None


_decode_checkpoint = msgspec.msgpack.Decoder(Checkpoint).decode


@dataclass(frozen=True)
class Archive:
    database: Database
    clock: Callable[[], float]

    def claim(self, shard: int) -> tuple[int, Checkpoint]:
        """Become the shard's owner. Return a token higher than any before, and the last checkpoint."""
        with self.database.write() as connection:
            first = insert(connection, shards).values(shard=shard, token=1, checkpoint=encode(Checkpoint()))
            claimed = first.on_conflict_do_update(index_elements=["shard"], set_={"token": shards.c.token + 1})
            token, checkpoint = connection.execute(claimed.returning(shards.c.token, shards.c.checkpoint)).one()
        return token, _decode_checkpoint(checkpoint)

    def mark(self, connection: sa.Connection, shard: int, token: int, checkpoint: Checkpoint) -> None:
        """Store a checkpoint in the transaction that stores its days. Raises `StaleOwnerError`."""
        stored = {"checkpoint": encode(checkpoint), "revision": checkpoint.progress.checkpoint_revision}
        update = sa.update(shards).filter_by(shard=shard, token=token).values(stored)
        if not connection.execute(update).rowcount:
            raise StaleOwnerError(f"shard {shard} has a newer owner")

    def store(
        self,
        connection: sa.Connection,
        shard: int,
        records: Mapping[DayKey, bytes],
        stored_at: Mapping[DayKey, float] | None = None,
    ) -> None:
        """Write days. Their retention counts from `stored_at`, or else from now."""
        now, earlier = self.clock(), stored_at or {}
        rows = [(*key, shard, VOCABULARY_VERSION, record, earlier.get(key, now)) for key, record in records.items()]
        compress_quickly(connection)
        for some in in_chunks(rows, 500):
            upsert_columns(connection, days, dict(zip(days.c.keys(), map(list, zip(*some, strict=True)), strict=True)))

    def hand_over(self, connection: sa.Connection, shard: int, handover: Handover) -> None:
        """Have the owner of `shard` add a day to that of its person, or of whomever they were merged into."""
        connection.execute(
            sa.insert(handovers), handover._asdict() | {"shard": shard, "vocabulary": VOCABULARY_VERSION}
        )

    def fetch(self, keys: Sequence[DayKey]) -> dict[DayKey, bytes]:
        """Return the records of those of the days that are archived."""
        found: dict[DayKey, bytes] = {}
        by_day: dict[int, list[int]] = {}
        for person, day in keys:
            by_day.setdefault(day, []).append(person)
        query = sa.select(days.c.person, days.c.record).where(
            days.c.day == sa.bindparam("day"), days.c.person.in_(sa.bindparam("people", expanding=True))
        )
        with self.database.read() as connection:
            for day, people in by_day.items():
                for chunk in in_chunks(people):
                    rows = connection.execute(query, {"day": day, "people": chunk})
                    found |= {(person, day): value for person, value in rows if value}
        return found

    def on(self, day: int) -> dict[DayKey, bytes]:
        """Return everyone's record of one date."""
        query = sa.select(days.c.person, days.c.record).filter_by(day=day).execution_options(binary=True)
        with self.database.read() as connection:
            return {(person, day): record for person, record in connection.execute(query).all()}

    def between(self, people: Sequence[int], first: int, last: int) -> dict[DayKey, DayRecord]:
        """Return these people's days from `first` to `last`."""
        found: dict[DayKey, DayRecord] = {}
        for chunk in in_chunks(people):
            found |= self._records(days.c.person.in_(chunk), days.c.day.between(first, last))
        return found

    def lately(self, people: Sequence[int], through: int, dates: int) -> dict[DayKey, DayRecord]:
        """Return these people's days from `dates` before the last that each has up to `through`."""
        newest = sa.func.coalesce(sa.func.max(days.c.day).filter(days.c.day <= through), 0).label("day")
        last = sa.select(days.c.person, newest).where(days.c.person.in_(people)).group_by(days.c.person).subquery()
        return self._records(days.c.person.in_(people), days.c.person == last.c.person, days.c.day > last.c.day - dates)

    def _records(self, *tests: sa.ColumnElement[bool]) -> dict[DayKey, DayRecord]:
        query = sa.select(days.c.person, days.c.day, days.c.vocabulary, days.c.record).where(*tests)
        with self.database.read() as connection:
            rows = connection.execute(query.execution_options(binary=True)).all()
        refuse_newer(max((vocabulary for _, _, vocabulary, _ in rows), default=1), "a stored day")
        return {(person, day): decode_day(record) for person, day, _, record in rows}

    def everyone(self, shard: int, at_once: int = 500) -> Iterator[Sequence[int]]:
        """Yield the people who have days in a shard, some at a time."""
        with self.database.read() as connection:
            people = connection.scalars(sa.select(days.c.person).filter_by(shard=shard).distinct()).all()
        return in_chunks(sorted(people), at_once)
