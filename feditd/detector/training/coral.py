"""Deep CORAL: a loss that aligns the covariance of a site's days with that of simulated ones."""

import numpy as np
import polars as pl
import torch

from feditd.detector.model.network import Network
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Penalty

_ALIGNED_AT_ONCE = 64


def coral_loss(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The squared distance between the covariances of two batches of features, over 4 d squared."""
    return (torch.cov(source.T) - torch.cov(target.T)).square().mean() / 4


def coral_penalty(network: Network, source: Examples, target: Examples, weight: float, seed: int) -> Penalty:
    """Attacks are rare at a site, so it is aligned with the simulator's benign days alone."""
    rng = np.random.default_rng(seed)
    domains = [network.encoding.encode(part.where(~pl.col("malicious")).deviations) for part in (source, target)]

    def penalty() -> torch.Tensor:
        batches = (days.pack(rng.integers(len(days), size=_ALIGNED_AT_ONCE), regular=True) for days in domains)
        return weight * coral_loss(*(network.features(batch.to(network.device)).float() for batch in batches))

    return penalty
