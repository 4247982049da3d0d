"""Reading one shard: its hot state, with the archive behind it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from feditd.dates import day_at
from feditd.errors import UnavailableError
from feditd.narrowing import halves, narrow
from feditd.stream.baselines.baselines import LATE_DAYS, Baselines
from feditd.stream.baselines.peers import HORIZON_DAYS, Peers, SiteCounts, add_site_counts
from feditd.stream.days.days import Days
from feditd.stream.days.wrong_clocks import AHEAD_DAYS, latest_of
from feditd.stream.state.archive import Archive
from feditd.stream.state.base import PENDING, PENDING_URGENT, SITE_COUNTS, State
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import (
    DayKey,
    DayRecord,
    Pending,
    Progress,
    decode_day,
    decode_open,
    decode_progress,
    hot_key,
    key_frame,
    person_frame,
    unpack_site_counts,
)

PROGRESS = "progress"


@dataclass(frozen=True)
class Shard:
    number: int
    state: State
    archive: Archive

    def progress(self) -> Progress | None:
        """Return `None` if the hot state is lost and not yet restored."""
        (found,) = self.state.read(self.number, "progress", [PROGRESS])
        return decode_progress(found) if found else None

    def require_progress(self) -> Progress:
        if (progress := self.progress()) is None:
            raise UnavailableError(f"shard {self.number} is waiting for a sequencer to build its state")
        return progress

    def site_counts(self) -> dict[int, SiteCounts]:
        return unpack_site_counts(self.state.read_all(self.number, SITE_COUNTS).items())

    def last_heard(self, now: float) -> dict[str, int]:
        """Return each source's latest date that was plausible when it was counted."""
        known = self.require_progress().last_heard
        return Peers(self.site_counts()).last_heard(day_at(now) + AHEAD_DAYS) if known is None else known

    def people_pending(self) -> int:
        return self.state.count(self.number, PENDING_URGENT) + self.state.count(self.number, PENDING)

    def fetch(self, keys: Sequence[DayKey]) -> list[bytes | None]:
        """Return each day's record, whether the day is open or closed."""
        hot = self.state.read(self.number, "days", [hot_key(key) for key in keys])
        missing = [key for key, value in zip(keys, hot, strict=True) if value is None]
        archived = self.archive.fetch(missing) if missing else {}
        return [value or archived.get(key) for key, value in zip(keys, hot, strict=True)]

    def open_days(self, people: Collection[int]) -> list[DayKey]:
        """Return those of these people's days that are in hot state."""
        opened = zip(people, self.state.read(self.number, "open", list(map(str, people))), strict=True)
        return [(person, day) for person, days in opened if days for day in decode_open(days)]

    def affected(self, pending: Mapping[int, Pending]) -> tuple[Days, Baselines, dict[DayKey, str]]:
        """Return the days whose scores the changes in `pending` may alter, and baselines that reach back from them.

        Days that cannot be read are left out of both, and come third, each with its fault.
        Hot state is read before the archive. A day leaves the one only after it is in the other, so none is missed.
        """
        keys = self.open_days(pending)
        records = {key: decode_day(data) for key, data in zip(keys, self.fetch(keys), strict=True) if data}
        baselines, unread = self._baselines(list(pending))

        # Hot state is enough unless a closed day is among those to score. Only an old one needs its past read too.
        late = {
            person: (
                pending[person].first - (HORIZON_DAYS if age >= LATE_DAYS else 0),
                pending[person].last + HORIZON_DAYS,
            )
            for person, newest in baselines.newest().iter_rows()
            if (age := newest - pending[person].first) >= 0
        }
        late |= {
            person: (pending[person].first - HORIZON_DAYS, pending[person].last + HORIZON_DAYS) for person in unread
        }
        records = self._archived(late) | records
        days, damaged = unpack_readable(records)
        wanted = ((p, day) for p, day in records if pending[p].first <= day <= pending[p].last + HORIZON_DAYS)
        return days.only(key_frame(wanted)), baselines.updated(Baselines.of(days)), damaged

    def _baselines(self, people: list[int]) -> tuple[Baselines, list[int]]:
        """Return those that can be read, and the people whose past must come from the archive instead."""
        packed = dict(zip(people, self.state.read(self.number, "baselines", list(map(str, people))), strict=True))
        parts = [Baselines()]

        def unpack(some: Sequence[int]) -> None:
            parts.append(Baselines.unpack(person_frame(some), [packed[person] for person in some]))

        unread = [person for some, _ in narrow(people, unpack, halves) for person in some]
        return Baselines.concat(parts), unread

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
    """Add up the whole site. Raises `UnavailableError` if any shard's state is lost, or was restored meanwhile.

    Pass what `require_state` returned earlier as `since` to have that hold for all that was read since then.
    """
    tokens = since or require_state(shards)
    parts = [shard.site_counts() for shard in shards]
    if require_state(shards) != tokens:
        raise UnavailableError("a shard changed hands while it was being read")
    return Peers(add_site_counts(*parts))


def require_state(shards: Sequence[Shard]) -> list[int]:
    """Return the tokens of the shards' owners. Raises `UnavailableError` while any shard's state is lost."""
    return [shard.require_progress().revision >> 32 for shard in shards]


def last_heard(shards: Sequence[Shard], now: float) -> dict[str, int]:
    return latest_of(*(shard.last_heard(now) for shard in shards))


def latest_date(shards: Sequence[Shard], now: float) -> int:
    """The site's latest date with a plausible event, so that replayed history counts as recent too."""
    return max(last_heard(shards, now).values(), default=0)
