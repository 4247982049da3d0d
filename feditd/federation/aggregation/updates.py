"""An update is a vector of 16-bit whole numbers, so every site gets exactly the same sum under every scheme."""

import math

import numpy as np
from numpy.typing import NDArray

from feditd.detector.model.model import Weights
from feditd.federation.aggregation.noise import secure_noise, spread
from feditd.federation.protocol.messages import ProtocolError
from feditd.federation.protocol.terms import Terms

Vector = NDArray[np.float64]
Whole = NDArray[np.int64]

LARGEST = 2**15 - 1
_TAIL = 6  # standard deviations of noise that fit in the 16-bit range


def flatten(weights: Weights) -> NDArray[np.float32]:
    return np.concatenate([weights[name].ravel() for name in sorted(weights)], dtype=np.float32)


def unflatten(vector: NDArray[np.float32], like: Weights) -> Weights:
    names = sorted(like)
    parts = np.split(vector, np.cumsum([like[name].size for name in names])[:-1])
    return {name: part.reshape(like[name].shape).copy() for name, part in zip(names, parts, strict=True)}


def unit(terms: Terms) -> float:
    """The change of a weight that the whole number 1 stands for."""
    return (terms.clip + _TAIL * spread(terms)) / LARGEST


def longest(terms: Terms, size: int) -> float:
    """The length, in units, that no honest update exceeds: the clip, the noise and the rounding."""
    return (terms.clip + spread(terms) * (math.sqrt(size) + _TAIL)) / unit(terms) + math.sqrt(size)


def shorten(vector: Vector, length: float) -> Vector:
    return vector * min(1, length / (float(np.linalg.norm(vector)) or 1))


def prepare(before: Weights, after: Weights, terms: Terms, seed: int) -> Whole:
    """Drop out, clip, add noise and round, in that order: nothing may lengthen an update between clip and noise."""
    if {name: part.shape for name, part in before.items()} != {name: part.shape for name, part in after.items()}:
        raise ProtocolError("training changed the shape of the model")
    change = flatten(after).astype(np.float64) - flatten(before)
    if not np.isfinite(change).all():
        raise ProtocolError("training gave numbers that are not finite")
    if terms.dropout:
        change *= (np.random.default_rng(seed).random(len(change)) >= terms.dropout) / (1 - terms.dropout)
    change = shorten(change, terms.clip)
    if terms.noise:
        change += spread(terms) * secure_noise(len(change))
    return np.rint(change / unit(terms)).clip(-LARGEST, LARGEST).astype(np.int64)
