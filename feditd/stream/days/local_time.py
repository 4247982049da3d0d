"""What a person's wall clock showed at the time of an event."""

from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import polars as pl

from feditd.stream.columnar.distinct import distinct

_QUARTER_S = 900  # clocks change on a quarter of an hour


def local_times(events: pl.DataFrame, zones: pl.Series, site_zone: str) -> pl.Series:
    """Return seconds since 1970 on the clock of each event's zone, or of the only one in `zones`."""
    time, zoned = events["time"], events["zoned"]
    names, places = distinct(zones.head(1) if (zones == site_zone).all() else zones)
    if names == [site_zone] and (site_zone == "UTC" or not zoned.any()):
        return time
    zone = places.cast(pl.Int64)
    cases = (time // _QUARTER_S * len(names) + zone) * 2 + zoned.cast(pl.Int64)
    known = cases.unique()
    shifts = [
        _shift_s(case // 2 // len(names), "UTC" if case % 2 else site_zone, names[case // 2 % len(names)])
        for case in known.to_list()
    ]
    return time + cases.replace_strict(known, pl.Series(shifts, dtype=pl.Int64))


@lru_cache(maxsize=1 << 16)
def _shift_s(quarter: int, logged_in: str, zone: str) -> int:
    """An hour that a clock change repeats or skips is read by the offset before the change."""
    if logged_in == zone:
        return 0
    logged = datetime.fromtimestamp(quarter * _QUARTER_S, UTC)
    local = logged.replace(tzinfo=ZoneInfo(logged_in)).astimezone(ZoneInfo(zone))
    return int((local.replace(tzinfo=UTC) - logged).total_seconds())
