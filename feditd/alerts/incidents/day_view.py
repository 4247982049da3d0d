"""One day of a person set against their weeks before it, for an analyst to look at."""

import statistics
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl
from pydantic import BaseModel

from feditd.dates import to_date
from feditd.stream.days.evidence import LEAD_UP_DAYS
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import decode_day, hot_key
from feditd.stream.state.shard import Shard
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

DAYS_SHOWN = LEAD_UP_DAYS + 1


class Activity(BaseModel):
    behaviour: str
    words: str
    count: int
    by_hour: list[int]
    by_day: list[int]  # from `DayView.since` up to and including this day
    usual: float | None  # what its reason states; without one, the median of the earlier days that had any


class DayView(BaseModel):
    day: date
    since: date
    usual_hours: list[float]  # for each hour, the share of their earlier days that had any activity in it
    activities: list[Activity]


def view_day(shard: Shard, person: int, day: int, reasons: Sequence[Mapping[str, Any]] = ()) -> DayView:
    """Describe each behaviour that the day shows, and those of its finding's `reasons`."""
    named = {reason["behaviour"] for reason in reasons}
    stated = {reason["behaviour"]: reason["usual"] for reason in reasons if reason["count"]}
    span = range(day - DAYS_SHOWN + 1, day + 1)
    # Hot state first: a day leaves it only once it is in the archive.
    hot = zip(span, shard.state.read(shard.number, "days", [hot_key((person, on)) for on in span]), strict=True)
    records = {(person, on): decode_day(data) for on, data in hot if data}
    records = shard.archive.between([person], span[0], day) | records
    cells = unpack_readable(records)[0].cells

    by_day: dict[int, list[int]] = {}
    by_hour: dict[int, list[int]] = {}
    for behaviour, on, hour, count in cells.select("behaviour", "day", "hour", "count").iter_rows():
        by_day.setdefault(behaviour, [0] * DAYS_SHOWN)[on - span[0]] += count
        by_hour.setdefault(behaviour, [0] * 24)[hour] += count * (on == day)
    earlier = cells.filter(pl.col("day") < day)
    active = dict(earlier.group_by("hour").agg(pl.col("day").n_unique()).iter_rows())
    depth = max(earlier["day"].n_unique(), 1)
    return DayView(
        day=to_date(day),
        since=to_date(span[0]),
        usual_hours=[round(active.get(hour, 0) / depth, 2) for hour in range(24)],
        activities=[
            Activity(
                behaviour=BEHAVIOURS[number].name,
                words=BEHAVIOURS[number].words,
                count=counts[-1],
                by_hour=by_hour[number],
                by_day=counts,
                usual=stated.get(BEHAVIOURS[number].name, _median(counts[:-1])),
            )
            for number, counts in sorted(by_day.items())
            if counts[-1] or BEHAVIOURS[number].name in named
        ],
    )


def _median(counts: Sequence[int]) -> float | None:
    return statistics.median(filter(None, counts)) if any(counts) else None
