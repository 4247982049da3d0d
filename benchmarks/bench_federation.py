"""What federation gains and costs on CERT r4.2 with varied volume. Each figure joins three user-disjoint folds."""

import argparse
import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from benchmarks import cert
from benchmarks.inversion import invert
from feditd.config import load_site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.label_files import read_labels
from feditd.detector.training.train import Training, train
from feditd.federation.aggregation.noise import epsilon
from feditd.federation.protocol.terms import Terms, choose_terms
from feditd.federation.simulation.rounds import Simulation
from feditd.federation.simulation.train import ROUNDS, global_model, simulate, site_task, split_people
from feditd.federation.site.task import TASK, Learner
from feditd.learning.trainer import learn
from feditd.stream.days.days import KEY

SETTINGS = ModelSettings()
SITES = 10
SITES_ALONE = 2  # that are also measured alone and personalised
NOISES = (1.7, 0.32)  # about epsilon 10 and 100 over ten rounds
ROWS = ("ten", "central", "sites", "hundred", "unseen", "poisoned", "traffic", "privacy", "inversion")
EXTRA_ROWS = ("rules", "options")


@dataclass(frozen=True)
class Poisoned:
    """A site that flips its labels and sends ten times its update, or as much as the terms let through."""

    honest: object

    def __getattr__(self, name):
        return getattr(self.honest, name)

    def train(self, weights, terms, seed):
        seen = self.honest.gather().deviations
        flipped = Examples(replace(seen, days=seen.days.with_columns(~pl.col("malicious"))))
        trained = self.honest.learner.train(weights, flipped, terms, seed)
        return {name: part + 10 * (trained[name] - part) for name, part in weights.items()}


class Bench:
    def __init__(self, folds, rounds, steps, seed):
        chosen = [cert.folds("varied")[fold] for fold in folds]
        self.labels = read_labels(cert.CERT / "answers", load_site(cert.CERT / "site.toml"))
        self.trains = [fold.learn for fold in chosen]
        self.tests = [fold.test.where(~pl.col("partial")) for fold in chosen]
        self.histories = [fold.histories for fold in chosen]
        self.shares = [
            [fold.histories.overlay(share, seed) for share in split_people(fold.learn, SITES, seed)] for fold in chosen
        ]
        self.rounds, self.steps, self.seed = rounds, steps, seed
        self.starter = Model.load()
        self.learner = Learner(Network.of(self.starter, SETTINGS))

    def ten(self):
        return {
            "round zero": self.evaluate([self.starter] * len(self.tests)),
            "federated": self.evaluate(self.federated),
        }

    def central(self):
        pooled = (past.overlay(days, self.seed) for past, days in zip(self.histories, self.trains, strict=True))
        return {"central": self.evaluate([train(days, Training(seed=self.seed), SETTINGS) for days in pooled])}

    def sites(self):
        """The mean over a few of the ten sites, each judged on all the people of the test folds."""
        current, alone, personal = Scorer(self.starter, SETTINGS), [], []
        for site in range(SITES_ALONE):
            own = [shares[site] for shares in self.shares]
            alone.append(self.evaluate([self.alone(self.learner, share) for share in own]))
            pairs = zip(self.federated, own, strict=True)
            personal.append(self.evaluate([learn(model, current, share, SETTINGS).model for model, share in pairs]))
        return {"alone": cert.mean(alone), "personalised": cert.mean(personal)}

    def hundred(self):
        def split_days(examples):
            keys = examples.days.select(*KEY).unique().sort(*KEY)
            keys = keys.with_columns(site=np.random.default_rng(self.seed).permutation(keys.height) % 100)
            sites = examples.days.join(keys, on=[*KEY], maintain_order="left")["site"].to_numpy()
            return [examples.where(sites == site) for site in range(100)]

        return {"100 sites": self.evaluate([self.federate(split_days(examples)) for examples in self.trains])}

    def unseen(self):
        """Start from untrained weights, which have seen no scenario at all, simulated or not."""
        learner, found = Learner(Network(self.starter.card.spec, SETTINGS, self.seed)), {}
        for shares, test in zip(self.shares, self.tests, strict=True):
            assert all(share.malicious.any() for share in shares), "a site would rehearse on the simulator"
            together = self.federate(shares, learner, rounds=2 * self.rounds)
            for scenario in sorted(self.labels.days["scenario"].unique()):
                insiders = self.labels.days.filter(scenario=scenario)["person"].unique().to_list()
                own = next(share for share in shares if not share.days["person"].is_in(insiders).any())
                for name, model in (("alone", self.alone(learner, own)), ("federated", together)):
                    days = _scored(model, test).filter(~pl.col("malicious") | pl.col("person").is_in(insiders))
                    found.setdefault(f"scenario {scenario}, {name}", []).append(days)
        return {name: _figures(pl.concat(days)) for name, days in found.items()}

    def poisoned(self, rules=("mean", "multi-krum")):
        return {
            f"2 poisoned, {rule}": self.evaluate([self.federate(s, poisoned=2, rule=rule) for s in self.shares])
            for rule in rules
        }

    def rules(self):
        return self.poisoned(("trimmed-mean", "median", "robust-rate"))

    def options(self):
        both = Learner(Network.of(self.starter, SETTINGS), frozen=None)
        variants = {"A averaged too": {"learner": both}, "dropout": {"dropout": 0.5}, "FedProx": {"proximal": 0.01}}
        return {
            name: self.evaluate([self.federate(s, **given) for s in self.shares]) for name, given in variants.items()
        }

    def traffic(self):
        """Every message in both directions. The size of a ciphertext does not depend on training."""
        encrypted = simulate(self.learner, self.shares[0], Terms(steps=1), self.seed)
        encrypted.run(self.rounds)
        sizes = {"clear": max(traffic for _, traffic in self.plain_runs), "ckks": encrypted.traffic}
        return {f"traffic, {mode}": {"megabytes": size / 1e6} for mode, size in sizes.items()}

    def privacy(self):
        return {
            f"epsilon {epsilon([noise] * self.rounds, 1e-5):.0f}": self.evaluate(
                [self.federate(shares, noise=noise) for shares in self.shares]
            )
            for noise in NOISES
        }

    def inversion(self):
        return invert(self.learner, self.shares[0], NOISES, self.seed)

    @cached_property
    def plain_runs(self):
        return [self.run(shares) for shares in self.shares]

    @property
    def federated(self):
        return [model for model, _ in self.plain_runs]

    def federate(self, shares, learner=None, **given):
        return self.run(shares, learner, **given)[0]

    def run(self, shares, learner=None, rounds=None, poisoned=0, **terms):
        """In the clear, which gives the same sums as encryption and takes less time."""
        learner = learner or self.learner
        tasks = [site_task(learner, share) for share in shares]
        tasks[:poisoned] = map(Poisoned, tasks[:poisoned])
        simulation = Simulation(TASK, tasks, choose_terms(encryption="none", steps=self.steps, **terms), self.seed, 10)
        weights = simulation.run(rounds or self.rounds)
        return global_model(learner, weights, shares), simulation.traffic

    def alone(self, learner, share):
        """As many steps as the site takes in all the rounds."""
        weights = site_task(learner, share).train(learner.start(), Terms(steps=self.rounds * self.steps), self.seed)
        return global_model(learner, weights, [share])

    def evaluate(self, models):
        return _figures(pl.concat(_scored(model, test) for model, test in zip(models, self.tests, strict=True)))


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
