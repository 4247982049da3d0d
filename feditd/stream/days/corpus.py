"""All the days in some logs, worked through a share of the people at a time so that memory stays bounded."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import polars as pl

from feditd.config import Site
from feditd.prefetch import one_ahead, two_at_once
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations, compare
from feditd.stream.baselines.peers import Peers, SiteCounts, add_site_counts, count_site
from feditd.stream.baselines.site_activity import SiteActivity, TeamsOf
from feditd.stream.baselines.site_history import SiteHistory
from feditd.stream.days.classifier import CLASSIFIED, LOGGED, Classifier, first_deliveries
from feditd.stream.days.days import Days
from feditd.stream.days.evidence import FIELDS
from feditd.stream.events import EVENT_FIELDS
from feditd.stream.identity.resolver import Identities
from feditd.stream.identity.teams import Teams
from feditd.stream.rules.spilled import SpilledMatches

_BUCKETS = 256
_EVENTS_IN_A_SHARE = 500_000
_FILES = (".events", ".cells", ".values", ".objects")  # of a share


@dataclass(frozen=True)
class Share:
    """The whole history of some of the people. A field that none of the events has may be of the type `Null`."""

    classified: pl.DataFrame
    days: Days


class Corpus:
    """Reads `events` once, spilling to a private temporary folder that is removed on leaving the `with` block."""

    def __init__(
        self, events: Iterable[pl.DataFrame], site: Site, *, evidence: bool = False, teams: TeamsOf | None = None
    ) -> None:
        self.identities = Identities(site)
        self._teams = teams or Teams(self.identities)
        self.accounts: dict[int, str] = {}  # each person's account, as the logs spell it
        self.actions: Counter[str] = Counter()
        self.duplicates = 0
        self.matches = SpilledMatches()
        self._events = events
        self._classifier = Classifier(site, self.identities)
        unused = {"position", *LOGGED} - {"action", "size", "failed", *(FIELDS if evidence else ())}
        self._columns = [name for name in CLASSIFIED if name not in unused]
        self._keeps_events = evidence
        self._runs: list[Path] = []
        self._shares: list[Path] = []

    def __enter__(self) -> Self:
        self._temporary = TemporaryDirectory(prefix="feditd-")
        try:
            sizes, site_counts = self._spill(), dict[int, SiteCounts]()
            activities = []
            for stem, actions, part, activity in two_at_once(self._fold, _shares_of(sizes)):
                self._shares.append(stem)
                activities.append(activity)
                self.actions.update(actions)
                site_counts = add_site_counts(site_counts, part)
            self.duplicates = sizes.total() - self.actions.total()
            activities = [SiteActivity.merge(activities)]  # which frees the parts
            self.peers = Peers(site_counts, SiteHistory(activities.pop(), self._teams))
        except BaseException:
            self._temporary.cleanup()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._temporary.cleanup()

    def __len__(self) -> int:
        return len(self._shares)

    def __iter__(self) -> Iterator[Share]:
        for stem in self._shares:
            classified, *frames = (pl.read_ipc(stem.with_suffix(kind)) for kind in _FILES)
            yield Share(classified, Days(*frames))

    def compare(self, share: Share) -> Deviations:
        return compare(share.days, Baselines.of(share.days), self.peers)

    def _spill(self) -> Counter[int]:
        """Write the events to disk in runs, each sorted by bucket of people. Return the number in each bucket."""
        sizes: Counter[int] = Counter()
        waiting: list[pl.DataFrame] = []
        for events in itertools.chain(one_ahead(self._events), [None]):
            if events is not None and events.height:
                classified, accounts = self._classifier.classify(events)
                self.matches.note_addresses(classified)
                kept = classified.select(self._columns, bucket=(pl.col("person") % _BUCKETS).cast(pl.UInt8))
                waiting.append(_without_empty_text(kept))
                for user, person in accounts.iter_rows():
                    if (known := self.accounts.setdefault(person, user)) != user:
                        self.accounts[person] = min(known, user, key=self._preference)
            if waiting and (events is None or sum(map(len, waiting)) >= _EVENTS_IN_A_SHARE):
                run, waiting = pl.concat(waiting, how="vertical_relaxed").sort("bucket", maintain_order=True), []
                sizes.update(dict(run["bucket"].value_counts().iter_rows()))
                self._runs.append(Path(self._temporary.name, f"{len(self._runs)}.run"))
                run.write_parquet(self._runs[-1], compression="lz4", row_group_size=16_384)
        return sizes

    def _preference(self, account: str) -> tuple[bool, str]:
        return self.identities.name(account) != account.casefold(), account

    def _fold(self, buckets: range) -> tuple[Path, dict[str, int], dict[int, SiteCounts], SiteActivity]:
        """Write a share. Return where, how often each action was in it, and its part of the site's snapshots."""
        theirs = pl.col("bucket").is_between(buckets[0], buckets[-1])
        runs = (pl.scan_parquet(run, glob=False).filter(theirs) for run in self._runs)
        classified = first_deliveries(pl.concat(runs, how="vertical_relaxed").collect().rechunk())
        stem = Path(self._temporary.name, str(buckets[0]))
        self.matches.write(stem, classified)
        days = Days.fold(classified)
        for kind, rows in zip(
            _FILES, (classified if self._keeps_events else classified.clear(), *days.frames), strict=True
        ):
            rows.write_ipc(stem.with_suffix(kind), compression="lz4")
        return (
            stem,
            dict(classified["action"].value_counts().iter_rows()),
            count_site(days),
            SiteActivity.of(days, self._teams),
        )


def _without_empty_text(events: pl.DataFrame) -> pl.DataFrame:
    """Give the type `Null` to the newer fields that no event has. As text, each would take 16 bytes an event."""
    empty = (one.name for one in EVENT_FIELDS if one.since > 1 and one.name in events and not events[one.name].count())
    return events.with_columns(pl.lit(None).alias(name) for name in empty)


def _shares_of(sizes: Counter[int]) -> Iterator[range]:
    first = held = 0
    for bucket in range(_BUCKETS):
        held += sizes[bucket]
        if held and (bucket == _BUCKETS - 1 or held + sizes[bucket + 1] > _EVENTS_IN_A_SHARE):
            yield range(first, bucket + 1)
            first, held = bucket + 1, 0
