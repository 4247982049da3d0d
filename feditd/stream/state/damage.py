"""Stored days that cannot be read. They stay where they are, and the others are read without them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from feditd.narrowing import halves, narrow
from feditd.stream.days.days import Days
from feditd.stream.state.archive import Archive
from feditd.stream.state.records import DayKey, DayRecord, key_frame, unpack_days


def unpack_readable(records: Mapping[DayKey, DayRecord]) -> tuple[Days, dict[DayKey, str]]:
    """Return the days that can be read, and the fault of each other one."""
    parts: list[Days] = []

    def unpack(keys: Sequence[DayKey]) -> None:
        parts.append(unpack_days(key_frame(keys), [records[key] for key in keys]))

    damaged = {keys[0]: fault for keys, fault in narrow(list(records), unpack, halves, lambda: unpack([]))}
    return Days.concat(parts), damaged


@dataclass(frozen=True)
class ReadableArchive(Archive):
    """For restoring hot state after a first attempt has failed: it leaves out damaged days, and notes them."""

    damaged: dict[DayKey, str] = field(default_factory=dict)

    def lately(self, people: Sequence[int], through: int, dates: int) -> dict[DayKey, DayRecord]:
        records = super().lately(people, through, dates)
        self.damaged.update(unpack_readable(records)[1])
        return {key: record for key, record in records.items() if key not in self.damaged}
