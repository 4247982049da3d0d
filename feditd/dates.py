"""Dates as whole days since 1970, which is how they are stored."""

from datetime import date, timedelta

DAY_S = 86_400
_EPOCH = date(1970, 1, 1)


def to_date(day: int) -> date:
    return _EPOCH + timedelta(day)


def to_day(when: date) -> int:
    return (when - _EPOCH).days


def day_at(now: float) -> int:
    """Return the day, in UTC, that a Unix time falls on."""
    return int(now // DAY_S)
