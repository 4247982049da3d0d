"""The events of a run, and how a site that took them in differs from a count and a scan of them."""

import os
from collections import Counter
from contextlib import closing
from datetime import date
from unittest import mock

import numpy as np
import polars as pl
import sqlalchemy as sa

from benchmarks import crowd
from benchmarks.chaos.archive import compare_archive
from benchmarks.chaos.counts import compare_counts
from feditd.alerts.incidents.incidents import incidents
from feditd.config import load_site
from feditd.dates import DAY_S
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.service.runtime import Runtime, Stores
from feditd.simulator import Plan, simulate
from tests.harness import KEY
from tests.logs import scan_scores, write_company

# Each story that starts on one of these crosses a day of 23 hours or one of 25, in Europe and in America.
_FIRST_DAYS = date(2025, 2, 3), date(2025, 9, 1)
_YEAR_2099 = 4_070_908_800


class Story:
    """A company across a change of the clocks, with night shifts, whose events come late, twice and out of order."""

    def __init__(self, seed, people, folder):
        rng = np.random.default_rng(seed)
        plan = Plan(seed, people, 75, _FIRST_DAYS[seed % 2], insiders=0.4, volume=0.4, night_shifts=0.2)
        company = simulate(plan)
        self.site, self.site_file = company.site, write_company(company, folder)[1]
        future = company.events.head(1).with_columns(time=pl.lit(_YEAR_2099, pl.Int64), id=pl.lit("2099"))
        events = pl.concat([company.events, future])
        # An event without an id has only its position to keep it from counting twice.
        self.events = events = events.with_columns(id=pl.when(pl.Series(rng.random(events.height) < 0.5)).then("id"))
        self._last_days = company.events.filter(pl.col("time") > pl.col("time").max() - 7 * DAY_S)
        sent = pl.concat([events, events.drop_nulls("id").sample(fraction=0.05, seed=seed)])
        late = rng.exponential(3 * DAY_S, sent.height) * (rng.random(sent.height) < 0.05)
        self.middle = int(company.events["time"].median())
        when = pl.col("time").replace(_YEAR_2099, self.middle)
        self.records = crowd.records(sent.sort(when + late))

    def parts(self, count):
        bounds = [len(self.records) * at // count for at in range(count + 1)]
        return [self.records[bounds[at] : bounds[at + 1]] for at in range(count)]

    def flood(self, size):
        """Add `size` events of further people to the last week of the story, and return their records."""
        events = self._last_days.sample(size, with_replacement=True, seed=self.events.height)
        return self._add(events.with_columns(user=pl.format("flood-{}", "user")))

    def logon(self, user, time):
        """Add one logon to the story, and return its record in a list."""
        logon = self.events.filter(action="logon", failed=False).head(1)
        return self._add(logon.with_columns(user=pl.lit(user), time=pl.lit(time, pl.Int64)))

    def check(self, service, runtime):
        """Return how the site differs from the events, a count and a scan of them; all zeros if it does not."""
        scorer = Scorer(Model.load(), self.site.model)
        expected = scan_scores(self.events, self.site, scorer)
        stored = service.scores(self.events["user"].unique(), self.site, runtime.stores.database)
        findings = service.api.get("/findings", params={"limit": 10_000}).json()
        flagged = Counter(day for (_, day), score in expected.items() if score >= scorer.threshold)
        raised = Counter(
            one["day"] for one in findings if one["status"] == "raised" and one["score"] >= one["threshold"]
        )
        with runtime.database.read() as connection:
            people = connection.scalars(sa.select(incidents.c.person)).all()
        assert flagged, "this story has no findings to compare"
        print(f"{self.events.height} events, {len(expected)} days, {flagged.total()} findings", flush=True)
        return {
            **compare_counts(runtime, self.events),
            **compare_archive(runtime, self.events),
            "days_with_another_score": sum(
                abs(stored.get(k, 2) - expected.get(k, 4)) > 1e-4 for k in stored | expected
            ),
            "findings_missing": (flagged - raised).total(),
            "findings_extra": (raised - flagged).total(),
            "incidents_doubled": len(people) - len(set(people)),
        }

    def _add(self, events):
        events = events.with_columns(id=pl.lit(None, pl.String))
        self.events = pl.concat([self.events, events])
        return crowd.records(events)


def open_runtime(service, site_file, **stores):
    """Open a running service's stores, to read them."""
    with mock.patch.dict(os.environ, FEDITD_KEY=KEY):
        return closing(Runtime(load_site(site_file), Stores(service.folder / "data", create=False, **stores)))
