"""All the days in some logs, worked through a share of the people at a time so that memory stays bounded."""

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
from feditd.stream.days.classifier import CLASSIFIED, LOGGED, Classifier, first_deliveries, with_columns_of
from feditd.stream.days.days import Days
from feditd.stream.days.evidence import FIELDS
from feditd.stream.days.spill import Spill
from feditd.stream.events import EVENT_FIELDS
from feditd.stream.identity.resolver import Identities
from feditd.stream.identity.teams import Teams
from feditd.stream.rules.spilled import SpilledMatches

_USES_UNMERGED = 4_000_000
_NEWER_FIELDS = [one.name for one in EVENT_FIELDS if one.since > 1]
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
        self._columns = pl.Schema({name: kind for name, kind in CLASSIFIED.items() if name not in unused})
        self._keeps_events = evidence
        self._shares: list[Path] = []

    def __enter__(self) -> Self:
        self._temporary = TemporaryDirectory(prefix="feditd-")
        try:
            self._spill, site_counts = Spill(Path(self._temporary.name)), dict[int, SiteCounts]()
            self._read()
            activities: list[SiteActivity] = []
            for stem, actions, part, activity in two_at_once(self._fold, self._spill.shares()):
                self._shares.append(stem)
                self.actions.update(actions)
                site_counts = add_site_counts(site_counts, part)
                activities.append(activity)
                # Merged, an object that many touch takes one row. Waiting for as many rows again keeps this linear.
                if sum(one.uses.height for one in activities[1:]) > max(activities[0].uses.height, _USES_UNMERGED):
                    activities = [SiteActivity.merge(activities)]
            self.duplicates = self._spill.sizes.total() - self.actions.total()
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

    def _read(self) -> None:
        batches = (events for events in self._events if events.height)
        for classified, accounts in one_ahead(two_at_once(self._classifier.classify, batches)):
            self.matches.note_addresses(classified)
            self._spill.add(classified[self._columns.names()])
            for user, person in accounts.iter_rows():
                if (known := self.accounts.setdefault(person, user)) != user:
                    self.accounts[person] = min(known, user, key=self._preference)
        self._spill.flush()

    def _preference(self, account: str) -> tuple[bool, str]:
        return self.identities.name(account) != account.casefold(), account

    def _fold(self, buckets: range) -> tuple[Path, dict[str, int], dict[int, SiteCounts], SiteActivity]:
        """Write a share. Return where, how often each action was in it, and its part of the site's snapshots."""
        classified = self._spill.take(buckets)
        # As text, a field that no event has would take 16 bytes an event.
        empty = {name: pl.Null() for name in _NEWER_FIELDS if name in self._columns and name not in classified}
        classified = first_deliveries(with_columns_of(pl.Schema(self._columns | empty), classified))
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
