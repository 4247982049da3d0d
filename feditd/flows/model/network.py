"""Dense layers of 300, 250 and 1 units with SELU between them. Scoring needs NumPy alone."""

import itertools

import numpy as np

from feditd.detector.model.model import Weights
from feditd.flows.model.features import Values

UNITS = (300, 250, 1)
_SELU_SCALE, _SELU_ALPHA = np.float32(1.0507010), np.float32(1.6732632)


def first_weights(inputs: int, seed: int) -> Weights:
    """LeCun-normal weights, which SELU needs to keep each layer's output normalised."""
    random = np.random.default_rng(seed)
    weights: Weights = {}
    for layer, (fan_in, units) in enumerate(itertools.pairwise((inputs, *UNITS))):
        weights[f"{layer}.weight"] = random.normal(0, fan_in**-0.5, (fan_in, units)).astype(np.float32)
        weights[f"{layer}.bias"] = np.zeros(units, np.float32)
    return weights


def log_odds(weights: Weights, inputs: Values) -> Values:
    values = inputs
    for layer in range(len(UNITS)):
        if layer:
            values = _SELU_SCALE * (np.maximum(values, 0) + _SELU_ALPHA * np.expm1(np.minimum(values, 0)))
        values = values @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]
    return values[:, 0]
