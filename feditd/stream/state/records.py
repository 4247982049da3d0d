"""Days and a shard's bookkeeping as bytes: the same in hot state and in the archive."""

import itertools
import math
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import polars as pl

from feditd.errors import InputError
from feditd.stream.baselines.peers import SiteCounts
from feditd.stream.columnar.grouping import Runs, find
from feditd.stream.columnar.packing import pack, unpack
from feditd.stream.days.days import CELL, HASHED_VALUE, KEY, OBJECT, Days
from feditd.stream.days.wrong_clocks import WrongClock
from feditd.stream.rules.matches import is_whole
from feditd.stream.vocabulary import upgrades
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, VOCABULARY_VERSION

FORMAT_VERSION = 2  # of everything here; each shard's progress carries it

DayKey = tuple[int, int]  # person and day
LAST_DAY = 1 << 20  # later than any event

encode = msgspec.msgpack.encode


class DayRecord(msgspec.Struct, array_like=True, gc=False):
    cells: bytes = b""
    short_values: bytes = b""  # only release 0.1.0 wrote these
    fingerprints: bytes = b""  # of its latest events, oldest first
    revision: int = 0  # the shard's, when the day last changed
    hashed_values: bytes = b""
    vocabulary: int = 1  # the oldest that counted any of its events
    objects: bytes = b""
    matches: bytes = b""  # this and the next are for rules on single events
    field_values: bytes = b""


class UnreadableRecord(DayRecord):
    """Stands for bytes that are no record. It always counts as changed, so that each checkpoint notices it."""

    revision: int = 1 << 63


class DamagedDayError(ValueError):
    """A stored day holds what no version of it could."""


