"""Intake: events in, frames out, with accounts replaced by people on the way."""

from dataclasses import dataclass

import polars as pl

from feditd.stream.acts import Classifier
from feditd.stream.frames import Frame
from feditd.stream.people import People

_EVENTS_IN_A_LINE = 1 << 20


@dataclass(frozen=True)
class Intake:
    classifier: Classifier
    people: People
    shards: int

    def frames(
        self, events: pl.DataFrame, origin: str | None, *, passing: bool, live: bool | pl.Series
    ) -> dict[int, Frame]:
        """Return a frame for each shard that has events.

        An event's position in its origin is its `line`, and then its place among the events of that line.
        """
        if events.is_empty():
            return {}
        acts, accounts = self.classifier.classify(events, live=live)
        self.people.enrol(dict(zip(accounts["person"].to_list(), accounts["user"].to_list(), strict=True)))
        acts = acts.with_columns(
            position=pl.col("position") * _EVENTS_IN_A_LINE + pl.int_range(pl.len()).over("position")
        )
        heirs = {person: heir for person, heir in self.people.departed().items() if heir is not None}
        acts = acts.with_columns(pl.col("person").replace(heirs)).with_columns(shard=pl.col("person") % self.shards)
        parts = acts.partition_by("shard", as_dict=True, include_key=False)
        return {int(shard): Frame(part, origin, passing) for (shard,), part in parts.items()}
