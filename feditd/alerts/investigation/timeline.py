"""A person's events over any dates: those that pass a filter, a page at a time, or with their bursts folded."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from feditd.alerts.investigation.bursts import FOLDED_FIELDS, LIKE, Burst, fold, to_fold
from feditd.alerts.investigation.unusual import MARKS, Unusual
from feditd.dates import DAY_S, to_day
from feditd.stream.archive.events import EventArchive
from feditd.stream.archive.search import scan
from feditd.stream.archive.touched import TOUCHING_FIELDS, Touched
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.evidence import dates_of, in_time_order
from feditd.stream.events import OUTCOME

_EVENTS_AT_ONCE = 20_000
_WHEN = (pl.col("day").cast(pl.Int64) * DAY_S + pl.col("second")).alias("when")


class Folded(NamedTuple):
    bursts: list[Burst]
    events: pl.DataFrame  # those in no burst, in time order, with their marks
    next_day: int | None  # where to go on, if later dates are left


@dataclass(frozen=True)
class Selection:
    """Some of a person's events. `tests` may use `FOLDED_FIELDS`."""

    archive: EventArchive
    person: int
    first: int
    last: int
    tests: Sequence[pl.Expr] = ()
    touching: Touched | None = None

    def page(self, limit: int, offset: int) -> tuple[pl.DataFrame, int]:
        """Return a page in time order, and how many events there are in all."""
        counts = [some.group_by(_WHEN).len() for some in self._read(self.first, self.last, FOLDED_FIELDS)]
        seconds = pl.concat([ARCHIVED.to_frame().group_by(_WHEN).len(), *counts]).group_by("when").sum().sort("when")
        seconds = seconds.with_columns(before=pl.col("len").cast(pl.Int64).cum_sum() - pl.col("len"))
        wanted = seconds.filter(pl.col("before") + pl.col("len") > offset, pl.col("before") < offset + limit)
        events = ARCHIVED.to_frame()
        if wanted.height:
            start, end, skipped = wanted["when"][0], wanted["when"][-1], offset - wanted["before"][0]
            for some in self._read(start // DAY_S, end // DAY_S, ARCHIVED.names()):
                events = in_time_order(events.vstack(some.filter(_WHEN.is_between(start, end)))).head(skipped + limit)
            events = events[skipped:]
        return events, int(seconds["len"].sum())

    def folded(self, limit: int, *, only_unusual: bool = False) -> Folded:
        """Return whole dates from the first on, until they have `limit` bursts and single events."""
        bursts, singles = list[Burst](), list[tuple[pl.DataFrame, Unusual]]()
        next_day: int | None = None
        with closing(self._whole_days()) as portions:
            for events, unusual in portions:
                room = limit - len(bursts) - sum(some.height for some, _ in singles)
                if room <= 0:
                    next_day = dates_of(events)[0]
                    break
                found, rest = fold(events)
                if only_unusual:
                    found, rest = [burst for burst in found if burst.unusual], rest.filter(pl.any_horizontal(*MARKS))
                dates = sorted([*rest["day"], *(to_day(burst.day) for burst in found)])
                next_day = next((day for day in dates[room:] if day > dates[room - 1]), None)
                end = next_day or self.last + 1
                bursts += [burst for burst in found if to_day(burst.day) < end]
                singles.append((rest.filter(pl.col("day") < end), unusual))
                if next_day:
                    break
        loaded = [self._load(keys, unusual, only_unusual=only_unusual) for keys, unusual in singles]
        return Folded(bursts, pl.concat([Unusual({}).mark(ARCHIVED.to_frame()), *loaded]), next_day)

    def _whole_days(self) -> Generator[tuple[pl.DataFrame, Unusual], None, None]:
        waiting: list[pl.DataFrame] = []
        unusual, known_through = Unusual({}), -1
        for events in self._read(self.first, self.last, FOLDED_FIELDS):
            first, last = dates_of(events)
            if waiting and dates_of(waiting[-1])[1] < first:
                yield pl.concat(waiting), unusual
                waiting = []
            if last > known_through:
                since = dates_of(waiting[0])[0] if waiting else first
                unusual, known_through = Unusual.read(self.archive.shards, self.person, since, last), last
            waiting.append(to_fold(unusual.mark(events)))
            if first < last:
                read = pl.concat(waiting)
                yield read.filter(pl.col("day") < last), unusual
                waiting = [read.filter(day=last)]
        if waiting:
            yield pl.concat(waiting), unusual

    def _load(self, keys: pl.DataFrame, unusual: Unusual, *, only_unusual: bool) -> pl.DataFrame:
        """Return in full the events that are rows of `to_fold`."""
        found, names = [ARCHIVED.to_frame()], [*LIKE, "second"]
        if keys.height:
            for events in self._read(*dates_of(keys), columns=ARCHIVED.names()):
                events = events.with_columns(outcome=OUTCOME.fill_null("success"))
                found.append(events.join(keys[names], on=names, how="semi").drop("outcome"))
        marked = unusual.mark(in_time_order(pl.concat(found)))
        return marked.filter(pl.any_horizontal(*MARKS)) if only_unusual else marked

    def _read(self, first: int, last: int, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        names = {*columns, *(TOUCHING_FIELDS if self.touching else ())}
        for events in scan(self.archive, self.person, first, last, names, _EVENTS_AT_ONCE):
            events = events.filter(True, *self.tests)
            events = self.archive.hasher.touching(events, self.touching) if self.touching else events
            if events.height:
                yield events
