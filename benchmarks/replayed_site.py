"""A site's whole history, replayed a week at a time through the service's own labels, registry, trainer and gate.

The days are held in memory in place of the service's stores. The trainer is never shown one after `today`.
"""

import sys
import time

import numpy as np
import polars as pl

from feditd.alerts.findings.labels import current_labels, malicious_days, set_label
from feditd.alerts.findings.scores import record_scores
from feditd.dates import DAY_S, to_date
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.planted import with_planted
from feditd.learning import examples
from feditd.learning.registry import Registry
from feditd.learning.trainer import Trainer
from feditd.storage.encryption import Seal
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations, compare
from feditd.stream.days.days import KEY, Days

LABELS_A_WEEK = 5


class History:
    """Every day of a corpus, and `key`: the `person` and `day` of the malicious ones."""

    def __init__(self, corpus, key):
        self.peers = corpus.peers
        self.key = key.select(*KEY).unique().with_columns(malicious=True)
        shares = [share.days for share in corpus]
        baselines = [Baselines.of(days) for days in shares]
        self.days, self.baselines = Days.concat(shares), Baselines.concat(baselines)
        self.unlabelled = Deviations.concat(
            [compare(*pair, self.peers) for pair in zip(shares, baselines, strict=True)]
        )
        self.keys = self.unlabelled.days.select(*KEY)

    def rows(self, test):
        return self.unlabelled.take(np.flatnonzero(self.keys.select(test).to_series().to_numpy()))

    def baselines_of(self, days):
        people = days.select("person").unique()
        parts = self.baselines.frames
        return Baselines(*(rows.join(people, on="person", how="semi", maintain_order="left") for rows in parts))


class ReplayedSite(Trainer):
    def __init__(self, history, database, site, starter, seed):
        self.history, self.database, self.scorer = history, database, starter
        self.date = 0
        self.registry = Registry(database, lambda: (self.date + 1) * DAY_S)
        self.registry.adopt(starter.model)
        self._rng = np.random.default_rng(seed)
        super().__init__([], self.registry, site)

    def today(self):
        return self.date

    def gather(self):
        with self.database.read() as connection:
            labels = current_labels(connection)
        past = self.history.keys.filter(pl.col("day") <= self.date)
        lately = past.filter(pl.col("day") > self.date - examples.SHORTEST_WINDOW).height
        recent = past.filter(pl.col("day") > self.date - examples.window(lately, examples.MOST_DAYS))
        people = examples.draw_people(recent["person"].value_counts().rows(), examples.MOST_DAYS, 0)
        wanted = examples.choose_days(recent.filter(pl.col("person").is_in(people)), labels)
        days, baselines = self.history.days.only(wanted), self.history.baselines_of(wanted)
        found = examples.labelled_examples(days, baselines, self.history.peers, labels, 1, 0)
        theirs = self.history.days.only(past.join(wanted, on="person", how="semi"))
        return with_planted(found, theirs, self.history.peers, wanted.height, 0)

    def live_week(self, first):
        """1. Score the week. 2. Label some of its queue. 3. Let the trainer work. Return the scores of step 1."""
        self.date = first + 6
        scored = scored_by(self.scorer, self._deviations(pl.col("day").is_between(first, self.date)), self.history.key)
        queue = scored.filter("flagged").sort(*KEY)
        # At random, since the top of a queue holds few of the false flags that there are to learn from.
        reviewed = queue[self._rng.permutation(queue.height)[:LABELS_A_WEEK]]
        with self.database.write() as connection:
            record_scores(connection, reviewed.with_columns(learning=False, snapshot=pl.lit("")))
            for person, day, malicious in reviewed.select(*KEY, "malicious").iter_rows():
                verdict, now = "malicious" if malicious else "benign", self.registry.clock()
                set_label(connection, Seal(bytes(32)), person, day, verdict, "the answer key", "benchmark", now)
        while job := self.step():
            print(f"{to_date(self.date)} {job.kind}, {time.process_time():.0f} CPU-seconds in", file=sys.stderr)
        if (active := self.registry.active_version()) != self.scorer.model.version:
            self.scorer = Scorer(self.registry.load(active), self._site.model)
        return scored

    def _deviations(self, in_week):
        history = self.history
        with self.database.read() as connection:
            malicious = malicious_days(connection)
        labelled = pl.col("person").is_in(malicious["person"].implode())
        theirs = history.keys.filter(in_week, labelled)
        anew = compare(history.days.only(theirs), history.baselines_of(theirs).without(malicious), history.peers)
        return Deviations.concat([history.rows(in_week & ~labelled), anew])


def scored_by(scorer, deviations, key):
    """`margin` is the logit less the threshold's, so that the scores of successive models can be ranked together."""
    margin = scorer.margins(deviations)
    logits = margin + np.log(scorer.threshold / (1 - scorer.threshold))
    days = deviations.days.select(
        *KEY, margin=margin, flagged=margin >= 0, score=1 / (1 + np.exp(-logits)), model=pl.lit(scorer.model.version)
    )
    return days.join(key, on=[*KEY], how="left").with_columns(pl.col("malicious").fill_null(False))
