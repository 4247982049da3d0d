"""Training from files by federation, among simulated sites."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model, Weights
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Progress
from feditd.detector.training.thresholds import TRAINED_FLAG_RATE, choose_surprise_limit, choose_threshold, peaks
from feditd.detector.training.train import Training, describe, starting_network
from feditd.errors import InputError
from feditd.federation.protocol.terms import Terms, choose_terms
from feditd.federation.simulation.rounds import Simulation
from feditd.federation.site.task import TASK, DayTask, Learner

ROUNDS = 10
SAMPLE = 10
# The benign days of every third week train no site, so that the threshold is set on days that the model has not seen.
_UNSEEN = ~pl.col("malicious") & (pl.col("day") // 7 % 3 == 0)


def train_federated(
    shares: Sequence[Examples],
    training: Training,
    settings: ModelSettings,
    steps: int | None,
    progress: Progress = lambda done, total: None,
) -> Model:
    malicious = np.concatenate([share.malicious for share in shares])
    if not malicious.any() or malicious.all():
        raise InputError("training needs both malicious and other days; check that the labels match the logs")
    learner = Learner(starting_network(training.spec, settings, training.seed))
    terms = choose_terms(cohort=min(len(shares), Terms().cohort), steps=steps)
    simulation = simulate(learner, shares, terms, training.seed)
    return global_model(learner, simulation.run(ROUNDS, progress), shares, training.false_flag_rate)


def split_people(examples: Examples, sites: int, seed: int) -> list[Examples]:
    people = np.random.default_rng(seed).permutation(examples.days["person"].unique().sort().to_numpy())
    if len(people) < sites:
        raise InputError(f"{len(people)} people cannot be split among {sites} sites")
    return [examples.where(pl.col("person").is_in(people[site::sites].tolist())) for site in range(sites)]


def site_task(learner: Learner, share: Examples) -> DayTask:
    learn_from = share.where(~_UNSEEN)
    labels = learn_from.days.filter("reviewed", ~pl.col("partial")).height
    # In a file that labels only some people's days, the sites that got the others still have to make a cohort.
    return DayTask(learner, lambda: max(labels, 1) if len(learn_from) else 0, lambda: learn_from)


def simulate(learner: Learner, shares: Sequence[Examples], terms: Terms, seed: int) -> Simulation:
    return Simulation(TASK, [site_task(learner, share) for share in shares], terms, seed, SAMPLE)


def global_model(
    learner: Learner, weights: Weights, shares: Sequence[Examples], false_flag_rate: float = TRAINED_FLAG_RATE
) -> Model:
    """One threshold for all is set from the sites' scores. In a real federation each site sets its own."""
    network, examples = learner.load(weights), Examples.concat(list(shares))
    unseen = examples.where(_UNSEEN | pl.col("malicious"))
    calibration = examples if unseen.malicious.all() else unseen
    threshold = choose_threshold(peaks(calibration, network.scores(calibration.deviations)), false_flag_rate)
    surprise_limit = choose_surprise_limit(examples.where(~examples.malicious).deviations)
    return network.model("global", threshold, f"{describe(examples)}, at {len(shares)} sites", surprise_limit)
