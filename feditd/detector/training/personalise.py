"""Adapting a model to one site: Deep CORAL on its days, its labels if it has any, and its own threshold.

The source domain is the simulator, so no other site's data is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import GateResult, judge
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Penalty, Progress, Recipe, fit, stage
from feditd.detector.training.simulated import NO_JOB_SEARCH, replay_set
from feditd.detector.training.thresholds import PERSONALISED_FLAG_RATE, choose_surprise_limit, exceeded_by, peaks
from feditd.detector.training.train import describe
from feditd.errors import InputError

LAMBDAS = (0.0, 1.0, 10.0)
RECIPE = Recipe(steps=200, learning_rate=7e-4, noise=0.05, evenness=0.5)
# With no labels, the usual learning rate would make the model forget more than it learns.
_RATE_FACTOR_WITHOUT_LABELS = 0.1
FEWEST_DAYS = 100
_SHARE_OF_FLAGS_KEPT = 0.9
_ALIGNED_AT_ONCE = 64
_FEWEST_TO_OVERRULE = 10  # held-out malicious days


@dataclass(frozen=True)
class Personalised:
    model: Model  # the best candidate, whether or not it passed
    coral_lambda: float
    verdict: GateResult


class _Candidate(NamedTuple):
    merit: float
    coral_lambda: float
    models: list[Model]  # the same weights, with the highest threshold first


def personalise(
    start: Model,
    current: Scorer,
    site: Examples,
    settings: ModelSettings,
    *,
    lambdas: Sequence[float] = LAMBDAS,
    recipe: Recipe = RECIPE,
    seed: int = 0,
    progress: Progress = lambda done, total: None,
) -> Personalised:
    """Train from `start` once for each weight of the CORAL loss, and put the best through the gate against `current`.

    A quarter of the site's people, and of the simulator's, are kept out of training. The threshold is set on the
    former, and the best candidate is the one that then flags most of the malicious days among both.
    """
    if site.days.filter(~pl.col("partial")).height < FEWEST_DAYS:
        raise InputError(f"personalising needs at least {FEWEST_DAYS} days of the site's people")
    # A global model was trained on other sites' labels, whose benefit neither the simulator nor unlabelled days show.
    # So its unchanged weights are a candidate too, and win unless the site's own labels favour another.
    shared = start.card.layer == "global"
    simulator = replay_set().where(NO_JOB_SEARCH) if shared else replay_set()
    (learn, held), (source, source_held) = site.split(), simulator.split()
    if not learn.days["reviewed"].any():
        recipe = replace(recipe, learning_rate=recipe.learning_rate * _RATE_FACTOR_WITHOUT_LABELS)
    network = Network(start.card.spec, settings)
    network.start_from(start)
    limit = choose_surprise_limit(site.where(~site.malicious).deviations)
    rates = _flag_rates(current, held)

    def candidate(weight: float) -> _Candidate:
        own, simulated = (peaks(part, network.scores(part.deviations)) for part in (held, source_held))
        # Even where a site's scores are low, the threshold must not flag the simulator's benign days.
        thresholds = [max(exceeded_by(own, rate), exceeded_by(simulated, PERSONALISED_FLAG_RATE)) for rate in rates]
        test_sets = [own] if shared else [own, simulated]
        recalls = [(days.filter("malicious")["score"] >= thresholds[0]).to_numpy() for days in test_sets]
        merit = sum(float(recall.mean()) for recall in recalls if len(recall) >= (_FEWEST_TO_OVERRULE if shared else 1))
        return _Candidate(merit, weight, [network.model("personal", at, describe(learn), limit) for at in thresholds])

    candidates = [candidate(0)] if shared else []
    can_win = not shared or held.malicious.sum() >= _FEWEST_TO_OVERRULE
    for at, weight in enumerate(lambdas if can_win else ()):
        network.start_from(start)
        penalty = _coral(network, source, learn, weight, seed) if weight and len(learn) else None
        fit(network, [source, learn], recipe, seed, penalty, stage(progress, at, len(lambdas)))
        candidates.append(candidate(weight))
    best = max(candidates, key=lambda found: found.merit)
    for model in best.models:
        if (verdict := judge(Scorer(model, settings), current, held)).passed:
            break
    return Personalised(model, best.coral_lambda, verdict)


def _flag_rates(current: Scorer, held: Examples) -> list[float]:
    """The rates to set a threshold for, in the order to try them.

    Unreviewed days may hold real attacks. A model that detects those would lose its recall if it had to flag few.
    """
    others = peaks(held, current.score(held.deviations)).filter(malicious=False)["score"]
    nearly_as_many = _SHARE_OF_FLAGS_KEPT * int((others >= current.threshold).sum()) / max(len(others), 1)
    return (
        [PERSONALISED_FLAG_RATE, nearly_as_many]
        if nearly_as_many > PERSONALISED_FLAG_RATE
        else [PERSONALISED_FLAG_RATE]
    )


def coral_loss(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The squared distance between the covariances of two batches of features, over 4 d squared."""
    return (torch.cov(source.T) - torch.cov(target.T)).square().mean() / 4


def _coral(network: Network, source: Examples, target: Examples, weight: float, seed: int) -> Penalty:
    """Attacks are rare at a site, so it is aligned with the simulator's benign days alone."""
    rng = np.random.default_rng(seed)
    domains = [network.encoding.encode(part.where(~pl.col("malicious")).deviations) for part in (source, target)]

    def penalty() -> torch.Tensor:
        batches = (days.pad(rng.integers(len(days), size=_ALIGNED_AT_ONCE)).to(network.device) for days in domains)
        return weight * coral_loss(*(network.features(batch).float() for batch in batches))

    return penalty
