"""Reading one shard: its hot state, with the archive behind it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from feditd.errors import UnavailableError
from feditd.stream.archive import Archive
from feditd.stream.baselines import LATE_DAYS, Baselines
from feditd.stream.days import Days
from feditd.stream.peers import HORIZON_DAYS, Peers, add_tallies
from feditd.stream.records import (
    DayKey,
    DayRecord,
    Owed,
    Progress,
    decode_day,
    decode_open,
    decode_progress,
    hot_key,
    key_frame,
    person_frame,
    unpack_days,
    unpack_tallies,
)
from feditd.stream.state import State

PROGRESS = "progress"


@dataclass(frozen=True)
class Shard:
    number: int
    state: State
    archive: Archive

    def progress(self) -> Progress | None:
        """Return `None` if the hot state is lost and not yet rebuilt."""
        (found,) = self.state.read(self.number, "progress", [PROGRESS])
        return decode_progress(found) if found else None

    def people_owed(self) -> int:
        return self.state.count(self.number, "owed_soon") + self.state.count(self.number, "owed")

    def fetch(self, table: Literal["days", "evidence"], keys: Sequence[DayKey]) -> list[bytes | None]:
        """Return each day's record or sealed evidence, whether the day is open or closed."""
        hot = self.state.read(self.number, table, [hot_key(key) for key in keys])
        missing = [key for key, value in zip(keys, hot, strict=True) if value is None]
        archived = self.archive.fetch(missing, "record" if table == "days" else "evidence") if missing else {}
        return [value or archived.get(key) for key, value in zip(keys, hot, strict=True)]

    def open_days(self, people: Collection[int]) -> list[DayKey]:
        """Return those of these people's days that are in hot state."""
        opened = zip(people, self.state.read(self.number, "open", list(map(str, people))), strict=True)
        return [(person, day) for person, days in opened if days for day in decode_open(days)]

    def affected(self, owed: Mapping[int, Owed]) -> tuple[Days, Baselines]:
        """Return the days whose scores the changes in `owed` may alter, and baselines that reach back from them.

        Hot state is read before the archive. A day leaves the one only after it is in the other, so none is missed.
        """
        names, keys = list(map(str, owed)), self.open_days(owed)
        records = {key: decode_day(data) for key, data in zip(keys, self.fetch("days", keys), strict=True) if data}
        baselines = Baselines.unpack(person_frame(owed), self.state.read(self.number, "baselines", names))

        # Hot state is enough unless a closed day is among those to score. Only an old one needs its past read too.
        late = {
            person: (owed[person].first - (HORIZON_DAYS if age >= LATE_DAYS else 0), owed[person].last + HORIZON_DAYS)
            for person, newest in baselines.newest().iter_rows()
            if (age := newest - owed[person].first) >= 0
        }
        records = self._archived(late) | records
        days = unpack_days(key_frame(records), list(records.values()))
        wanted = ((p, day) for p, day in records if owed[p].first <= day <= owed[p].last + HORIZON_DAYS)
        return days.only(key_frame(wanted)), baselines.updated(Baselines.of(days))

    def _archived(self, spans: Mapping[int, tuple[int, int]]) -> dict[DayKey, DayRecord]:
        """Return each person's days from their first date on, up to their last at least. Like spans share a query."""
        groups: dict[tuple[int, int], list[int]] = {}
        for person, (first, last) in spans.items():
            groups.setdefault((first, last // 32 * 32 + 31), []).append(person)
        found: dict[DayKey, DayRecord] = {}
        for (first, last), people in groups.items():
            found |= self.archive.between(people, first, last)
        return found


def read_peers(shards: Sequence[Shard], since: list[int] | None = None) -> Peers:
    """Add up the whole site. Raises `UnavailableError` if any shard's state is lost, or was rebuilt meanwhile.

    Pass what `require_state` returned earlier as `since` to have that hold for all that was read since then.
    """
    tokens = since or require_state(shards)
    parts = [unpack_tallies(shard.state.read_all(shard.number, "tallies").items()) for shard in shards]
    if require_state(shards) != tokens:
        raise UnavailableError("a shard changed hands while it was being read")
    return Peers(add_tallies(*parts))


def require_state(shards: Sequence[Shard]) -> list[int]:
    """Return the tokens of the shards' owners. Raises `UnavailableError` while any shard's state is lost."""
    tokens = []
    for shard in shards:
        if (progress := shard.progress()) is None:
            raise UnavailableError(f"shard {shard.number} is waiting for a sequencer to build its state")
        tokens.append(progress.revision >> 32)
    return tokens
