"""Who belongs on the `leavers` watchlist.

Analysts see the day on which an entry appears or vanishes, and a leaving date would tell them who the pseudonym is.
So all who leave in one calendar quarter are listed for the same days.
"""

from datetime import date

from feditd.dates import DAY_S, day_at, to_date, to_day
from feditd.service.runtime import Runtime

_WATCHED_AFTER_LEAVING_DAYS = 30


def leavers(runtime: Runtime, now: float) -> dict[int, float]:
    """Return those whom the directory puts on the list now, each with the time at which their entry ends."""
    today, ends = day_at(now), dict[int, float]()
    for person in (runtime.identities.listed() or set()) - runtime.people.erased_or_merged().keys():
        if (entry := runtime.identities.entry(person, to_date(today))) and entry.leaves:
            first, last = _quarter(entry.leaves)
            if first - runtime.site.incidents.leaver_days <= today < last + _WATCHED_AFTER_LEAVING_DAYS:
                ends[person] = (last + _WATCHED_AFTER_LEAVING_DAYS) * DAY_S
    return ends


def _quarter(day: date) -> tuple[int, int]:
    """Return its first and last day."""
    month = day.month - (day.month - 1) % 3
    return to_day(date(day.year, month, 1)), to_day(date(day.year, month + 2, 31 if month in (1, 10) else 30))
