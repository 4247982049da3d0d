"""The days of people who were erased, or merged into someone else. Both are rare, and done in the archive."""

from dataclasses import dataclass

import msgspec
import sqlalchemy as sa

from feditd.stream.archive import Checkpoint, days, handovers
from feditd.stream.damage import unpack_readable
from feditd.stream.days import Days
from feditd.stream.evidence import merge_evidence
from feditd.stream.identity import shard_of
from feditd.stream.people import People
from feditd.stream.records import (
    DayRecord,
    Owed,
    decode_day,
    decode_owed,
    encode,
    key_frame,
    open_evidence,
    pack_days,
    seal_evidence,
)
from feditd.stream.shard import Shard


@dataclass(frozen=True)
class Departures:
    shard: Shard
    shards: int
    people: People

    def waiting(self) -> bool:
        """Whether the shard still holds someone who has gone, or has days to take in."""
        number, state = self.shard.number, self.shard.state
        names = [str(person) for person in self._departed_here()]
        if any(state.read(number, "open", names)) or any(state.read(number, "baselines", names)):
            return True
        with self.shard.archive.database.read() as connection:
            return connection.scalar(sa.select(handovers.c.id).filter_by(shard=number).limit(1)) is not None

    def settle(self, token: int, checkpoint: Checkpoint) -> Checkpoint:
        """Apply them to an archive that is up to date, in one transaction. Hot state must be rebuilt afterwards."""
        number, archive, departed = self.shard.number, self.shard.archive, self.people.departed()
        here = self._departed_here()
        owed = {name: data for name, data in checkpoint.owed.items() if int(name) not in departed}
        with archive.database.write() as connection:
            for person in here:
                if (heir := departed.get(person)) is not None:
                    columns = [c for c in days.c if c.name in handovers.c and c.name != "shard"]
                    theirs = sa.select(*columns, sa.literal(shard_of(heir, self.shards))).filter_by(person=person)
                    connection.execute(sa.insert(handovers).from_select([*(c.name for c in columns), "shard"], theirs))
                connection.execute(sa.delete(days).filter_by(person=person))
            for row in connection.execute(sa.delete(handovers).filter_by(shard=number).returning(handovers)).all():
                heir = departed.get(row.person, row.person)  # who may have been separated again since
                if heir is not None and shard_of(heir, self.shards) != number:  # merged once more since
                    connection.execute(sa.insert(handovers), {**row._mapping, "shard": shard_of(heir, self.shards)})
                elif heir is not None:
                    self._absorb(connection, row, heir)
                    span = Owed(row.day, row.day, checkpoint.progress.revision)
                    owed[str(heir)] = encode(span | decode_owed(owed.get(str(heir), encode(span))))
            progress = msgspec.structs.replace(checkpoint.progress, checkpoint=checkpoint.progress.checkpoint + 1)
            checkpoint = Checkpoint(progress, checkpoint.positions, owed)
            archive.mark(connection, number, token, checkpoint)
        return checkpoint

    def _departed_here(self) -> list[int]:
        return [person for person in self.people.departed() if shard_of(person, self.shards) == self.shard.number]

    def _absorb(self, connection: sa.Connection, row: sa.Row[tuple[object, ...]], heir: int) -> None:
        own = connection.execute(sa.select(days).filter_by(person=heir, day=row.day)).first()
        records = [decode_day(row.record), decode_day(own.record) if own else DayRecord()]
        key = key_frame([(heir, row.day)])
        (merged,) = pack_days(key, Days.merge([unpack_readable({(heir, row.day): record})[0] for record in records]))
        merged.fingerprints = b"".join(record.fingerprints for record in records)
        seals = self.people.seals([row.person, heir])
        parts = (
            open_evidence(seals[row.person], row.evidence),
            open_evidence(seals[heir], own.evidence if own else None),
        )
        evidence = seal_evidence(seals[heir], merge_evidence(*parts))
        self.shard.archive.store(connection, self.shard.number, {(heir, row.day): (encode(merged), evidence)})
