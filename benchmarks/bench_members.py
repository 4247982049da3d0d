"""Federation without labels, among real people: each site's people are split among three members.

A member reads only its own people's events. Cases are judged as in `bench_real`, with the limit for `ranked` set for
each member. No model sees the answer key.
"""

import argparse
import json
import sys
import zlib

import numpy as np
import polars as pl

from benchmarks.bench_real import REAL, SITE_FILE, SITES, judge, summary
from feditd.config import load_site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import HELD_OUT
from feditd.detector.training.label_files import NO_LABELS
from feditd.detector.training.mixing import Histories
from feditd.detector.training.thresholds import calibrated_scores
from feditd.detector.training.train import gather
from feditd.federation.protocol.terms import choose_terms
from feditd.federation.simulation.train import ROUNDS, SimulatedSite, simulate
from feditd.federation.site.task import Learner
from feditd.learning.trainer import learn
from feditd.stream.days.corpus import Corpus
from feditd.stream.parsing.files import Logs

MEMBERS = 3
SETTINGS = ModelSettings()


class Member:
    def __init__(self, events, site, starter, seed):
        with Corpus([events], site) as corpus:
            self.days, self._accounts = gather(corpus, NO_LABELS, seed=seed, planting=True), corpus.accounts
            learn_from = self.days.where(~HELD_OUT)
            self.site = SimulatedSite(learn_from, Histories.of(corpus, NO_LABELS, learn_from), starter, seed)
        self._starter = starter

    def personalised(self, start):
        """Return the model that the member's trainer would put in shadow, or `None` if its gate refuses."""
        result = learn(start, self._starter, self.days, SETTINGS)
        return result.model if result.verdict.passed else None

    def scores(self, model):
        scorer, whole = Scorer(model, SETTINGS) if model else self._starter, self.days.where(~pl.col("partial"))
        (scores,) = calibrated_scores(scorer, whole)
        keys = whole.days.select(pl.col("day").cast(pl.Date), user=pl.col("person").replace_strict(self._accounts))
        return keys.with_columns(score=scores, flagged=scores >= scorer.threshold)


def members_of(name, starter, seed):
    site = load_site(SITE_FILE)
    events = pl.concat(batch.events for batch in Logs([REAL / name / "events.csv.gz"], site).batches())
    member_of = {user: zlib.crc32(f"{seed} {user}".encode()) % MEMBERS for user in events["user"].unique()}
    parts = (events.filter(pl.col("user").replace_strict(member_of) == number) for number in range(MEMBERS))
    return [Member(part, site, starter, seed) for part in parts]


def federate(members, starter, rounds, seed):
    learner = Learner(Network.of(starter.model, SETTINGS))
    weights = simulate(learner, [member.site for member in members], choose_terms(encryption="none"), seed).run(rounds)
    return learner.load(weights).model("global", starter.model.card.threshold, "three members")


def judged(members, models, labels):
    """Return the site's cases, and the share of its days that are falsely flagged."""
    scores = [member.scores(model) for member, model in zip(members, models, strict=True)]
    cases, rates = zip(*(judge(its, labels, labels.clear()) for its in scores), strict=True)
    return pl.concat(cases), float(np.average(rates, weights=[len(its) for its in scores]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", nargs="+", choices=SITES, default=SITES)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not REAL.exists():
        sys.exit(f"error: {REAL} is absent; set FEDITD_DATA to the folder of the data sets")
    starter, found, passed = Scorer(Model.load(), SETTINGS), {}, {}
    for name in arguments.sites:
        members = members_of(name, starter, arguments.seed)
        shared = federate(members, starter, arguments.rounds, arguments.seed)
        ways = {
            "starter": [None] * MEMBERS,
            "alone": [member.personalised(starter.model) for member in members],
            "federated": [shared] * MEMBERS,
            "federated and personalised": [member.personalised(shared) for member in members],
        }
        labels = pl.read_csv(REAL / name / "labels.csv", try_parse_dates=True)
        for way, models in ways.items():
            found.setdefault(way, {})[name] = judged(members, models, labels)
            passed[way] = passed.get(way, 0) + sum(bool(model and model.card.layer == "personal") for model in models)
    results = {way: summary(sites) | {"passed_the_gate": passed[way]} for way, sites in found.items()}
    for way, row in results.items():
        print(f"{way}:", *(f"{name} {row[name]}" for name in ("ranked", "caught", "false_flags", "passed_the_gate")))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
