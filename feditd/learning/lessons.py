"""Learning from few labels among many unreviewed days."""

import numpy as np
import polars as pl

from feditd.detector.examples import Examples
from feditd.detector.fitting import Recipe
from feditd.detector.model import Model
from feditd.detector.personalising import Personalised, personalise
from feditd.detector.scorer import Scorer
from feditd.site.runtime import ModelSettings

RECIPE = Recipe(steps=200, learning_rate=1e-3)
_BENIGN_LABELS_SHARE = 0.1  # as many copies of them as this share of the days
_MOST_COPIES = 50


def learn(start: Model, current: Scorer, site: Examples, settings: ModelSettings) -> Personalised:
    """Personalise `start`, and put the result through the gate against `current`."""
    taught, held = site.split()
    # A day that waits in the queue is not yet a false flag, and must not teach the model to overlook its like.
    queued = current.score(taught.deviations) >= current.threshold
    taught = taught.where(taught.days["reviewed"].to_numpy() | ~queued)
    # Each false flag that an analyst has confirmed is one day in thousands, and would hardly ever be drawn.
    corrected = taught.where(pl.col("reviewed") & ~pl.col("malicious"))
    copies = min(int(len(taught) * _BENIGN_LABELS_SHARE / max(len(corrected), 1)), _MOST_COPIES)
    repeated = Examples(corrected.deviations.take(np.tile(np.arange(len(corrected)), copies)))
    return personalise(start, current, Examples.concat([taught, repeated, held]), settings, lambdas=(0,), recipe=RECIPE)
