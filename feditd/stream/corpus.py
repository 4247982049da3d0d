"""All the days in some logs, worked through a share of the people at a time so that memory stays bounded."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import polars as pl

from feditd.site import Site
from feditd.stream.acts import ACT, EVIDENCE_TEXT, Classifier, first_deliveries
from feditd.stream.baselines import Baselines
from feditd.stream.days import Days
from feditd.stream.deviations import Deviations, compare
from feditd.stream.identity import Identities
from feditd.stream.peers import Peers, Tally, add_tallies, tally
from feditd.stream.reading.ahead import one_ahead, two_at_once
from feditd.stream.records import person_frame

_BUCKETS = 256
_ACTS_IN_A_SHARE = 500_000


@dataclass(frozen=True)
class Share:
    """The whole history of some of the people."""

    acts: pl.DataFrame
    days: Days


class Corpus:
    """Reads `events` once, spilling to a private temporary folder that is removed on leaving the `with` block."""

    def __init__(self, events: Iterable[pl.DataFrame], site: Site, *, evidence: bool = False) -> None:
        self.identities = Identities(site)
        self.accounts: dict[int, str] = {}  # each person's account, as the logs spell it
        self.actions: Counter[str] = Counter()
        self.duplicates = 0
        self._events = events
        self._classifier = Classifier(site, self.identities)
        self._columns = [name for name in ACT if name != "position" and (evidence or name not in EVIDENCE_TEXT)]
        self._keeps_acts = evidence
        self._runs: list[Path] = []
        self._shares: list[Path] = []

    def __enter__(self) -> Self:
        self._temporary = TemporaryDirectory(prefix="feditd-")
        try:
            sizes, tallies = self._spill(), dict[int, Tally]()
            for stem, actions, part in two_at_once(self._fold, _deal(sizes)):
                self._shares.append(stem)
                self.actions.update(actions)
                tallies = add_tallies(tallies, part)
            self.duplicates = sizes.total() - self.actions.total()
            self.peers = Peers(tallies)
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
            acts, cells, marks = (pl.read_ipc(stem.with_suffix(kind)) for kind in (".acts", ".cells", ".marks"))
            yield Share(acts, Days(cells, marks))

    def compare(self, share: Share, people: set[int] | None = None) -> Deviations:
        """Set the days of a share, or of only some `people` in it, against their baselines."""
        days = share.days
        if people is not None:
            days = days.only(person_frame(people))
        return compare(days, Baselines.of(days), self.peers)

    def _spill(self) -> Counter[int]:
        """Write acts to disk in runs, each sorted by bucket of people. Return the number in each bucket."""
        sizes: Counter[int] = Counter()
        waiting: list[pl.DataFrame] = []
        for events in itertools.chain(one_ahead(self._events), [None]):
            if events is not None and events.height:
                acts, accounts = self._classifier.classify(events)
                waiting.append(acts.select(self._columns, bucket=(pl.col("person") % _BUCKETS).cast(pl.UInt8)))
                for user, person in accounts.iter_rows():
                    if (known := self.accounts.setdefault(person, user)) != user:
                        self.accounts[person] = min(known, user, key=self._preference)
            if waiting and (events is None or sum(map(len, waiting)) >= _ACTS_IN_A_SHARE):
                run, waiting = pl.concat(waiting).sort("bucket", maintain_order=True), []
                sizes.update(dict(run["bucket"].value_counts().iter_rows()))
                self._runs.append(Path(self._temporary.name, f"{len(self._runs)}.run"))
                run.write_parquet(self._runs[-1], compression="lz4", row_group_size=16_384)
        return sizes

    def _preference(self, account: str) -> tuple[bool, str]:
        return self.identities.name(account) != account.casefold(), account

    def _fold(self, buckets: range) -> tuple[Path, dict[str, int], dict[int, Tally]]:
        """Write a share. Return where, how often each action was in it, and its part of the site's tallies."""
        theirs = pl.col("bucket").is_between(buckets[0], buckets[-1])
        acts = first_deliveries(pl.scan_parquet(self._runs, glob=False).filter(theirs).collect().rechunk())
        days = Days.fold(acts)
        stem = Path(self._temporary.name, str(buckets[0]))
        for kind, rows in (
            (".acts", acts if self._keeps_acts else acts.clear()),
            (".cells", days.cells),
            (".marks", days.marks),
        ):
            rows.write_ipc(stem.with_suffix(kind), compression="lz4")
        return stem, dict(acts["action"].value_counts().iter_rows()), tally(days)


def _deal(sizes: Counter[int]) -> Iterator[range]:
    first = held = 0
    for bucket in range(_BUCKETS):
        held += sizes[bucket]
        if held and (bucket == _BUCKETS - 1 or held + sizes[bucket + 1] > _ACTS_IN_A_SHARE):
            yield range(first, bucket + 1)
            first, held = bucket + 1, 0
