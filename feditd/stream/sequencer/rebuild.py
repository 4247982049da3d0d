"""Counting archived events again under the present site file and vocabulary, a few people at a time.

A day is counted again only if the archive has all its events. Any other day stays as it is, apart from events that
move into it from a neighbouring date.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import polars as pl
import sqlalchemy as sa

from feditd.narrowing import fault_of
from feditd.storage.database import in_chunks, metadata, upsert
from feditd.stream.archive.chunks import Chunk
from feditd.stream.archive.events import (
    CHUNK_HEADS,
    EVENTS_AT_ONCE,
    ChunksChangedError,
    EventArchive,
    chunks,
    in_portions,
    store_chunks,
)
from feditd.stream.baselines.peers import add_site_counts, count_site
from feditd.stream.columnar.grouping import find
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.days import KEY
from feditd.stream.identity.resolver import shard_of
from feditd.stream.sequencer.checkpoints import hot_state_of
from feditd.stream.sequencer.closing import PEOPLE_AT_ONCE
from feditd.stream.sequencer.fold import count_into, keys_of
from feditd.stream.sequencer.frames import MOST_DAYS_MOVED
from feditd.stream.state.archive import Checkpoint, days
from feditd.stream.state.base import PENDING, SITE_COUNTS, Writes
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import (
    DayKey,
    DayRecord,
    Pending,
    decode_pending,
    encode,
    hot_key,
    key_frame,
    pack_site_counts,
    unpack_site_counts,
)
from feditd.stream.state.shard import Shard

log = logging.getLogger(__name__)

# A shard has a row from the request until its last person is done. People go in the order of their ids.
rebuilds = sa.Table(
    "rebuilds",
    metadata,
    sa.Column("shard", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("done_through", sa.BigInteger, nullable=False),
)


def request_rebuild(connection: sa.Connection, shards: int) -> None:
    """Begin, or begin again."""
    upsert(connection, rebuilds, [{"shard": shard, "done_through": -1} for shard in range(shards)])


def rebuild_left(connection: sa.Connection, shards: int) -> float | None:
    """Return the share of people still to do, or `None` if no rebuild is under way. Ids are spread evenly."""
    left = [1 - through / (1 << 63) for through in connection.scalars(sa.select(rebuilds.c.done_through))]
    return sum(left) / shards if left else None


@dataclass
class _Recount:
    """What becomes of some people's days and events."""

    old: dict[DayKey, DayRecord] = field(default_factory=dict)  # those that are replaced or deleted
    new: dict[DayKey, DayRecord] = field(default_factory=dict)
    handed_over: dict[DayKey, DayRecord] = field(default_factory=dict)  # to the people whose accounts those are now
    stored_at: dict[DayKey, float] = field(default_factory=dict)
    old_chunks: list[int] = field(default_factory=list)
    new_chunks: list[Chunk] = field(default_factory=list)


