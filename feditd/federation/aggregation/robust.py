"""Rules that combine unencrypted updates. The robust ones ignore weights, and count each sender equally."""

import math
from collections.abc import Callable

import numpy as np

from feditd.federation.aggregation.updates import Vector

# Takes the updates as rows, their weights, and how many of them may be hostile.
Rule = Callable[[Vector, Vector, int], Vector]


def allowed_for(senders: int, share: float) -> int:
    """How many of the senders may be hostile: always fewer than half."""
    return min(math.ceil(senders * share - 1e-9), (senders - 1) // 2)


def _mean(updates: Vector, weights: Vector, hostile: int) -> Vector:
    return np.asarray(weights @ updates / weights.sum())


def _trimmed_mean(updates: Vector, weights: Vector, hostile: int) -> Vector:
    return np.asarray(np.sort(updates, axis=0)[hostile : len(updates) - hostile].mean(axis=0))


def _median(updates: Vector, weights: Vector, hostile: int) -> Vector:
    return np.asarray(np.median(updates, axis=0))


def _multi_krum(updates: Vector, weights: Vector, hostile: int) -> Vector:
    """Average all but the updates that lie farthest from their nearest neighbours."""
    products = updates @ updates.T
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    neighbours = max(len(updates) - hostile - 2, 1)
    apart = np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)
    return np.asarray(updates[np.argsort(apart, kind="stable")[: len(updates) - hostile]].mean(axis=0))


def _robust_rate(updates: Vector, weights: Vector, hostile: int) -> Vector:
    """The rule of Ozdayi and others: step backwards wherever the signs agree by no more than the hostile votes."""
    agreed = np.abs(np.sign(updates).sum(axis=0)) > hostile
    return np.asarray(np.where(agreed, 1, -1) * updates.mean(axis=0))


RULES: dict[str, Rule] = {
    "mean": _mean,
    "trimmed-mean": _trimmed_mean,
    "median": _median,
    "multi-krum": _multi_krum,
    "robust-rate": _robust_rate,
}
