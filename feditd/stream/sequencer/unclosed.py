"""Days that cannot be archived or closed. They stay in hot state, and each checkpoint tries them again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import msgspec
import sqlalchemy as sa

from feditd.stream.identity.resolver import shard_of
from feditd.stream.sequencer.checkpoints import Draft
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import DayKey, decode_day, encode, hot_key
from feditd.stream.state.set_aside import days_set_aside, set_aside, set_days_aside
from feditd.stream.state.shard import Shard


@dataclass(frozen=True)
class Unclosed:
    shard: Shard
    shards: int
    clock: Callable[[], float]

    def keep(self, faults: Mapping[DayKey, str]) -> None:
        if faults:
            with self.shard.archive.database.write() as connection:
                set_days_aside(connection, "closing", faults, self.clock())

    def without_damaged(self, draft: Draft) -> Draft:
        """A damaged day must not replace its last good copy."""
        _, damaged = unpack_readable({key: decode_day(data) for key, data in draft.changed.items()})
        self.keep(damaged)
        return replace(draft, changed={key: stored for key, stored in draft.changed.items() if key not in damaged})

    def release(self, revision: int, write: Callable[[dict[str, bytes]], None]) -> None:
        """Mark those that can be read now as changed, since earlier checkpoints may have passed them over."""
        number, database = self.shard.number, self.shard.archive.database
        with database.read() as connection:
            keys = [key for key in days_set_aside(connection, "closing") if shard_of(key[0], self.shards) == number]
        stored = zip(keys, self.shard.state.read(number, "days", list(map(hot_key, keys))), strict=True)
        records = {key: decode_day(data) for key, data in stored if data}
        _, damaged = unpack_readable(records)
        if released := [key for key in keys if key not in damaged]:
            changed = (key for key in released if key in records)
            write({hot_key(key): encode(msgspec.structs.replace(records[key], revision=revision)) for key in changed})
            with database.write() as connection:
                for person, day in released:
                    connection.execute(sa.delete(set_aside).filter_by(stage="closing", person=person, day=day))
