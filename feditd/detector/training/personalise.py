"""Adapting a model to one site. It learns to tell the site's own days from the same days with misuse planted in them,
and from the site's labels if there are any. Simulated days keep it from forgetting other attacks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import GateResult, judge
from feditd.detector.model.model import Model, Weights
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.coral import coral_penalty
from feditd.detector.training.examples import HELD_OUT, Examples
from feditd.detector.training.loop import Progress, Recipe, fit, stage
from feditd.detector.training.simulated import NO_JOB_SEARCH, replay_set
from feditd.detector.training.thresholds import PERSONALISED_FLAG_RATE, choose_surprise_limit, exceeded_by, peaks
from feditd.detector.training.train import describe, score_with
from feditd.errors import InputError

LAMBDAS = (0.0,)  # Deep CORAL gains next to nothing on real people's logs
RECIPE = Recipe(steps=1200, learning_rate=1e-3, noise=0.04, evenness=0.5)
FEWEST_DAYS = 100
# More steps fit a few people so closely that other people, and their own later days, are flagged more.
_STEPS_A_PERSON, _FEWEST_STEPS = 20, 240
_SHARES = (0.35, 0.65)  # of simulated days, and of the site's
# An unreviewed day may be an attack if its odds are at least this share of those that the current model flags.
_SUSPECT_ODDS = 0.2
_BENIGN_LABELS_SHARE, _MOST_COPIES = 0.1, 50
_SHARES_OF_FLAGS = (0.5, 0.75, 0.9, 1, 1.15)
_FEWEST_TO_OVERRULE = 10  # held-out malicious days, which then choose without the planted cases
_GLOBAL_THRESHOLD = 0.5
_LAST_FLAG_RATES = (0.0035, 0.005)


class TooFewDaysError(InputError):
    """More history would mend it."""


@dataclass(frozen=True)
class Personalised:
    model: Model  # the best candidate, whether or not it passed
    coral_lambda: float
    verdict: GateResult


class _Candidate(NamedTuple):
    merit: float
    coral_lambda: float
    models: list[Model]  # the same weights, with the thresholds in the order to try them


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

    A quarter of the site's people are kept out of training. The best candidate is the one that flags most of the
    malicious and the planted days among them.
    """
    if (whole_days := site.days.filter(~pl.col("partial")).height) < FEWEST_DAYS:
        raise TooFewDaysError(f"personalising needs at least {FEWEST_DAYS} days of the site's people")
    steps = max(_STEPS_A_PERSON * site.days["person"].n_unique(), _FEWEST_STEPS)
    recipe = replace(recipe, steps=min(recipe.steps, whole_days // 2, steps))
    shared = start.card.layer == "global"
    (learn, held), source = site.split(), replay_set().where(NO_JOB_SEARCH) if shared else replay_set()
    network = Network(start.card.spec, settings)
    network.start_from(start)
    limit = choose_surprise_limit(site.where(~site.malicious).deviations)
    margins = current.margins(site.deviations)
    # A mean of sites' models is less sure of itself than the starter, whose threshold a global model comes with.
    kept, flag_rate = min(start.card.threshold, _GLOBAL_THRESHOLD if shared else 1), _flag_rate(site, margins)
    labelled = held.where(held.malicious)
    test_sets = [labelled] if shared and len(labelled) >= _FEWEST_TO_OVERRULE else [labelled, held.planted_cases]

    def candidate(weight: float) -> _Candidate:
        own, *tests = score_with(network, settings, site, *test_sets)
        days = peaks(site, own)
        # Unreviewed days may hold real attacks, so the measure is how many of them the current model flags. Only labels
        # can justify trying first a threshold that flags fewer. None is lower than before, so a quiet site stays quiet.
        shares = _SHARES_OF_FLAGS if site.days["reviewed"].any() else _SHARES_OF_FLAGS[:1:-1]
        rates = [max(share * flag_rate, PERSONALISED_FLAG_RATE) for share in shares]
        # A global model also flags what other sites call an attack, so it is last tried at rates that the gate allows.
        last_rates = [rate for rate in _LAST_FLAG_RATES if shared and rate > max(rates)]
        thresholds = [max(exceeded_by(days, rate), kept) for rate in (*rates, *last_rates)]
        merit = sum(float((scores >= min(thresholds)).mean()) for scores in tests if len(scores))
        models = [network.model("personal", at, describe(learn), limit) for at in dict.fromkeys(thresholds)]
        return _Candidate(merit, weight, models)

    # A global model holds what other sites' labels taught, which neither the simulator nor unlabelled days show. So it
    # is a candidate as it is, the others go only part of the way from it, and none learns its suspects as benign.
    candidates, origin = [candidate(0)] if shared else [], network.weights()
    teacher = Scorer(network.model("global", kept, "", limit), settings) if shared else current
    own_margins = (
        teacher.margins(learn.deviations) if shared else margins[~site.days.select(HELD_OUT).to_series().to_numpy()]
    )
    lessons = [_without_suspects(learn, own_margins)]
    lessons += [] if learn.planted is None else [training_examples(teacher, learn.planted)]
    for at, weight in enumerate(lambdas):
        network.assign(origin)
        penalty = coral_penalty(network, source, learn, weight, seed) if weight and len(learn) else None
        shares = [_SHARES[0], *[_SHARES[1] / len(lessons)] * len(lessons)]
        fit(network, [source, *lessons], recipe, seed, penalty, stage(progress, at, len(lambdas)), shares)
        if shared:
            network.assign(_halfway(origin, network.weights()))
        candidates.append(candidate(weight))
    candidates.sort(key=lambda found: -found.merit)
    refused: list[Personalised] = []

    def in_turn() -> Iterator[_Candidate]:
        yield from candidates if shared else candidates[:1]
        if not shared and all(check.passed is not None for check in refused[0].verdict.checks):
            # Half the change keeps much of the gain, and forgets less.
            network.assign(_halfway(origin, candidates[0].models[0].weights))
            yield candidate(candidates[0].coral_lambda)

    for found in in_turn():
        for model in found.models:
            result = Personalised(model, found.coral_lambda, judge(Scorer(model, settings), current, held))
            if result.verdict.passed:
                return result
            refused.append(result)
    return max(refused, key=lambda result: sum(bool(check.passed) for check in result.verdict.checks))


def _halfway(start: Weights, end: Weights) -> Weights:
    return {name: (part + end[name]) / 2 for name, part in start.items()}


def training_examples(current: Scorer, days: Examples) -> Examples:
    """Leave out unreviewed days that may be attacks, and repeat those labelled benign: each is one in thousands."""
    return _without_suspects(days, current.margins(days.deviations))


def _without_suspects(days: Examples, margins: NDArray[np.float64]) -> Examples:
    suspect = margins >= np.log(_SUSPECT_ODDS)
    days = Examples(days.deviations).where(days.days["reviewed"].to_numpy() | ~suspect)
    corrected = days.where(pl.col("reviewed") & ~pl.col("malicious"))
    copies = min(int(len(days) * _BENIGN_LABELS_SHARE / max(len(corrected), 1)), _MOST_COPIES)
    return Examples.concat([days, Examples(corrected.deviations.take(np.tile(np.arange(len(corrected)), copies)))])


def _flag_rate(days: Examples, margins: NDArray[np.float64]) -> float:
    others = peaks(days, margins).filter(malicious=False)["score"]
    return int((others >= 0).sum()) / max(len(others), 1)