class Progress(msgspec.Struct, frozen=True):
    revision: int = 0  # rises with every commit
    offset: int = -1  # of the last frame counted
    topic: str = ""  # the id of the topic that `offset` is in
    checkpoint: int = 0  # the number of the checkpoint that this state continues from
    checkpoint_revision: int = 0
    watermark: int = 0  # event time, as wall-clock seconds since 1970
    closed_through: int = -1  # days up to this one are in the archive, unless a late event has reopened them
    last_batch: int = 0  # how many events the commit of this revision counted
    last_heard: dict[str, int] | None = None  # each source's latest plausible date; none until read from site counts
    wrong_clocks: tuple[WrongClock, ...] = ()
    format_version: int = FORMAT_VERSION
    vocabulary: int = VOCABULARY_VERSION

    def __post_init__(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise InputError(f"stored state has format {self.format_version}; upgrade this feditd")
        upgrades.refuse_newer(self.vocabulary, "stored state")
        # Whatever is committed with this progress is today's, so that an older release refuses the shard from then on.
        msgspec.structs.force_setattr(self, "format_version", FORMAT_VERSION)
        msgspec.structs.force_setattr(self, "vocabulary", VOCABULARY_VERSION)

    def past(self, archived: "Progress") -> "Progress":
        """Return this, continuing from a checkpoint that has been taken of it meanwhile."""
        names = ("checkpoint", "checkpoint_revision", "closed_through")
        return msgspec.structs.replace(self, **{name: getattr(archived, name) for name in names})


class Pending(msgspec.Struct, array_like=True, gc=False):
    """A person's days from `first` to `last` have changed, so those and the later ones in reach need scoring."""

    first: int
    last: int
    revision: int = 0
    since: float = math.inf  # when intake took the oldest event of these changes
    urgency: int = 0  # how many of the changes are urgent
    rebuilt: bool = False  # so some of those days may no longer exist, and only new events may notify
    new_events: tuple[int, int] | None = (
        None  # the first and last date that got any, if those are not `first` and `last`
    )
    relabelled: bool = False  # a label changed their baseline, which is no news to the analyst

    def __or__(self, other: "Pending") -> "Pending":
        days = min(self.first, other.first), max(self.last, other.last)
        revision, since = max(self.revision, other.revision), min(self.since, other.since)
        dates = *self._new_events(), *other._new_events()
        new_events = (min(dates), max(dates)) if dates else None
        rebuilt, relabelled = self.rebuilt or other.rebuilt, self.relabelled or other.relabelled
        return Pending(*days, revision, since, self.urgency + other.urgency, rebuilt, new_events, relabelled)

    def has_new_events(self, day: int) -> bool:
        return bool(dates := self._new_events()) and dates[0] <= day <= dates[1]

    def _new_events(self) -> tuple[int, ...]:
        return self.new_events or ((self.first, self.last) if self.since < math.inf else ())


class Position(msgspec.Struct, array_like=True):
    highest: int
    expires: float | None  # for an origin that is never used again, such as a request


_decode_day = msgspec.msgpack.Decoder(DayRecord).decode
decode_progress = msgspec.msgpack.Decoder(Progress).decode
_decode_owed = msgspec.msgpack.Decoder(Pending).decode
decode_position = msgspec.msgpack.Decoder(Position).decode
decode_open = msgspec.msgpack.Decoder(list[int]).decode


def decode_day(data: bytes) -> DayRecord:
    """Never raises, so that one day cannot keep its neighbours from being read. `unpack_days` does."""
    try:
        return _decode_day(data)
    except msgspec.DecodeError:
        return UnreadableRecord()


def decode_pending(data: bytes) -> Pending:
    """If it cannot be read, all the person's days are pending."""
    try:
        return _decode_owed(data)
    except msgspec.DecodeError:
        return Pending(0, LAST_DAY)


def hot_key(key: DayKey) -> str:
    return f"{key[0]}:{key[1]}"


def parse_hot_key(text: str) -> DayKey:
    person, _, day = text.partition(":")
    return int(person), int(day)


def key_frame(keys: Iterable[DayKey]) -> pl.DataFrame:
    pairs = np.fromiter(itertools.chain.from_iterable(keys), np.int64).reshape(-1, 2)
    return pl.DataFrame({"person": pairs[:, 0], "day": pairs[:, 1]}, KEY)


def person_frame(people: Iterable[int]) -> pl.DataFrame:
    return pl.DataFrame({"person": list(people)}, {"person": pl.Int64})


def unpack_days(keys: pl.DataFrame, records: Sequence[DayRecord]) -> Days:
    """Raises `DamagedDayError`, or `InputError` for a newer vocabulary."""
    for one in records:
        partial_rows = (
            len(one.cells) % CELL.itemsize
            or len(one.hashed_values) % HASHED_VALUE.itemsize
            or len(one.objects) % OBJECT.itemsize
            or len(one.short_values) % upgrades.SHORT_DAY_VALUE.itemsize
        )
        if type(one) is UnreadableRecord or partial_rows or not is_whole(one) or one.vocabulary < 1:
            raise DamagedDayError("a stored day cannot be read")
    vocabularies = [one.vocabulary for one in records]
    upgrades.refuse_newer(max(vocabularies, default=1), "a stored day")
    cells = unpack(keys.hstack([pl.Series("vocabulary", vocabularies, pl.UInt8)]), [r.cells for r in records], CELL)
    values = unpack(keys, [one.hashed_values for one in records], HASHED_VALUE)
    if any(short := [one.short_values for one in records]):
        values = pl.concat([values, upgrades.upgrade_hashed_values(unpack(keys, short, upgrades.SHORT_DAY_VALUE))])
    days = Days(cells, values, unpack(keys, [one.objects for one in records], OBJECT))
    if (cells["hour"] >= 24).any() or any((rows["behaviour"] >= len(BEHAVIOURS)).any() for rows in days.frames):
        raise DamagedDayError("a stored day has an unknown hour or behaviour")
    return days


def pack_days(keys: pl.DataFrame, days: Days) -> list[DayRecord]:
    counted = Runs(days.cells, KEY).table(vocabulary=np.minimum)
    vocabularies = np.append(counted["vocabulary"], VOCABULARY_VERSION)[find(keys, counted, KEY)].tolist()
    parts = (pack(keys, rows, layout) for rows, layout in zip(days.frames, (CELL, HASHED_VALUE, OBJECT), strict=True))
    packed = zip(*parts, vocabularies, strict=True)
    return [DayRecord(cells, b"", b"", 0, values, vocabulary, objects) for cells, values, objects, vocabulary in packed]


def pack_site_counts(site_counts: dict[int, SiteCounts]) -> dict[str, bytes]:
    return {str(day): row.astype("<i8").tobytes() for day, row in site_counts.items()}


def unpack_site_counts(packed: Iterable[tuple[str, bytes | None]]) -> dict[int, SiteCounts]:
    return {int(day): upgrades.upgrade_site_counts(np.frombuffer(row, "<i8")) for day, row in packed if row}
