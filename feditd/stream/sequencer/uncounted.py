"""Events that cannot be counted: finding them in a batch, and keeping them until they can.

They are kept in the database, but a row is valid only while the shard's positions name it. That name is written and
removed in the transaction that counts, and checkpoints copy it. So after any crash, each event is either counted or
set aside, and never both.
"""

import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import polars as pl
import sqlalchemy as sa

from feditd.narrowing import fault_of, narrow
from feditd.storage.database import in_chunks
from feditd.storage.encryption import Seal
from feditd.stream.days.days import KEY
from feditd.stream.sequencer.frames import FRAME, Frame
from feditd.stream.state.archive import Checkpoint
from feditd.stream.state.base import Writes
from feditd.stream.state.records import DayKey, Position, encode
from feditd.stream.state.set_aside import set_aside
from feditd.stream.state.shard import Shard

log = logging.getLogger(__name__)

Folded = tuple[Writes, int]
Failed = dict[tuple[int, int, str], list[pl.DataFrame]]  # by person, day and fault

NOBODY: DayKey = (0, 20_000)
_NAMED = encode(Position(0, None))
_c = set_aside.c


def plain_event(key: DayKey = NOBODY) -> pl.DataFrame:
    """Return a logon that gives no cause to fail."""
    logon = {"position": 0, "second": 9 * 3600, "behaviours": b"\0", "former_days": 0, "live": False, "action": "logon"}
    return pl.DataFrame([dict(zip(KEY, key, strict=True)) | logon], FRAME)


def fold_what_can_be(classified: pl.DataFrame, fold: Callable[[pl.DataFrame], Folded]) -> tuple[Folded, Failed]:
    """Fold all events but those on which `fold` raises. It must not write, and must take those of `NOBODY`."""
    whole: list[Folded] = []
    if not fault_of(lambda: whole.append(fold(classified))):
        return whole[0], {}
    fold(plain_event())  # if that fails too, no event is to blame
    good: dict[DayKey, list[pl.DataFrame]] = {}

    def attempt(part: pl.DataFrame) -> None:
        # With what its day has taken so far, since events may fail only together.
        fold(pl.concat([*good.get(key := part[KEY.names()].row(0), []), part], rechunk=True))
        good.setdefault(key, []).append(part)

    def split(part: pl.DataFrame) -> list[pl.DataFrame]:
        days = part[KEY.names()].to_struct().rle_id()
        if days[-1]:
            return [part.filter(days <= days[-1] // 2), part.filter(days > days[-1] // 2)]
        if part.height == 1 or fault_of(lambda: fold(plain_event(part[KEY.names()].row(0)))):
            return []  # one event, or a day that takes none
        return [part[: part.height // 2], part[part.height // 2 :]]

    failed: Failed = {}
    for part, fault in narrow(classified.sort(*KEY, maintain_order=True), attempt, split, lambda: fold(plain_event())):
        failed.setdefault((part["person"][0], part["day"][0], fault), []).append(part)
    rest = [part for parts in good.values() for part in parts]
    return fold(pl.concat(rest, rechunk=True)) if rest else ({}, 0), failed


@dataclass(frozen=True)
class Uncounted:
    shard: Shard

    def keep(self, failed: Failed, seals: Mapping[int, Seal], revision: int, since: float) -> dict[str, bytes]:
        """Store events, and return the positions to write along with the rest of their batch."""
        rows: list[dict[str, Any]] = []
        for (person, day, fault), parts in failed.items():
            classified = pl.concat(parts)
            row = {"id": f"set aside {secrets.token_hex(12)}", "person": person, "day": day, "fault": fault}
            rows.append(
                row
                | {"count": classified.height, "classified": encode(list(Frame(classified).to_bytes(seals[person])))}
            )
            log.error("counting failed on %d events, which are set aside: %s", classified.height, fault)
        if rows:
            alike = {"stage": "counting", "shard": self.shard.number, "revision": revision, "since": since}
            with self.shard.archive.database.write() as connection:
                connection.execute(sa.insert(set_aside).values(alike), rows)
        return {row["id"]: _NAMED for row in rows}

    def rows(self) -> list[sa.Row[Any]]:
        """Return the rows that the positions name, without their events."""
        query = sa.select(_c.id, _c.stage, _c.person, _c.day, _c.fault, _c.since, _c["count"])
        with self.shard.archive.database.read() as connection:
            rows = connection.execute(query.filter_by(shard=self.shard.number).order_by(_c.revision)).all()
        named = self.shard.state.read(self.shard.number, "positions", [row.id for row in rows])
        return [row for row, holds in zip(rows, named, strict=True) if holds]

    def classified(self, ids: Sequence[str], seal: Seal) -> list[pl.DataFrame]:
        """Return the events of some rows of one person."""
        with self.shard.archive.database.read() as connection:
            query = sa.select(_c.classified).order_by(_c.revision)
            sealed = [data for some in in_chunks(ids) for data in connection.scalars(query.where(_c.id.in_(some)))]
        return [Frame.from_bytes(frame, seal).classified for data in sealed for frame in msgspec.msgpack.decode(data)]

    def purge(self, archived: Checkpoint) -> None:
        """Delete the rows that hot state restored from this checkpoint would not name."""
        database, revision = self.shard.archive.database, archived.progress.checkpoint_revision
        with database.read() as connection:
            ids = connection.scalars(
                sa.select(_c.id).filter_by(shard=self.shard.number).where(_c.revision <= revision)
            ).all()
        for some in in_chunks([one for one in ids if one not in archived.positions]):
            with database.write() as connection:
                connection.execute(sa.delete(set_aside).where(_c.id.in_(some)))
