"""The events that go into an incident's export."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from feditd.alerts.findings.findings import Finding
from feditd.dates import to_day
from feditd.stream.archive.events import EventArchive
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.evidence import LEAD_UP_DAYS, DayEvents, at_most, shows

MAX_EXPORTED_EVENTS = 100_000


def exported_events(archive: EventArchive, person: int, findings: Sequence[Finding]) -> tuple[pl.DataFrame, int]:
    """Return the events in time order, and how many were left out for lack of room.

    Those behind the reasons come first in line, then the other events of the flagged days.
    """
    flagged, behaviours = {to_day(finding.day) for finding in findings}, defaultdict[int, set[str]](set)
    for finding in findings:
        day = to_day(finding.day)
        for reason in finding.reasons:
            for date in range(day if reason.count else day - LEAD_UP_DAYS, day + 1):
                behaviours[date].add(reason.behaviour)

    def candidates() -> Iterator[tuple[DayEvents, pl.DataFrame]]:
        dates = flagged | behaviours.keys()
        for one in archive.days_in_parts(person, min(dates, default=0), max(dates, default=0)):
            if one.day in dates:
                yield one, one.index.filter(shows(behaviours[one.day]) | (one.day in flagged))

    behind, others = {}, {}
    for one, rows in candidates():
        behind[one.day] = rows.filter(shows(behaviours[one.day])).height
        others[one.day] = rows.height - behind[one.day]
    first = _divide(MAX_EXPORTED_EVENTS, behind)
    then = _divide(MAX_EXPORTED_EVENTS - sum(first.values()), others)
    found, left_out = [ARCHIVED.to_frame()], 0
    for one, rows in candidates():
        found.append(one.load(at_most(rows, first.get(one.day, 0) + then.get(one.day, 0), behaviours[one.day])))
        left_out += rows.height - found[-1].height
    return pl.concat(found), left_out


def _divide(room: int, needs: Mapping[int, int]) -> dict[int, int]:
    """Give each date an equal part of `room`, and what one does not need to the others."""
    given = {}
    for done, date in enumerate(sorted(needs, key=needs.__getitem__)):
        given[date] = min(needs[date], room // (len(needs) - done))
        room -= given[date]
    return given
