"""What the service must arrive at, worked out from the same events as a scan does, with no service."""

import polars as pl

from benchmarks.stream.divisions import TODAY
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers, add_site_counts, count_site
from feditd.stream.baselines.site_activity import SiteActivity, no_teams
from feditd.stream.baselines.site_history import SiteHistory
from feditd.stream.days.days import KEY, Days
from feditd.stream.state.records import DayRecord, decode_day, key_frame, unpack_days

_EVENTS_AT_ONCE = 200_000


class Expected:
    """Only the people of `records` are scored, against the whole site. History has no scores to calibrate by."""

    def __init__(self, runtime, records, site_counts, activity):
        self._runtime, self._site_counts = runtime, site_counts
        self._past = unpack_days(key_frame(records), list(map(decode_day, records.values())))
        self._history = SiteHistory(activity)
        self._scorer = Scorer(Model.load(), runtime.site.model)
        self.people = self._past.keys()[["person"]].unique()
        self.days = Days()

    def classify(self, events):
        return self._runtime.intake.classifier.classify(events)[0]

    def counted(self, events):
        """Return the days from today on, with `events` added."""
        parts = (Days.fold(self.classify(part)) for part in events.iter_slices(_EVENTS_AT_ONCE))
        return Days.merge([self.days, *parts])

    def scores(self, days):
        """Return `person`, `day`, `score` and `flagged` for those of the `days` that belong to `people`."""
        history = self._history.updated(SiteActivity.of(days, no_teams), days.keys()["day"].unique().to_list())
        peers, theirs = Peers(add_site_counts(self._site_counts, count_site(days)), history), days.only(self.people)
        found = compare(theirs, Baselines.of(Days.concat([self._past, theirs])), peers)
        scores = self._scorer.score(found)
        return found.days.select(*KEY, score=scores, flagged=scores >= self._scorer.threshold)

    def miscounted(self):
        """Return how many behaviours the stored days have too few, and too many."""
        counted, shards = pl.col("count").cast(pl.Int64).sum(), self._runtime.shards
        parts = [self.days.cells.group_by(*KEY).agg(counted)]
        for shard in shards:
            keys = parts[0].filter(pl.col("person") % len(shards) == shard.number, pl.col("day") >= TODAY).select(*KEY)
            stored = unpack_days(keys, [decode_day(data) if data else DayRecord() for data in shard.fetch(keys.rows())])
            parts.append(stored.cells.group_by(*KEY).agg(-counted))
        missing = pl.concat(parts).group_by(*KEY).sum()["count"]
        return int(missing.clip(0).sum()), int((-missing).clip(0).sum())
