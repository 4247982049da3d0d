"""A shard's part of a rebuild: replacing the days and events of a few people at a time with their recount."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from feditd.narrowing import fault_of
from feditd.storage.database import in_chunks
from feditd.stream.archive.events import EVENTS_AT_ONCE, ChunksChangedError, EventArchive, chunks, store_chunks
from feditd.stream.baselines.peers import add_site_counts, count_site
from feditd.stream.identity.resolver import shard_of
from feditd.stream.sequencer.checkpoints import hot_state_of
from feditd.stream.sequencer.closing import PEOPLE_AT_ONCE
from feditd.stream.sequencer.intake import Intake
from feditd.stream.sequencer.recount import Recount, recount
from feditd.stream.state.archive import Checkpoint, Handover, days
from feditd.stream.state.base import PENDING, SITE_COUNTS, Writes
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.rebuilds import rebuilds
from feditd.stream.state.records import Pending, decode_pending, encode, hot_key, pack_site_counts, unpack_site_counts
from feditd.stream.state.shard import Shard

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rebuild:
    shard: Shard
    events: EventArchive
    intake: Intake

    def waiting(self) -> Sequence[int]:
        """Return some of the people who are still to do."""
        here = sa.select(rebuilds.c.person).where(rebuilds.c.person % self.intake.shards == self.shard.number)
        with self.events.database.read() as connection:
            return connection.scalars(here.filter_by(failed=False).order_by("person").limit(PEOPLE_AT_ONCE)).all()

    def step(self, waiting: Sequence[int], token: int, checkpoint: Checkpoint) -> tuple[Checkpoint, Writes] | None:
        """Rewrite the first of the people `waiting`, in an archive that is up to date, in one transaction.

        Return the new checkpoint and the writes that make hot state fit it, or `None` if the step must be made again.
        """
        people, found = self._as_many_as_fit(waiting), [Recount()]

        def attempt() -> None:
            found.append(recount(people, self.shard.archive, self.events, self.intake))

        if fault := fault_of(attempt):
            people = people[:1]  # one at a time, until the one whose archive is damaged is reached
            if fault := fault_of(attempt):
                log.error("one person's archived events cannot be read, so their days are not rebuilt: %s", fault)
        checkpoint, writes = _following(checkpoint, result := found[-1])
        done = sa.update(rebuilds).values(failed=True) if fault else sa.delete(rebuilds)
        try:
            with self.events.database.write() as connection:
                self._store(connection, result)
                self.shard.archive.mark(connection, self.shard.number, token, checkpoint)
                connection.execute(done.where(rebuilds.c.person.in_(people)))
        except ChunksChangedError:
            return None
        changed = sorted({person for person, _ in (*result.old, *result.new)})
        return checkpoint, {**writes, **self._hot_state(changed, checkpoint)}

    def _as_many_as_fit(self, people: Sequence[int]) -> list[int]:
        query = sa.select(chunks.c.person, sa.func.sum(chunks.c.events)).where(chunks.c.person.in_(people))
        with self.events.database.read() as connection:
            sizes = dict(connection.execute(query.group_by(chunks.c.person)).all())
        before = itertools.accumulate((sizes.get(person, 0) for person in people), initial=0)
        return [person for person, events in zip(people, before, strict=False) if events < EVENTS_AT_ONCE]

    def _store(self, connection: sa.Connection, result: Recount) -> None:
        archive = self.shard.archive
        store_chunks(connection, result.new_chunks, instead_of=result.old_chunks)
        for gone in in_chunks(list(result.old.keys() - result.new.keys())):
            connection.execute(sa.delete(days).where(sa.tuple_(days.c.person, days.c.day).in_(gone)))
        records = {key: encode(record) for key, record in result.new.items()}
        archive.store(connection, self.shard.number, records, result.stored_at)
        for key, record in result.handed_over.items():
            handover = Handover(*key, encode(record), result.stored_at[key], rebuilt=True)
            archive.hand_over(connection, shard_of(key[0], self.intake.shards), handover)

    def _hot_state(self, people: Sequence[int], checkpoint: Checkpoint) -> Writes:
        writes = hot_state_of(self.shard, people, checkpoint.progress.closed_through)
        closed = dict.fromkeys(map(hot_key, self.shard.open_days(people)))
        return {**writes, "days": closed | writes["days"], "open": dict.fromkeys(map(str, people)) | writes["open"]}


def _following(checkpoint: Checkpoint, result: Recount) -> tuple[Checkpoint, Writes]:
    """Return the checkpoint after a recount, and its site counts and pending scores as writes to hot state."""
    old, new = (count_site(unpack_readable(records)[0]) for records in (result.old, result.new))
    before = unpack_site_counts((checkpoint.site_counts or {}).items())
    counts = add_site_counts(before, new, {day: -row for day, row in old.items()})
    site_counts = pack_site_counts({day: row for day, row in counts.items() if row.any()})
    spans: dict[int, Pending] = {}
    for person, keys in itertools.groupby(sorted({*result.old, *result.new}), lambda key: key[0]):
        dates, earlier = [day for _, day in keys], checkpoint.pending.get(str(person))
        span = Pending(dates[0], dates[-1], checkpoint.progress.revision, rebuilt=True)
        spans[person] = span | decode_pending(earlier) if earlier else span
    # Events that wait for their first score must notify on whichever date they are now.
    for person, day in [(p, new_day) for p, old_day, new_day in result.moves if spans[p].has_new_events(old_day)]:
        spans[person] |= Pending(day, day, new_events=(day, day))
    pending = {str(person): encode(span) for person, span in spans.items()}
    # Two on, so that hot state which a crash leaves without these writes is not taken for a copy of this.
    progress = msgspec.structs.replace(checkpoint.progress, checkpoint=checkpoint.progress.checkpoint + 2)
    writes: Writes = {PENDING: pending, SITE_COUNTS: {str(day): site_counts.get(str(day)) for day in {*old, *new}}}
    return Checkpoint(progress, checkpoint.positions, checkpoint.pending | pending, site_counts), writes
