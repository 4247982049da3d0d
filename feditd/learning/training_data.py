"""Learning from few labels among many unreviewed days."""

import dataclasses

import numpy as np
import polars as pl

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import JUDGED_ONLY, Examples
from feditd.detector.training.personalise import RECIPE, Personalised, personalise
from feditd.detector.training.train import describe

_BENIGN_LABELS_SHARE = 0.1  # as many copies of them as this share of the days
_MOST_COPIES = 50


def learn(start: Model, current: Scorer, site: Examples, settings: ModelSettings) -> Personalised:
    """Personalise `start`, and put the result through the gate against `current`."""
    examples = Examples.concat([lesson(current, site), site.where(JUDGED_ONLY)])
    result = personalise(start, current, examples, settings, lambdas=(0,), recipe=RECIPE)
    card = result.model.card.model_copy(update={"trained_on": describe(site.where(~JUDGED_ONLY))})  # without copies
    return dataclasses.replace(result, model=Model(card, result.model.weights))


def lesson(current: Scorer, site: Examples) -> Examples:
    """Return what to train on. It holds none of the people whom the gate judges by."""
    taught = site.where(~JUDGED_ONLY)
    # A day that waits in the queue is not yet a false flag, and must not teach the model to overlook its like.
    queued = current.score(taught.deviations) >= current.threshold
    taught = taught.where(taught.days["reviewed"].to_numpy() | ~queued)
    # Each false flag that an analyst has confirmed is one day in thousands, and would hardly ever be drawn.
    corrected = taught.where(pl.col("reviewed") & ~pl.col("malicious"))
    copies = min(int(len(taught) * _BENIGN_LABELS_SHARE / max(len(corrected), 1)), _MOST_COPIES)
    return Examples.concat([taught, Examples(corrected.deviations.take(np.tile(np.arange(len(corrected)), copies)))])
