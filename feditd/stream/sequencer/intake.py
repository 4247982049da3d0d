"""Intake: events in, frames out, with accounts replaced by people on the way."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from feditd.combining import Combiner
from feditd.dates import DAY_S
from feditd.stream.columnar.grouping import Runs
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.local_time import local_times
from feditd.stream.identity.people import People
from feditd.stream.sequencer.frames import MOST_DAYS_MOVED, Frame

_EVENTS_IN_A_LINE = 1 << 20


class Delivery(NamedTuple):
    events: pl.DataFrame
    origin: str | None
    temporary: bool
    live: pl.Series


class Intake:
    """Thread-safe. Events that several threads bring at once are classified together."""

    def __init__(
        self, classifier: Classifier, people: People, shards: int, former_zones: Mapping[tuple[str, str], pl.Series]
    ) -> None:
        """`former_zones` maps a site's and a person's zone to the people whose events they once dated."""
        self.classifier = classifier
        self.people = people
        self.shards = shards
        self.former_zones = former_zones
        self._together = Combiner(self.frames_of_each, repeatable=True)

    def frames(
        self, events: pl.DataFrame, origin: str | None, *, temporary: bool, live: bool | pl.Series
    ) -> dict[int, Frame]:
        """Return a frame for each shard that has events.

        An event's position in its origin is its `line`, and then its place among the events of that line,
        which must stand together.
        """
        if events.is_empty():
            return {}
        each = live if isinstance(live, pl.Series) else pl.Series(np.full(events.height, live))
        return self._together(Delivery(events, origin, temporary, each))

    def frames_of_each(self, deliveries: Sequence[Delivery]) -> list[dict[int, Frame]]:
        events = pl.concat([one.events for one in deliveries], rechunk=True)
        classified = self.classify(events, live=pl.concat([one.live for one in deliveries], rechunk=True))
        numbers = np.repeat(np.arange(len(deliveries)), [one.events.height for one in deliveries])
        lines = Runs(pl.DataFrame({"delivery": numbers, "line": events["line"]}), ["delivery", "line"])
        places = np.arange(events.height) - np.repeat(lines.starts, lines.lengths)
        classified = classified.with_columns(
            position=events["line"].to_numpy() * _EVENTS_IN_A_LINE + places,
            former_days=self._former_days(events, classified),
        )
        frames: list[dict[int, Frame]] = [{} for _ in deliveries]
        groups = numbers * self.shards + classified["person"].to_numpy() % self.shards
        if (np.diff(groups) < 0).any():
            classified = classified[np.argsort(groups, kind="stable")]
        counts = np.bincount(groups)
        for group in np.flatnonzero(counts).tolist():
            at, shard = divmod(group, self.shards)
            part = classified.slice(counts[:group].sum(), counts[group])
            frames[at][shard] = Frame(part, deliveries[at].origin, deliveries[at].temporary)
        return frames

    def classify(self, events: pl.DataFrame, *, live: bool | pl.Series) -> pl.DataFrame:
        """Classify events and enrol their accounts. An erased account's get a tombstone as their person.

        Those are left for the caller to drop, since dropping them would change the positions of others in their line.
        """
        classified, accounts = self.classifier.classify(events, live=live)
        if erased := self.people.erased_accounts(accounts["user"]):
            classified = classified.with_columns(person=pl.col("user").replace_strict(erased, default=pl.col("person")))
        self.people.enrol_accounts(
            pair
            for pair in zip(accounts["person"].to_list(), accounts["user"].to_list(), strict=True)
            if pair[1] not in erased
        )
        merged = {person: target for person, target in self.people.erased_or_merged().items() if target is not None}
        return classified.with_columns(pl.col("person").replace(merged))

    def _former_days(self, events: pl.DataFrame, classified: pl.DataFrame) -> pl.Series:
        """An id is remembered by its local date, so a repeat must also be looked for where other zones had put it."""
        bits = np.zeros(classified.height, np.uint8)
        for (site_zone, zone), people in self.former_zones.items():
            if len(rows := (classified["person"].is_in(people.implode()) & events["id"].is_not_null()).arg_true()):
                local = local_times(events["time", "zoned"][rows], pl.Series([zone]), site_zone)
                moved = (local // DAY_S - classified["day"][rows]).to_numpy()
                bits[rows.to_numpy()] |= (moved != 0).astype(np.uint8) << (moved + MOST_DAYS_MOVED).astype(np.uint8)
        return pl.Series(bits)
