"""Gradient steps on one site's flows. Training alone is the same rounds as in a federation, without the averaging."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl
import torch
from torch.nn import functional

from feditd.detector.model.model import Weights
from feditd.flows.model.examples import BENIGN, FlowExamples
from feditd.flows.model.features import INPUTS_PER_FEATURE, scale
from feditd.flows.model.network import UNITS, first_weights

ROUNDS = 20
_BATCH = 128
_RATE = 2e-3
_LOWEST_RATE_SHARE = 0.05
_HIDDEN_SHARE = 0.1  # of the features, so that the network copes with missing ones and depends on no single one
_PASSES_IN_A_ROUND = 2
_FEWEST_STEPS, _MOST_STEPS = 10, 1000


def steps_for(flows: int) -> int:
    """The steps of one round at a site with this many flows."""
    return int(np.clip(_PASSES_IN_A_ROUND * flows / _BATCH, _FEWEST_STEPS, _MOST_STEPS))


def forward(weights: Mapping[str, torch.Tensor], values: torch.Tensor) -> torch.Tensor:
    """`network.log_odds`, with gradients."""
    for layer in range(len(UNITS)):
        values = (functional.selu(values) if layer else values) @ weights[f"{layer}.weight"] + weights[f"{layer}.bias"]
    return values[..., 0]


class Learner:
    """Its learning rate falls over the first `rounds` rounds, and stays low after them."""

    def __init__(self, examples: FlowExamples, rounds: int = ROUNDS) -> None:
        self._values = examples.values()
        self._hostile = examples.hostile.astype(np.float32)
        self._chances = _chances(examples).cumsum()
        self._rounds = rounds
        self._done = 0

    def start(self, seed: int) -> Weights:
        return first_weights(self._values.shape[1] * INPUTS_PER_FEATURE, seed)

    def train_round(self, start: Weights, steps: int, seed: int, proximal: float = 0) -> Weights:
        """`proximal` is FedProx's pull towards `start`."""
        random = np.random.default_rng(seed)
        weights = {name: torch.tensor(part, requires_grad=True) for name, part in start.items()}
        rate = _RATE * max(1 - self._done / self._rounds, _LOWEST_RATE_SHARE)
        optimiser = torch.optim.Adam(weights.values(), rate, fused=True)
        for _ in range(steps):
            rows = self._chances.searchsorted(random.random(_BATCH) * self._chances[-1])
            values = self._values[rows]
            values[random.random(values.shape) < _HIDDEN_SHARE] = np.nan
            odds = forward(weights, torch.from_numpy(scale(values)))
            loss = functional.binary_cross_entropy_with_logits(odds, torch.from_numpy(self._hostile[rows]))
            if proximal:
                loss += proximal / 2 * sum((weights[n] - torch.tensor(start[n])).square().sum() for n in start)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        self._done += 1
        return {name: part.detach().numpy() for name, part in weights.items()}


def _chances(examples: FlowExamples) -> np.typing.NDArray[np.float64]:
    """Half of a batch is benign. Attacks share the rest by the root of their count, so that rare ones are drawn too."""
    chance = 1 / pl.len().over("kind").sqrt()
    flows = examples.flows.select(benign=pl.col("kind") == BENIGN, chance=chance)
    return flows.select(pl.col("chance") / pl.col("chance").sum().over("benign")).to_series().to_numpy()


def fit(
    examples: FlowExamples,
    rounds: int = ROUNDS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Weights:
    learner = Learner(examples, rounds)
    weights = learner.start(seed)
    for done in range(1, rounds + 1):
        weights = learner.train_round(weights, steps_for(len(examples)), seed * rounds + done)
        progress(done, rounds)
    return weights
