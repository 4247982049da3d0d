"""Which of a person's events are unusual for them, by the baseline that their days were scored against."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.labels import malicious_days
from feditd.alerts.investigation.past_days import read_days
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import LEARNING_DAYS, UNUSUAL_HOUR_SHARE
from feditd.stream.baselines.peers import HORIZON_DAYS, Peers, add_site_counts
from feditd.stream.baselines.windows import Timeline
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import behaviours_shown
from feditd.stream.identity.hashed_values import match_short_hashes
from feditd.stream.state.shard import Shard
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

MARKS = {
    "reason": "behind a finding",
    "first_time": "first time",
    "new_value": "new to them",
    "off_hours": "outside their hours",
}
_REMEMBERING = [behaviour.number for behaviour in BEHAVIOURS if behaviour.remembers]


class Unusual(NamedTuple):
    """For each of `MARKS`, the keys of the events that get it: `day`, and some of `behaviour`, `hour` and `second`."""

    keys: dict[str, pl.DataFrame]

    @staticmethod
    def read(shards: Sequence[Shard], person: int, first: int, last: int) -> "Unusual":
        c = findings.c
        theirs = sa.select(c.day, c.reasons).where(
            c.person == person, c.day.between(first, last), c.status != "cleared"
        )
        with shards[0].archive.database.read() as connection:
            flagged, malicious = connection.execute(theirs).all(), malicious_days(connection)
        named = ((day, reason["behaviour"]) for day, reasons in flagged for reason in reasons if reason["count"])
        reasons = [(day, NUMBER[name]) for day, name in named if name in NUMBER]
        keys = {"reason": pl.DataFrame(reasons, {"day": pl.Int32, "behaviour": pl.UInt8}, orient="row")}

        days = read_days(shards, [person], first - HORIZON_DAYS, last)
        if days.cells.is_empty():
            return Unusual(keys)
        past = Baselines.of(days).without(malicious)
        values, earlier = match_short_hashes([days.hashed_values, past.hashed_values], ["person", "behaviour"])
        peers = Peers(add_site_counts(*(shard.site_counts() for shard in shards)))
        timeline = Timeline(Baselines(past.totals, earlier), peers)

        def judged(rows: pl.DataFrame) -> pl.DataFrame:
            return rows.filter(pl.col("day") >= first, timeline.spans(rows).depth >= LEARNING_DAYS)

        cells = judged(days.cells)
        spans, behaviours = timeline.spans(cells), cells["behaviour"].to_numpy().astype(np.int64)
        active = timeline.days_by_hour(spans)[np.arange(cells.height), cells["hour"].to_numpy()]
        keys["off_hours"] = cells.filter(active < UNUSUAL_HOUR_SHARE * spans.depth)["day", "hour"]
        levels = timeline.levels(spans, behaviours)
        is_first = ((levels >= 0).sum(axis=1) >= LEARNING_DAYS) & ~(levels > 0).any(axis=1)
        keys["first_time"] = cells.filter(is_first)["day", "behaviour"]
        # Their own machine is not new to them on the first day that they do something else on it.
        values = values.filter(pl.col("behaviour").is_in(_REMEMBERING))
        since = earlier.group_by("hash").agg(since=pl.min("day"))
        values = judged(
            values.join(since, on="hash", how="left").filter(pl.col("since").fill_null(pl.col("day")) >= pl.col("day"))
        )
        spans = timeline.spans(values)
        unknown, _ = timeline.unknown_visits(values["behaviour"].to_numpy(), values["hash"].to_numpy(), spans)
        new = values.filter(unknown == 0)
        keys["new_value"] = new.select("day", "behaviour", second="first")
        return Unusual(keys)

    def mark(self, events: pl.DataFrame) -> pl.DataFrame:
        """Add a column of booleans for each of `MARKS`."""
        shown = behaviours_shown(events).with_columns(hour=pl.col("second") // 3600)
        marks = {name: np.zeros(events.height, bool) for name in MARKS}
        for name, keys in self.keys.items():
            marks[name][shown["event"].to_numpy()[find(shown, keys, keys.columns) >= 0]] = True
        return events.hstack(pl.DataFrame(marks))
