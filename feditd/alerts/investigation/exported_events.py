"""The events that go into an incident's export."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from feditd.alerts.findings.findings import Finding
from feditd.alerts.investigation.totals import TOTALLED_FIELDS, Totals, add_up
from feditd.dates import to_day
from feditd.stream.archive.events import EventArchive
from feditd.stream.archive.search import scan
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.evidence import LEAD_UP_DAYS, DayEvents, at_most, shows
from feditd.stream.state.records import LAST_DAY

MAX_EXPORTED_EVENTS = 100_000

Span = tuple[int, int]  # the first and the last date


@dataclass(frozen=True)
class Scope:
    """Every event of the dates in `whole`, and those that show a behaviour of `named` on its dates."""

    whole: list[Span]
    named: dict[str, list[Span]]
    within: Span

    @staticmethod
    def of(findings: Sequence[Finding], dates: Span | None, all_since: int | None) -> "Scope":
        """A theft may go on through unflagged days, so a reason holds from the first flagged day to the last."""
        flagged, named = [to_day(finding.day) for finding in findings], defaultdict(list)
        for day, finding in zip(flagged, findings, strict=True):
            for reason in finding.reasons:
                named[reason.behaviour].append(
                    (min(*flagged, day if reason.count else day - LEAD_UP_DAYS), max(flagged))
                )
        whole = [(day, day) for day in flagged]
        whole += [] if all_since is None else [(all_since, LAST_DAY)]
        ends = [day for spans in (whole, *named.values()) for span in spans for day in span]
        return Scope([dates] if dates else whole, named, dates or (min(ends, default=0), max(ends, default=0)))

    def events(self, archive: EventArchive, person: int) -> tuple[pl.DataFrame, int]:
        """Return the events in time order, and how many were left out for lack of room.

        Those behind the reasons come first in line.
        """

        def candidates() -> Iterator[tuple[DayEvents, pl.DataFrame, list[str]]]:
            for one in archive.days_in_parts(person, *self.within):
                names = [name for name, spans in self.named.items() if _has(spans, one.day)]
                if (is_whole := _has(self.whole, one.day)) or names:
                    yield one, one.index.filter(shows(names) | is_whole), names

        behind, others = {}, {}
        for one, rows, names in candidates():
            behind[one.day] = rows.filter(shows(names)).height
            others[one.day] = rows.height - behind[one.day]
        first = _divide(MAX_EXPORTED_EVENTS, behind)
        then = _divide(MAX_EXPORTED_EVENTS - sum(first.values()), others)
        found, left_out = [ARCHIVED.to_frame()], 0
        for one, rows, names in candidates():
            found.append(one.load(at_most(rows, first.get(one.day, 0) + then.get(one.day, 0), names)))
            left_out += rows.height - found[-1].height
        return pl.concat(found), left_out

    def totals(self, archive: EventArchive, person: int) -> Totals:
        """Of all its events, however many."""
        tests = [pl.col("day").is_between(*span) for span in self.whole]
        tests += [
            shows([name]) & pl.col("day").is_between(*span) for name in self.named for span in {*self.named[name]}
        ]
        parts = scan(archive, person, *self.within, TOTALLED_FIELDS)
        return add_up(events.filter(pl.any_horizontal(False, *tests)) for events in parts)


def _has(spans: Sequence[Span], day: int) -> bool:
    return any(first <= day <= last for first, last in spans)


def _divide(room: int, needs: Mapping[int, int]) -> dict[int, int]:
    """Give each date an equal part of `room`, and what one does not need to the others."""
    given = {}
    for done, date in enumerate(sorted(needs, key=needs.__getitem__)):
        given[date] = min(needs[date], room // (len(needs) - done))
        room -= given[date]
    return given
