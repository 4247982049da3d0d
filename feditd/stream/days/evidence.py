"""Events as an analyst is shown them: their order, which are behind a finding's reasons, and their fields."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import polars as pl

from feditd.dates import to_date
from feditd.stream.days.classifier import ARCHIVED, LOGGED
from feditd.stream.events import OUTCOME
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

# The columns that are shown, in the order of an export. The account is never among them.
_FIRST = ("action", "size", "id", "host", "address", "target")
FIELDS = (*_FIRST, *(name for name in LOGGED if name not in (*_FIRST, "time", "zoned", "user")))
_SHOWN = tuple("outcome" if name == "failed" else name for name in FIELDS if name != "blocked")
KEYS = ("day", "time", "behaviours", *_SHOWN)
LEAD_UP_DAYS = 55  # the dates before a day that a reason about "the weeks before" refers to

# A day's events are sorted by second, action, size, the start of their text and a hash of the rest. These depend on the
# event alone, so the order is the same however events arrived or are stored. As integers they take little memory.
_TEXT = pl.concat_str(pl.col("id", "host", "address", "target").fill_null(""), pl.lit("\0" * 8), separator="\0")
_ORDER = {
    "when": pl.col("second") * 1024 + pl.col("action").to_physical().cast(pl.Int32),
    "size": pl.col("size").fill_null(-1),
    "text": _TEXT.cast(pl.Binary).bin.head(8).bin.reinterpret(dtype=pl.UInt64, endianness="big"),
    "hash": pl.struct("behaviours", *FIELDS[1:]).hash(),
}


class DayEvents:
    """A person's events on one date, read a part at a time, since a day may have millions."""

    def __init__(self, day: int, parts: Sequence[Callable[[], pl.DataFrame]] = (), count: int | None = None) -> None:
        """Each of `parts` returns some of the events, in any order. `count` is their number, if that is known."""
        self.day = day
        self._count = count
        self._parts = range(len(parts) or 1)
        self._read = lru_cache(1)(lambda part: parts[part]() if parts else ARCHIVED.to_frame())

    def __len__(self) -> int:
        return self.index.height if self._count is None else self._count

    @cached_property
    def index(self) -> pl.DataFrame:
        """A small row for each event, in time order, with its `behaviours`."""
        row = pl.int_range(pl.len(), dtype=pl.UInt32)
        parts = (
            self._read(at).select("behaviours", **_ORDER, row=row, part=pl.lit(at, pl.UInt32)) for at in self._parts
        )
        keys = pl.concat(parts, rechunk=False)
        # Polars' sort by several columns needs several times the memory.
        return keys.drop(*_ORDER)[np.lexsort([keys[name].to_numpy() for name in reversed(_ORDER)])]

    def load(self, chosen: pl.DataFrame) -> pl.DataFrame:
        """Return the events for some rows of `index`, in the order of those rows."""
        parts = chosen.with_row_index("place").group_by("part")
        found = [self._read(part)[rows["row"]].with_columns(rows["place"]) for (part,), rows in parts]
        return pl.concat(found).sort("place").drop("place") if found else ARCHIVED.to_frame()


def in_time_order(events: pl.DataFrame) -> pl.DataFrame:
    typed = events.cast({name: LOGGED[name] for name in FIELDS})  # a hash depends on the type, even of a null
    return typed.sort("day", *_ORDER.values())


def dates_of(rows: pl.DataFrame) -> tuple[int, int]:
    """Return the first and the last `day`."""
    first, last = rows.select(first=pl.min("day"), last=pl.max("day")).row(0)
    return first, last


def shows(behaviours: Iterable[str]) -> pl.Expr:
    """Whether an event shows any of `behaviours`. None shows a name from outside the vocabulary, such as a flow's."""
    numbers = (NUMBER[name] for name in behaviours if name in NUMBER)
    tests = (pl.col("behaviours").bin.contains(bytes([number])) for number in numbers)
    return pl.any_horizontal(pl.repeat(False, pl.len()), *tests)


def count_behaviours(groups: Iterable[tuple[bytes, int]]) -> dict[str, int]:
    """Each group is a value of `behaviours`, and how many events have it."""
    counts: dict[str, int] = {}
    for numbers, count in sorted(groups):
        for name in (BEHAVIOURS[number].name for number in numbers):
            counts[name] = counts.get(name, 0) + count
    return counts


def at_most(events: pl.DataFrame, limit: int, first: Collection[str] = ()) -> pl.DataFrame:
    """Keep up to `limit` events, in their order, preferring those that show any of `first`.

    The behaviours take turns, so that a million downloads do not displace one upload.
    """
    if events.height <= limit:
        return events
    turns = (
        pl.when(shows([name])).then(shows([name]).cum_sum() + (0 if name in first else events.height))
        for name in count_behaviours(events["behaviours"].value_counts().rows())
    )
    turn = pl.min_horizontal(pl.repeat(2 * events.height + 1, pl.len()), *turns)
    return events.filter(turn.rank("ordinal") <= limit)


def read_page(days: Iterable[DayEvents], limit: int, offset: int) -> tuple[pl.DataFrame, int | None]:
    """Return a page of events, and how many there are in all, unless later dates were left unread."""
    found, passed = [ARCHIVED.to_frame()], 0
    for day in days:
        if passed >= offset + limit:
            return pl.concat(found), None
        if passed + len(day) > offset:
            found.append(day.load(day.index[max(offset - passed, 0) : offset + limit - passed]))
        passed += len(day)
    return pl.concat(found), passed


def clock(second: int) -> str:
    return time.strftime("%H:%M:%S", time.gmtime(second))


def describe(events: pl.DataFrame) -> list[dict[str, Any]]:
    """Spell out events under `KEYS`, each without the fields that it lacks."""
    columns = events.with_columns(outcome=OUTCOME).select("day", "second", "behaviours", *_SHOWN)
    return [
        {
            "day": to_date(day).isoformat(),
            "time": clock(second),
            "behaviours": [BEHAVIOURS[number].name for number in shown],
        }
        | {name: value for name, value in zip(_SHOWN, fields, strict=True) if value}
        for day, second, shown, *fields in columns.iter_rows()
    ]
