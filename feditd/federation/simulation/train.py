"""Training from files by federation, among simulated sites."""

import functools
from collections.abc import Sequence

import numpy as np
import polars as pl

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model, Weights
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Progress
from feditd.detector.training.mixing import Histories
from feditd.detector.training.thresholds import TRAINED_FLAG_RATE, choose_surprise_limit, choose_threshold, peaks
from feditd.detector.training.train import Training, describe, starting_network
from feditd.errors import InputError
from feditd.federation.protocol.terms import Terms, choose_terms
from feditd.federation.simulation.rounds import Simulation
from feditd.federation.site.examples import count_examples, round_examples
from feditd.federation.site.task import TASK, DayTask, Learner

ROUNDS = 10
SAMPLE = 10
# The benign days of every third week train no site, so that the threshold is set on days that the model has not seen.
_UNSEEN = ~pl.col("malicious") & (pl.col("day") // 7 % 3 == 0)


class SimulatedSite:
    """Its days never change, so it makes its examples once, when it first trains."""

    def __init__(self, days: Examples, histories: Histories, current: Scorer, seed: int) -> None:
        self.days = days
        self._learn_from = days.where(~_UNSEEN)
        self.histories = histories
        self._current = current
        self._seed = seed

    @functools.cached_property
    def examples(self) -> Examples:
        return round_examples(self._learn_from, self.histories, self._current, self._seed)

    def task(self, learner: Learner) -> DayTask:
        reviewed = self._learn_from.days.filter(~pl.col("partial"))["reviewed"]
        count = count_examples(int(reviewed.sum()), int((~reviewed).sum()))
        # The smallest sites still have to make a cohort.
        return DayTask(learner, lambda: max(count, 1) if len(reviewed) else 0, lambda _: self.examples)


def train_federated(
    shares: Sequence[Examples],
    histories: Sequence[Histories],
    training: Training,
    settings: ModelSettings,
    steps: int | None,
    progress: Progress = lambda done, total: None,
) -> Model:
    malicious = np.concatenate([share.malicious for share in shares])
    if not malicious.any() or malicious.all():
        raise InputError("training needs both malicious and other days; check that the labels match the logs")
    learner, starter = Learner(starting_network(training.spec, settings, training.seed)), Scorer(Model.load(), settings)
    sites = [SimulatedSite(*its, starter, training.seed) for its in zip(shares, histories, strict=True)]
    terms = choose_terms(cohort=min(len(shares), Terms().cohort), steps=steps)
    simulation = simulate(learner, sites, terms, training.seed)
    return global_model(learner, simulation.run(ROUNDS, progress), sites, training.false_flag_rate)


def split_people(examples: Examples, sites: int, seed: int) -> list[Examples]:
    people = np.random.default_rng(seed).permutation(examples.days["person"].unique().sort().to_numpy())
    if len(people) < sites:
        raise InputError(f"{len(people)} people cannot be split among {sites} sites")
    return [examples.where(pl.col("person").is_in(people[site::sites].tolist())) for site in range(sites)]


def simulate(learner: Learner, sites: Sequence[SimulatedSite], terms: Terms, seed: int) -> Simulation:
    return Simulation(TASK, [site.task(learner) for site in sites], terms, seed, SAMPLE)


def global_model(
    learner: Learner, weights: Weights, sites: Sequence[SimulatedSite], false_flag_rate: float = TRAINED_FLAG_RATE
) -> Model:
    """One threshold for all is set from the sites' scores. In a real federation each site sets its own."""
    network, examples = learner.load(weights), Examples.concat([site.days for site in sites])
    unseen = examples.where(_UNSEEN | pl.col("malicious"))
    calibration = examples if unseen.malicious.all() else unseen
    threshold = choose_threshold(peaks(calibration, network.scores(calibration.deviations)), false_flag_rate)
    surprise_limit = choose_surprise_limit(examples.where(~examples.malicious).deviations)
    return network.model("global", threshold, f"{describe(examples)}, at {len(sites)} sites", surprise_limit)
