"""The days of people who were erased, or merged into someone else. Both are rare, and done in the archive."""

from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from feditd.stream.days.days import Days
from feditd.stream.days.evidence import merge_evidence
from feditd.stream.identity.people import People
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.archive import Checkpoint, days, handovers
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import (
    DayRecord,
    Pending,
    decode_day,
    decode_pending,
    encode,
    key_frame,
    open_evidence,
    pack_days,
    seal_evidence,
)
from feditd.stream.state.shard import Shard


@dataclass(frozen=True)
class ErasuresAndMerges:
    shard: Shard
    shards: int
    people: People

    def waiting(self) -> bool:
        """Whether the shard still holds someone who has gone, or has days to take in."""
        number, state = self.shard.number, self.shard.state
        names = [str(person) for person in self._erased_or_merged_here()]
        if any(state.read(number, "open", names)) or any(state.read(number, "baselines", names)):
            return True
        with self.shard.archive.database.read() as connection:
            return connection.scalar(sa.select(handovers.c.id).filter_by(shard=number).limit(1)) is not None

    def apply(self, token: int, checkpoint: Checkpoint) -> Checkpoint:
        """Apply them to an archive that is up to date, in one transaction. Hot state must be rebuilt afterwards."""
        number, archive, erased_or_merged = self.shard.number, self.shard.archive, self.people.erased_or_merged()
        here = self._erased_or_merged_here()
        pending = {name: data for name, data in checkpoint.pending.items() if int(name) not in erased_or_merged}
        with archive.database.write() as connection:
            for person in here:
                if (merge_target := erased_or_merged.get(person)) is not None:
                    columns = [c for c in days.c if c.name in handovers.c and c.name != "shard"]
                    theirs = sa.select(*columns, sa.literal(shard_of(merge_target, self.shards))).filter_by(
                        person=person
                    )
                    connection.execute(sa.insert(handovers).from_select([*(c.name for c in columns), "shard"], theirs))
                connection.execute(sa.delete(days).filter_by(person=person))
            for row in connection.execute(sa.delete(handovers).filter_by(shard=number).returning(handovers)).all():
                merge_target = erased_or_merged.get(row.person, row.person)  # who may have been separated again since
                if merge_target is not None and shard_of(merge_target, self.shards) != number:  # merged once more since
                    connection.execute(
                        sa.insert(handovers), {**row._mapping, "shard": shard_of(merge_target, self.shards)}
                    )
                elif merge_target is not None:
                    self._absorb(connection, row, merge_target)
                    span = Pending(row.day, row.day, checkpoint.progress.revision)
                    pending[str(merge_target)] = encode(
                        span | decode_pending(pending.get(str(merge_target), encode(span)))
                    )
            progress = msgspec.structs.replace(checkpoint.progress, checkpoint=checkpoint.progress.checkpoint + 1)
            checkpoint = Checkpoint(progress, checkpoint.positions, pending)
            archive.mark(connection, number, token, checkpoint)
        return checkpoint

    def _erased_or_merged_here(self) -> list[int]:
        return [
            person for person in self.people.erased_or_merged() if shard_of(person, self.shards) == self.shard.number
        ]

    def _absorb(self, connection: sa.Connection, row: sa.Row[tuple[object, ...]], merge_target: int) -> None:
        own = connection.execute(sa.select(days).filter_by(person=merge_target, day=row.day)).first()
        records = [decode_day(row.record), decode_day(own.record) if own else DayRecord()]
        key = key_frame([(merge_target, row.day)])
        (merged,) = pack_days(
            key, Days.merge([unpack_readable({(merge_target, row.day): record})[0] for record in records])
        )
        merged.fingerprints = b"".join(record.fingerprints for record in records)
        seals = self.people.seals([row.person, merge_target])
        parts = (
            open_evidence(seals[row.person], row.evidence),
            open_evidence(seals[merge_target], own.evidence if own else None),
        )
        evidence = seal_evidence(seals[merge_target], merge_evidence(*parts))
        self.shard.archive.store(connection, self.shard.number, {(merge_target, row.day): (encode(merged), evidence)})
