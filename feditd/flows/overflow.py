"""A bound on the incidents that hostile flows open, since whoever forges addresses can make any number of pairs.

Past a few pairs in a day, further ones are counted together as a crowd, such as `many > 10.0.0.1`. A pair that keeps
sending still gets an incident of its own, so a flood does not hide another attack.
"""

import threading
from collections import Counter, OrderedDict
from collections.abc import Collection

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.subjects import ADDRESS_PAIR
from feditd.flows.findings import MANY, Pair, identify_pairs, split_pair
from feditd.storage.database import Database, in_chunks
from feditd.storage.keys import Keys
from feditd.stream.identity.people import People, people

# After each so many pairs in a day, a new one needs ten times the flows, so incidents grow with the flows' logarithm.
PAIRS_OF_AN_ADDRESS, PAIRS_OF_THE_SITE = 10, 100
_PAIRS_COUNTED = 100_000


class Crowds:
    def __init__(self, database: Database, people: People, keys: Keys) -> None:
        self._database = database
        self._people = people
        self._keys = keys
        # By day and pair, for the pairs that were last counted in a crowd.
        self._flow_counts: OrderedDict[tuple[int, Pair], int] = OrderedDict()
        self._lock = threading.Lock()

    def fold(self, hostile: pl.DataFrame) -> pl.DataFrame:
        """Put `MANY` in the `source`, the `target` or both of each flow whose pair gets no finding on its `day`."""
        ends = "day", "source", "target"
        busiest = hostile.group_by(ends).len().sort("len", *ends, descending=[True, False, False, False]).rows()
        known = self._known({(source, target) for _, source, target, _ in busiest})
        taken: dict[int, _PairsWithFindings] = {}
        folded = []
        with self._lock:
            for day, source, target, flows in busiest:
                if (pair := (source, target)) in known:
                    continue
                if day not in taken:
                    taken[day] = _PairsWithFindings(self._pairs_on(day))
                flows += self._flow_counts.pop((day, pair), 0)
                if flows >= taken[day].flows_needed(pair):
                    taken[day].add(pair)
                    known.add(pair)
                else:
                    self._flow_counts[day, pair] = flows
                    folded.append((day, *pair, *taken[day].crowd_for(pair)))
            while len(self._flow_counts) > _PAIRS_COUNTED:
                self._flow_counts.popitem(last=False)
        schema = dict(hostile.select(ends).schema) | {"as_source": pl.String, "as_target": pl.String}
        return (
            hostile.join(pl.DataFrame(folded, schema, orient="row"), on=ends, how="left")
            .with_columns(source=pl.coalesce("as_source", "source"), target=pl.coalesce("as_target", "target"))
            .drop("as_source", "as_target")
        )

    def _known(self, pairs: Collection[Pair]) -> set[Pair]:
        """These have an incident already, and keep their history and their exceptions."""
        by_id = {subject: pair for pair, subject in identify_pairs(self._keys, pairs).items()}
        with self._database.read() as connection:
            return {
                by_id[subject]
                for some in in_chunks(list(by_id))
                for subject in connection.scalars(sa.select(people.c.id).where(people.c.id.in_(some)))
            }

    def _pairs_on(self, day: int) -> list[Pair]:
        with self._database.read() as connection:
            subjects = connection.scalars(sa.select(findings.c.person).filter_by(day=day, kind=ADDRESS_PAIR.name)).all()
        return [pair for pair in map(split_pair, self._people.names(subjects).values()) if MANY not in pair]


class _PairsWithFindings:
    """The pairs that have a finding of their own on one day."""

    def __init__(self, pairs: Collection[Pair]) -> None:
        self._sources = Counter(source for source, _ in pairs)
        self._targets = Counter(target for _, target in pairs)
        self._pairs = len(pairs)

    def add(self, pair: Pair) -> None:
        self._sources[pair[0]] += 1
        self._targets[pair[1]] += 1
        self._pairs += 1

    def flows_needed(self, pair: Pair) -> int:
        of_address = max(self._sources[pair[0]], self._targets[pair[1]])
        return int(10 ** max(of_address // PAIRS_OF_AN_ADDRESS, self._pairs // PAIRS_OF_THE_SITE))

    def crowd_for(self, pair: Pair) -> Pair:
        """A crowd keeps an address only if that has many pairs of its own, which bounds the number of crowds too."""
        source, target = pair
        if max(self._sources[source], self._targets[target]) < PAIRS_OF_AN_ADDRESS:
            return MANY, MANY
        return (source, MANY) if self._sources[source] > self._targets[target] else (MANY, target)
