"""The days and events of people who were erased or merged. Both are rare, and done in the archive."""

from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from feditd.stream.archive.events import EventArchive, delete_events
from feditd.stream.days.days import Days
from feditd.stream.identity.resolver import shard_of
from feditd.stream.rules.matches import Matches
from feditd.stream.state.archive import Checkpoint, Handover, days, handovers
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.rebuilds import rebuilds, request_rebuild
from feditd.stream.state.records import (
    DayRecord,
    Pending,
    decode_day,
    decode_pending,
    encode,
    key_frame,
    pack_days,
)
from feditd.stream.state.shard import Shard


@dataclass(frozen=True)
class ErasuresAndMerges:
    shard: Shard
    events: EventArchive

    def waiting(self) -> bool:
        """Whether the shard still holds someone who was erased or merged, or has been handed days to add."""
        number, state = self.shard.number, self.shard.state
        names = [str(person) for person in self._erased_or_merged_here()]
        if any(state.read(number, "open", names)) or any(state.read(number, "baselines", names)):
            return True
        with self.shard.archive.database.read() as connection:
            return connection.scalar(sa.select(handovers.c.id).filter_by(shard=number).limit(1)) is not None

    def apply(self, token: int, checkpoint: Checkpoint) -> Checkpoint:
        """Apply them to an archive that is up to date, in one transaction. Hot state must be restored afterwards."""
        number, archive, gone = self.shard.number, self.shard.archive, self.events.people.erased_or_merged()
        here = self._erased_or_merged_here()
        pending = {name: data for name, data in checkpoint.pending.items() if int(name) not in gone}
        with archive.database.write() as connection:
            for person in here:
                theirs = connection.execute(sa.delete(days).filter_by(person=person).returning(days)).all()
                if (target := gone.get(person, person)) is None:
                    delete_events(connection, [person])
                    continue
                rebuilt = connection.scalar(sa.select(rebuilds.c.person).filter_by(person=person)) is not None
                for row in theirs:
                    handover = Handover(person, row.day, row.record, row.stored_at, rebuilt)
                    archive.hand_over(connection, self._shard_of(target), handover)
            for row in connection.execute(sa.delete(handovers).filter_by(shard=number).returning(handovers)).all():
                if (target := gone.get(row.person, row.person)) is None:
                    continue
                handover = Handover(row.person, row.day, row.record, row.stored_at, row.rebuilt)
                if self._shard_of(target) != number:  # they were merged once more since, or separated
                    archive.hand_over(connection, self._shard_of(target), handover)
                    continue
                self._add_day(connection, handover, target)
                request_rebuild(connection, [target] if row.rebuilt else [])
                span = Pending(row.day, row.day, checkpoint.progress.revision, rebuilt=row.rebuilt)
                pending[str(target)] = encode(span | decode_pending(pending.get(str(target), encode(span))))
            progress = msgspec.structs.replace(checkpoint.progress, checkpoint=checkpoint.progress.checkpoint + 1)
            checkpoint = Checkpoint(progress, checkpoint.positions, pending)
            archive.mark(connection, number, token, checkpoint)
        return checkpoint

    def _shard_of(self, person: int) -> int:
        return shard_of(person, len(self.events.shards))

    def _erased_or_merged_here(self) -> list[int]:
        return [one for one in self.events.people.erased_or_merged() if self._shard_of(one) == self.shard.number]

    def _add_day(self, connection: sa.Connection, row: Handover, target: int) -> None:
        own = connection.execute(sa.select(days).filter_by(person=target, day=row.day)).first()
        key, records = (target, row.day), [decode_day(row.record), decode_day(own.record) if own else DayRecord()]
        (merged,) = pack_days(key_frame([key]), Days.merge([unpack_readable({key: one})[0] for one in records]))
        Matches.merge([Matches.unpack(key_frame([key] * 2), records)]).store_in(key_frame([key]), [merged])
        merged.fingerprints = b"".join(record.fingerprints for record in records)
        stored_at = max(row.stored_at, own.stored_at if own else 0)
        self.shard.archive.store(connection, self.shard.number, {key: encode(merged)}, {key: stored_at})
        if row.person != target:
            self.events.move(connection, row.person, row.day, target)
