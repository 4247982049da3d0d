"""What federation gains and costs on CERT r4.2 with varied volume. Each figure joins the user-disjoint folds."""

import argparse
import json
import sys
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from benchmarks import cert, member_service
from benchmarks.inversion import invert
from feditd.config import load_site
from feditd.config.runtime import ModelSettings
from feditd.dates import DAY_S, to_day
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import HELD_OUT, Examples
from feditd.detector.training.label_files import NO_LABELS, read_labels
from feditd.detector.training.train import Training, train
from feditd.federation.aggregation.noise import epsilon
from feditd.federation.protocol.terms import Terms, choose_terms
from feditd.federation.simulation.rounds import Simulation
from feditd.federation.simulation.train import ROUNDS, SAMPLE, SimulatedSite, global_model, simulate, split_people
from feditd.federation.site.task import TASK, Learner
from feditd.stream.days.days import KEY
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.files import Logs

SETTINGS = ModelSettings()
SITES = 10
SITES_ALONE = 2  # that are also measured alone
NOISES = (1.7, 0.32)  # about epsilon 10 and 100 over ten rounds
JOINS_ON = to_day(date(2010, 11, 1))  # later, too many of the people have left for the gate to have enough days
ROWS = ("ten", "central", "service", "alone")
EXTRA_ROWS = ("members", "hundred", "poisoned", "options", "privacy", "traffic", "inversion")


@dataclass(frozen=True)
class Poisoned:
    """A site that flips its labels and sends ten times its update, or as much as the terms let through."""

    honest: object

    def __getattr__(self, name):
        return getattr(self.honest, name)

    def train(self, weights, terms, seed):
        flipped = _changed(self.honest.gather(seed), ~pl.col("malicious"))
        trained = self.honest.learner.train(weights, flipped, terms, seed)
        return {name: part + 10 * (trained[name] - part) for name, part in weights.items()}


