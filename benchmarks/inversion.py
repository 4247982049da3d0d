"""What an update gives away: the behaviours in the days that it was trained on.

The paper searches for inputs that explain an update. Ours need no search, which makes this the stronger attack: a
behaviour's row of the embedding moves only if the behaviour occurred. The attacker is told how many to look for.
"""

import numpy as np
import polars as pl

from feditd.detector.training.loop import Recipe, fit
from feditd.federation.aggregation.updates import prepare, unflatten
from feditd.federation.protocol.terms import choose_terms

DAYS = 120
ROWS = "embedding.behaviour.weight"


def invert(learner, sites, noises, seed):
    """Return the F1 of the behaviours recovered, from one step on one day as in the paper and from a real update."""
    rng, start = np.random.default_rng(seed), learner.start()
    whole = [site.days.where(~pl.col("partial")) for site in sites]
    one_day, real = [], []
    for number in range(DAYS):
        share = whole[number % len(whole)]
        day = share.where(np.arange(len(share)) == rng.integers(len(share)))
        fit(network := learner.load(start), [day], Recipe(steps=1, batch=2), seed)
        one_day.append((day, {name: part for name, part in network.weights().items() if name in start}))
    for site in sites:
        real.append((site.examples, learner.train(start, site.examples, choose_terms(), seed)))
    commonness = sum(np.bincount(_behaviours(share), minlength=len(start[ROWS])) for share in whole)
    found = {}
    for name, cases in (("one day", one_day), ("a site's round", real)):
        figures = {"f1_by_guessing": np.mean([_f1(days, commonness) for days, _ in cases])}
        for noise in (0, *noises):
            moved = [_moved(start, prepare(start, after, choose_terms(noise=noise), seed)) for _, after in cases]
            scores = [_f1(days, evidence) for (days, _), evidence in zip(cases, moved, strict=True)]
            figures[f"f1_at_noise_{noise}" if noise else "f1_in_the_clear"] = np.mean(scores)
        found[f"inversion, {name}"] = figures
    return found


def _behaviours(days):
    return days.deviations.behaviours["behaviour"].to_numpy()


def _moved(start, update):
    """How far each row moved, other than by the weight decay that shrinks them all."""
    rows, change = start[ROWS], unflatten(update.astype(np.float32), start)[ROWS]
    decay = (change * rows).sum(axis=1, keepdims=True) / (rows * rows).sum(axis=1, keepdims=True) * rows
    return np.linalg.norm(change - decay, axis=1)


def _f1(days, evidence):
    truth = np.unique(_behaviours(days))
    return np.isin(np.argsort(-evidence)[: len(truth)], truth).mean()
