"""Differential privacy for a whole site: it adds the noise itself, so the guarantee needs no trust in others."""

import os
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from feditd.federation.protocol.terms import Terms

_ORDERS = (1 + np.geomspace(1e-6, 1e5, 400)).tolist()  # of Rényi divergence; the accountant takes the best


def spread(terms: Terms) -> float:
    """The noise's standard deviation. Two clipped updates, from any two sets of logs, differ by twice the clip."""
    return terms.noise * 2 * terms.clip


def secure_noise(size: int) -> NDArray[np.float64]:
    """Standard normal numbers from the operating system's generator, by Box and Muller's transform."""
    radius, angle = ((np.frombuffer(os.urandom(16 * size), np.uint64) >> 11).reshape(2, size) + 1) / 2**53
    return np.asarray(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle))


def epsilon(multipliers: Sequence[float], delta: float) -> float:
    """The privacy spent by one update at each of these noise multipliers.

    No amplification by sampling is claimed, since the coordinator knows whom it sampled.
    """
    from opacus.accountants import RDPAccountant

    accountant = RDPAccountant()
    accountant.history = [(multiplier, 1.0, count) for multiplier, count in Counter(multipliers).items()]
    return float(accountant.get_epsilon(delta, alphas=_ORDERS))