class Bench:
    def __init__(self, folds, rounds, steps, seed):
        self.folds = [cert.folds("varied")[fold] for fold in folds]
        self.tests = [fold.test.where(~pl.col("partial")) for fold in self.folds]
        self.rounds, self.steps, self.seed = rounds, steps, seed
        self.starter = Scorer(Model.load(), SETTINGS)
        self.learner = Learner(Network.of(self.starter.model, SETTINGS))
        self.sites = [
            [self.site(share, fold.histories) for share in split_people(fold.learn, SITES, seed)] for fold in self.folds
        ]

    def ten(self):
        return {
            "round zero": self.evaluate([self.starter.model] * len(self.tests)),
            "federated": self.evaluate(self.federated),
        }

    def central(self):
        pooled = (fold.histories.overlay(fold.learn, self.seed) for fold in self.folds)
        return {"central": self.evaluate([train(days, Training(seed=self.seed), SETTINGS) for days in pooled])}

    def service(self):
        """The test fold's people are a member that never trained. Its analysts have labelled the attacks so far."""
        site = load_site(cert.CERT / "site.toml")
        events = pl.concat(batch.events for batch in Logs([cert.CERT / "varied"], site).batches())
        person_of = {user: Identities(site).person(user) for user in events["user"].unique()}
        events = events.filter(pl.col("time") < JOINS_ON * DAY_S)
        attacks, adopted = read_labels(cert.CERT / "answers", site).days, []
        for model, test in zip(self.federated, self.tests, strict=True):
            theirs = {user: person for user, person in person_of.items() if person in test.days["person"]}
            known = attacks.filter(pl.col("day") < JOINS_ON)
            labels = [(user, day) for user, person in theirs.items() for day in known.filter(person=person)["day"]]
            weights = {name: model.weights[name] for name in self.learner.start()}
            own = events.filter(pl.col("user").is_in([*theirs]))
            state, reason = member_service.receive(weights, own, site, self.starter, labels)
            print(reason, file=sys.stderr)
            adopted.append(state == "adopted")
        return {"at a service": {"adopted": sum(adopted), "of": len(adopted)}}

    def alone(self):
        """The mean over a few of the ten sites, each with as many steps as it takes in all the rounds."""

        def trained(site):
            terms = Terms(steps=self.rounds * self.steps)
            weights = self.learner.train(self.learner.start(), site.examples, terms, self.seed)
            return global_model(self.learner, weights, [site])

        each = [self.evaluate([trained(sites[number]) for sites in self.sites]) for number in range(SITES_ALONE)]
        return {"alone": cert.mean(each)}

    def members(self):
        """What services give: no held-out people, or no labels. A site without labels keeps its attacks."""

        def unlabelled(site):
            days = _changed(site.days, malicious=False, reviewed=False)
            return self.site(days, replace(site.histories, labels=NO_LABELS))

        half = SITES // 2
        ways = {
            "a quarter held out": lambda sites: [
                self.site(site.days.where(~HELD_OUT), site.histories) for site in sites
            ],
            "5 sites with labels": lambda sites: sites[:half],
            "5 with labels and 5 without": lambda sites: [*sites[:half], *map(unlabelled, sites[half:])],
        }
        return {
            name: self.evaluate([self.federate(way(sites), calibrated_on=sites) for sites in self.sites])
            for name, way in ways.items()
        }

    def hundred(self):
        def split_days(fold):
            keys = fold.learn.days.select(*KEY).unique().sort(*KEY)
            keys = keys.with_columns(site=np.random.default_rng(self.seed).permutation(keys.height) % 100)
            sites = fold.learn.days.join(keys, on=[*KEY], maintain_order="left")["site"].to_numpy()
            return [self.site(fold.learn.where(sites == site), fold.histories) for site in range(100)]

        return {"100 sites": self.evaluate([self.federate(split_days(fold)) for fold in self.folds])}

    def poisoned(self):
        return {
            f"2 poisoned, {rule}": self.evaluate([self.federate(sites, poisoned=2, rule=rule) for sites in self.sites])
            for rule in ("mean", "multi-krum", "trimmed-mean", "median", "robust-rate")
        }

    def options(self):
        variants = {"dropout 0.5": {"dropout": 0.5}, "FedProx 0.01": {"proximal": 0.01}, "FedProx 1": {"proximal": 1}}
        return {
            name: self.evaluate([self.federate(sites, **given) for sites in self.sites])
            for name, given in variants.items()
        }

    def traffic(self):
        """Every message in both directions. The size of an encrypted update does not depend on training."""
        found = {}
        for encryption in (Terms().encryption, "ckks"):
            simulation = simulate(self.learner, self.sites[0], Terms(encryption=encryption, steps=1), self.seed)
            simulation.run(self.rounds)
            found[f"traffic, {encryption}"] = {"megabytes": simulation.traffic / 1e6}
        return found

    def privacy(self):
        return {
            f"epsilon {epsilon([noise] * self.rounds, 1e-5):.0f}": self.evaluate(
                [self.federate(sites, noise=noise) for sites in self.sites]
            )
            for noise in NOISES
        }

    def inversion(self):
        return invert(self.learner, self.sites[0], NOISES, self.seed)

    @cached_property
    def federated(self):
        return [self.federate(sites) for sites in self.sites]

    def site(self, days, histories):
        return SimulatedSite(days, histories, self.starter, self.seed)

    def federate(self, sites, poisoned=0, calibrated_on=None, **given):
        """Under the default terms, but for those `given`. Poisoned updates are sent in the clear."""
        tasks = [site.task(self.learner) for site in sites]
        tasks[:poisoned] = map(Poisoned, tasks[:poisoned])
        terms = choose_terms(encryption="none" if poisoned else None, steps=self.steps, **given)
        weights = Simulation(TASK, tasks, terms, self.seed, SAMPLE).run(self.rounds)
        return global_model(self.learner, weights, calibrated_on or sites)

    def evaluate(self, models):
        return _figures(pl.concat(_scored(model, test) for model, test in zip(models, self.tests, strict=True)))


def _changed(examples, *columns, **named):
    return Examples(replace(examples.deviations, days=examples.days.with_columns(*columns, **named)))


def _scored(model, test):
    return cert.decided(test, Scorer(model, SETTINGS).score(test.deviations), model.card.threshold)


def _figures(days):
    return {name: value for name, value in cert.figures(days).items() if name != "false_flags_at_any_hour"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS + EXTRA_ROWS, default=ROWS)
    parser.add_argument("--folds", nargs="+", type=int, choices=range(3), default=range(3))
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--steps", type=int, default=Terms().steps)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    bench, results = Bench(arguments.folds, arguments.rounds, arguments.steps, arguments.seed), {}
    for row in arguments.rows:
        for name, figures in getattr(bench, row)().items():
            results[name] = {figure: round(value, 4) for figure, value in figures.items()}
            print(f"{name:32}", *(f"{figure} {value:<7g}" for figure, value in results[name].items()), flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
