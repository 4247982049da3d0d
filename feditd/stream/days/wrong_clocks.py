"""Events whose date cannot be true. They are counted on that date, but do not advance the site's event time."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
import polars as pl

from feditd.dates import DAY_S
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

Direction = Literal["ahead", "behind"]

AHEAD_DAYS = 1  # of the time of counting; no time zone is that far ahead
BEHIND_DAYS = 30  # of the site's event time, for an event that is not backfilled
_BEHIND_ITS_BATCH_DAYS = 366  # one batch may hold months of history
CORRECTED_AFTER_S = DAY_S  # without a wrong date; right ones prove nothing, since they may come from other machines

_TIME = pl.col("day").cast(pl.Int64) * DAY_S + pl.col("second")


class WrongClock(msgspec.Struct, frozen=True):
    source: str
    direction: Direction
    events: int
    day: int  # that the last of them stated
    seen_at: float


class Dated:
    """Classified events, divided by whether their dates are plausible. `watermark` is the event time before it."""

    def __init__(self, classified: pl.DataFrame, watermark: int, now: float) -> None:
        classified = classified.select("day", "behaviours", "live", time=_TIME)
        time, live = pl.col("time"), pl.col("live")
        ahead, behind = time > now + AHEAD_DAYS * DAY_S, live & (time < watermark - BEHIND_DAYS * DAY_S)
        middle = int(classified.select(time.filter(~ahead & ~behind).median()).item() or 0)
        behind |= live & (time < middle - _BEHIND_ITS_BATCH_DAYS * DAY_S)
        self.watermark = max(watermark, middle)
        self.plausible = classified.filter(~ahead & ~behind)
        self._wrong: dict[Direction, pl.DataFrame] = {
            "ahead": classified.filter(ahead),
            "behind": classified.filter(behind),
        }
        self._now = now

    def last_heard(self) -> dict[str, int]:
        """Return each source's latest plausible date."""
        latest = self.plausible.group_by("behaviours").agg(pl.max("day"))
        return latest_of(*(dict.fromkeys(_sources(shown), day) for shown, day in latest.iter_rows()))

    def wrong_clocks(self) -> Iterator[WrongClock]:
        for direction, classified in self._wrong.items():
            shown = classified["behaviours"].unique().to_list()
            for source in sorted({source for one in shown for source in _sources(one)}):
                days = classified.filter(pl.col("behaviours").is_in([one for one in shown if source in _sources(one)]))[
                    "day"
                ]
                yield WrongClock(source, direction, len(days), days[-1], self._now)


def _sources(behaviours: bytes) -> set[str]:
    return {BEHAVIOURS[number].source for number in behaviours}


def latest_of(*heard: dict[str, int]) -> dict[str, int]:
    return dict(sorted(pair for part in heard for pair in part.items()))


def still_wrong(clocks: Iterable[WrongClock], now: float) -> tuple[WrongClock, ...]:
    """Add up the clocks that were wrong lately, to one for each source and direction."""
    total: dict[tuple[str, Direction], WrongClock] = {}
    for clock in sorted(clocks, key=lambda clock: clock.seen_at):
        if now - clock.seen_at < CORRECTED_AFTER_S:
            earlier = total.get(key := (clock.source, clock.direction))
            total[key] = msgspec.structs.replace(clock, events=clock.events + (earlier.events if earlier else 0))
    return tuple(total[key] for key in sorted(total))