@dataclass(frozen=True)
class Rebuild:
    shard: Shard
    events: EventArchive
    classifier: Classifier

    def done_through(self) -> int | None:
        """Return `None` unless a rebuild of the shard is under way."""
        with self.events.database.read() as connection:
            through: int | None = connection.scalar(
                sa.select(rebuilds.c.done_through).filter_by(shard=self.shard.number)
            )
        return through

    def step(self, after: int, token: int, checkpoint: Checkpoint) -> tuple[Checkpoint, Writes] | None:
        """Rewrite the next people in an archive that is up to date, in one transaction.

        Return the new checkpoint and the writes that make hot state fit it, or `None` if the step must be made again.
        """
        people, recounts = self._next_people(after), list[_Recount]()
        if fault := fault_of(lambda: recounts.append(self._recount(people, checkpoint))):
            # Go on one person at a time, and leave the one whose stored data is damaged as they are.
            people = people[:1]
            if fault_of(lambda: recounts.append(self._recount(people, checkpoint))):
                log.error("one person's archive cannot be read, so their days are not rebuilt: %s", fault)
        recount = recounts[0] if recounts else _Recount()
        checkpoint, writes = self._following(checkpoint, recount)
        this = (rebuilds.c.shard == self.shard.number) & (rebuilds.c.done_through == after)
        moved_on = sa.update(rebuilds).values(done_through=people[-1]) if people else sa.delete(rebuilds)
        try:
            with self.events.database.write() as connection:
                self._store(connection, recount)
                self.shard.archive.mark(connection, self.shard.number, token, checkpoint)
                connection.execute(moved_on.where(this))
        except ChunksChangedError:
            return None
        changed = sorted({person for person, _ in (*recount.old, *recount.new)})
        return checkpoint, {**writes, **self._hot_state(changed, checkpoint)}

    def _next_people(self, after: int) -> list[int]:
        c = chunks.c
        here = (c.person > after) & (c.person % len(self.events.shards) == self.shard.number)
        sizes = sa.select(c.person, sa.func.sum(c.events)).where(here).group_by(c.person).order_by(c.person)
        with self.events.database.read() as connection:
            found = connection.execute(sizes.limit(PEOPLE_AT_ONCE)).all()
        before = itertools.accumulate((events for _, events in found), initial=0)
        return [person for (person, _), events in zip(found, before, strict=False) if events < EVENTS_AT_ONCE]

    def _recount(self, people: Sequence[int], checkpoint: Checkpoint) -> _Recount:
        with self.events.database.read() as connection:
            query = CHUNK_HEADS.where(chunks.c.person.in_(people)).order_by(chunks.c.person, chunks.c.day, chunks.c.id)
            heads = connection.execute(query).all()
        dates = [head.day for head in heads] or [0]
        stored = self.shard.archive.between(people, min(dates) - MOST_DAYS_MOVED, max(dates) + MOST_DAYS_MOVED)
        cells = unpack_readable(stored)[0].cells
        totals = cells.group_by(*KEY).agg(pl.col("count").cast(pl.Int64).sum(), pl.max("live"))
        whole = _whole_days(heads, stored, totals)
        # Nobody is told of what a rebuild finds, but live events that still wait for their score must notify.
        pending = {int(name): decode_pending(data) for name, data in checkpoint.pending.items() if int(name) in people}
        live = key_frame(
            (person, day)
            for person, day in totals.filter(pl.col("live") > 0)[KEY.names()].iter_rows()
            if person in pending and pending[person].first <= day <= pending[person].last
        )
        recount = _Recount({key: stored.pop(key) for key in whole})
        for ids in in_portions(head for head in heads if (head.person, head.day) in whole):
            classified = self._classified(self.events.load(ids), live)
            moves = classified["person"] != classified["was"]
            own, others = (_count(part, records, stored, recount) for part, records in (
                (classified.filter(~moves), recount.new),
                (classified.filter(moves), recount.handed_over),
            ))  # fmt: skip
            recount.old_chunks += ids
            recount.new_chunks += self.events.sealed(pl.concat([own, others]))
        return recount

    def _classified(self, events: pl.DataFrame, live: pl.DataFrame) -> pl.DataFrame:
        """Add `was`, the person who had each event. They keep it if its account is now an erased person's."""
        people, is_live = self.events.people, pl.Series(find(events, live, KEY) >= 0)
        classified, accounts = self.classifier.classify(events.with_columns(line=pl.lit(0, pl.Int64)), live=is_live)
        people.enrol_accounts(accounts["person", "user"].iter_rows())
        now = classified["person"].replace(people.erased_or_merged()).fill_null(events["person"])
        return classified.with_columns(events["stored_at"], person=now, was=events["person"])

    def _following(self, checkpoint: Checkpoint, recount: _Recount) -> tuple[Checkpoint, Writes]:
        """Return the checkpoint after a recount, and its site counts and pending scores as writes to hot state."""
        old, new = (count_site(unpack_readable(records)[0]) for records in (recount.old, recount.new))
        before = unpack_site_counts((checkpoint.site_counts or {}).items())
        counts = add_site_counts(before, new, {day: -row for day, row in old.items()})
        site_counts = pack_site_counts({day: row for day, row in counts.items() if row.any()})
        pending: dict[str, bytes] = {}
        for person, keys in itertools.groupby(sorted({*recount.old, *recount.new}), lambda key: key[0]):
            dates = [day for _, day in keys]
            span = Pending(dates[0], dates[-1], checkpoint.progress.revision, rebuilt=True)
            earlier = checkpoint.pending.get(str(person))
            pending[str(person)] = encode(span | decode_pending(earlier) if earlier else span)
        # Two on, so that hot state which a crash leaves without these writes is not taken for a copy of this.
        progress = msgspec.structs.replace(checkpoint.progress, checkpoint=checkpoint.progress.checkpoint + 2)
        writes: Writes = {PENDING: pending, SITE_COUNTS: {str(day): site_counts.get(str(day)) for day in {*old, *new}}}
        return Checkpoint(progress, checkpoint.positions, checkpoint.pending | pending, site_counts), writes

    def _store(self, connection: sa.Connection, recount: _Recount) -> None:
        archive = self.shard.archive
        store_chunks(connection, recount.new_chunks, instead_of=recount.old_chunks)
        for gone in in_chunks(list(recount.old.keys() - recount.new.keys())):
            connection.execute(sa.delete(days).where(sa.tuple_(days.c.person, days.c.day).in_(gone)))
        records = {key: encode(record) for key, record in recount.new.items()}
        archive.store(connection, self.shard.number, records, recount.stored_at)
        for key, record in recount.handed_over.items():
            archive.hand_over(connection, shard_of(key[0], len(self.events.shards)), key, encode(record))

    def _hot_state(self, people: Sequence[int], checkpoint: Checkpoint) -> Writes:
        writes = hot_state_of(self.shard, people, checkpoint.progress.closed_through)
        closed = dict.fromkeys(map(hot_key, self.shard.open_days(people)))
        return {**writes, "days": closed | writes["days"], "open": dict.fromkeys(map(str, people)) | writes["open"]}


def _whole_days(heads: Sequence[sa.Row[Any]], stored: dict[DayKey, DayRecord], totals: pl.DataFrame) -> set[DayKey]:
    """Return the days whose archived events show as many behaviours as were counted, or whose counts are damaged."""
    counted = {(person, day): count for person, day, count, _ in totals.iter_rows()}
    whole = set()
    for key, theirs in itertools.groupby(heads, lambda head: (head.person, head.day)):
        shown = [head.behaviours for head in theirs]
        if key in stored and None not in shown and counted.get(key, sum(shown)) == sum(shown):
            whole.add(key)
    return whole


def _count(
    classified: pl.DataFrame, records: dict[DayKey, DayRecord], kept: dict[DayKey, DayRecord], recount: _Recount
) -> pl.DataFrame:
    """Count events into `records`, and return those that repeat no id. A `kept` day that gets any is replaced."""
    keys = keys_of(classified)
    for key in keys.iter_rows():
        if records is recount.new and key in kept:
            records[key] = recount.old[key] = kept.pop(key)
    counted = count_into(keys, [records.get(key, DayRecord()) for key in keys.iter_rows()], classified)
    records.update(zip(keys.iter_rows(), counted.records, strict=True))
    for person, day, at in classified.group_by(*KEY).agg(pl.max("stored_at")).iter_rows():
        recount.stored_at[person, day] = max(at, recount.stored_at.get((person, day), at))
    return counted.events
