"""What some logs hold, for `feditd check`."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import polars as pl

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.wrong_clocks import AHEAD_DAYS
from feditd.stream.events import WITH_DOMAIN, Batch
from feditd.stream.identity.pseudonyms import is_service
from feditd.stream.parsing.files import Logs
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SOURCES

_REASONS_KEPT = 200
_ACCOUNTS_LISTED = 50


@dataclass
class _Source:
    actions: Counter[str] = field(default_factory=Counter)
    accounts: set[str] = field(default_factory=set)
    ignored: Counter[str] = field(default_factory=Counter)
    future: int = 0


class Summary:
    """Counts batches as logs are read, and then reports what the logs held."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._sources: dict[str, _Source] = defaultdict(_Source)
        self._on_wall_clock = False
        self.products: set[str] = set()
        self.fields: set[str] = set()  # those that any event has

    def watch(self, format: str, batch: Batch) -> None:
        source = self._sources[format]
        source.actions.update(dict(batch.events["action"].value_counts().iter_rows()))
        source.accounts.update(batch.events.select(WITH_DOMAIN.unique()).to_series())
        source.future += int((batch.events["time"] > time.time() + AHEAD_DAYS * DAY_S).sum())
        for reason, count in batch.ignored["reason"].value_counts(sort=True).iter_rows():
            has_room = reason in source.ignored or len(source.ignored) < _REASONS_KEPT
            source.ignored[reason if has_room else "other"] += count
        self.products.update(batch.events["product"].drop_nulls().unique())
        self.fields.update(column.name for column in batch.events if column.null_count() < len(column))
        self._on_wall_clock |= not batch.events["zoned"].all()

    def report(self, corpus: Corpus, logs: Logs) -> dict[str, Any]:
        """`events` leaves out duplicates. `first` and `last` are on the wall clock of the person concerned."""
        midnight = pl.col("day").cast(pl.Int64) * DAY_S
        seconds: list[int] = []
        shown: set[int] = set()
        for share in corpus:
            cells = share.days.cells
            seconds += cells.select((midnight + pl.col("first")).min(), last=(midnight + pl.col("last")).max()).row(0)
            shown.update(cells["behaviour"].unique())
        times = [datetime(1970, 1, 1) + timedelta(seconds=second) for second in seconds if second is not None]
        collected = {BEHAVIOURS[number].source for number in shown}
        unseen = [behaviour for number, behaviour in enumerate(BEHAVIOURS) if number not in shown]
        listed = corpus.identities.listed()
        people = {person: name for person, name in corpus.accounts.items() if not is_service(person)}
        unmatched = sorted(name for person, name in people.items() if person not in (listed or ()))
        return {
            "events": corpus.actions.total(),
            "ignored": sum(report.ignored for report in logs.reports),
            "duplicates": corpus.duplicates,
            "rejected": sum(report.rejected for report in logs.reports),
            "users": len(people),
            "services": len(corpus.accounts) - len(people),
            "first": min(times).isoformat() if times else None,
            "last": max(times).isoformat() if times else None,
            "actions": _by_count(corpus.actions),
            "sources": {
                name: {
                    "events": source.actions.total(),
                    "users": len(people.keys() & map(corpus.identities.person, source.accounts)),
                    "actions": _by_count(source.actions),
                    "ignored": _by_count(source.ignored),
                    "future": source.future,
                }
                for name, source in sorted(self._sources.items())
            },
            "unmatched": None
            if listed is None
            else {"count": len(unmatched), "accounts": unmatched[:_ACCOUNTS_LISTED]},
            "cannot_show": {
                source: [behaviour.name for behaviour in unseen if behaviour.source == source]
                for source in SOURCES
                if source not in collected
            },
            "not_seen": [behaviour.name for behaviour in unseen if behaviour.source in collected],
            "advice": self._advice(collected, times),
            "files": [
                {
                    "path": str(report.path),
                    "formats": sorted(report.formats),
                    "events": report.events,
                    "ignored": report.ignored,
                    "rejected": report.rejected,
                    "rejections": list(report.rejections.values()),
                    "skipped": report.skipped,
                }
                for report in logs.reports
            ],
        }

    def _advice(self, collected: set[str], times: list[datetime]) -> list[str]:
        site = self._site
        cases = {
            "Set timezone: days and working hours are now worked out in UTC.": "timezone" not in site.model_fields_set,
            "Set internal_domains: without it, mail to other organisations counts as internal, and accounts of any "
            "domain are taken for your own.": not site.internal_domains,
            "Set competitor_domains to see mail to competitors and visits to their sites.": (
                not site.competitor_domains and collected & {"mail", "web"}
            ),
            "Syslog times without a year are taken to lie in the twelve months before the file was last changed. "
            "For older logs, set syslog_until.": (
                "linux-auth" in self._sources and self._on_wall_clock and not site.syslog_until
            ),
        }
        return [advice for advice, applies in cases.items() if applies and times]


def _by_count(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))
