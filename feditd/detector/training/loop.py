"""The gradient steps that every kind of training shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from torch.nn import functional

from feditd.detector.model.encodings.encoded import Packed
from feditd.detector.model.network import Network, has_bfloat16
from feditd.detector.training.examples import Examples
from feditd.simulator import SCENARIOS
from feditd.simulator.person import JOB_EPISODES

# Called with the number of steps done, and the total.
Progress = Callable[[int, int], None]
# An extra term of each step's loss.
Penalty = Callable[[], torch.Tensor]


def stage(progress: Progress, number: int, stages: int) -> Progress:
    """Report one of several equal stages as part of the whole."""
    return lambda done, total: progress(number * total + done, stages * total)


@dataclass(frozen=True)
class Recipe:
    steps: int = 280
    batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    malicious_share: float = 0.15  # of each batch, however rare such days are
    evenness: float = 0.1  # from 0, where every malicious day is drawn alike, to 1, where every insider is
    background_weight: float = 0.3  # how often an unreviewed day is drawn, relative to a benign one
    partial_weight: float = 0.25
    copies_share: float = 0.7  # of what is drawn from days that have copies
    hints: float = 0  # the weight of the auxiliary loss, which classifies scenarios and job searches
    noise: float = 0.08  # added to each input, so that a few insiders cannot be memorised


def fit(
    network: Network,
    sets: Sequence[Examples],
    recipe: Recipe,
    seed: int = 0,
    penalty: Penalty | None = None,
    progress: Progress = lambda done, total: None,
    shares: Sequence[float] | None = None,
) -> None:
    """Train the network's trainable parts in place. On one CPU, the same inputs and seed give the same weights.

    Each of the `sets` gets its share of the days drawn, however large it is; without `shares`, all get the same.
    """
    examples, batches = _draw(sets, shares or [1] * len(sets), recipe, seed)
    encoded = network.encoding.encode(examples.deviations)
    targets = torch.tensor(examples.malicious, dtype=torch.float32, device=network.device)
    parts = network.trainable()
    auxiliary = _AuxiliaryHead(examples, network) if recipe.hints else None
    parts |= dict(auxiliary.named_parameters()) if auxiliary else {}
    inner = [part for name, part in parts.items() if name.startswith("backbone.")]
    outer = [part for name, part in parts.items() if not name.startswith("backbone.")]
    groups: list[dict[str, Any]] = [
        {"params": outer},
        {"params": inner, "lr": recipe.learning_rate * network.tuning.pace},
    ]
    optimiser = torch.optim.AdamW(
        groups,
        recipe.learning_rate,
        betas=(0.9, 0.98),
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: _warmup_then_cosine(step / recipe.steps, recipe)
    )
    noise = torch.Generator().manual_seed(seed)
    for step, rows in enumerate(batches, 1):
        days = _jitter(encoded.pack(rows, regular=True), recipe.noise, noise).to(network.device)
        with torch.autocast(network.device.type, torch.bfloat16, enabled=has_bfloat16(network.device)):
            features = network.features(days).float()
            extra = penalty() if penalty else 0
        loss = functional.binary_cross_entropy_with_logits(network.head(features)[:, 0], targets[rows])
        extra += recipe.hints * auxiliary(features, rows) if auxiliary else 0
        optimiser.zero_grad()
        (loss + extra).backward()
        torch.nn.utils.clip_grad_norm_(parts.values(), 1.0, foreach=True)
        optimiser.step()
        schedule.step()
        progress(step, recipe.steps)


class _AuxiliaryHead(torch.nn.Module):
    """A second head, dropped after training. It predicts each day's scenario, so that the features encode that too."""

    def __init__(self, examples: Examples, network: Network) -> None:
        super().__init__()
        kinds = [pl.col("scenario").eq_missing(name).alias(name) for name in SCENARIOS]
        kinds += [pl.col("episode").eq_missing(name).alias(name) for name in JOB_EPISODES]
        self._targets = torch.tensor(examples.days.select(kinds).to_numpy(), device=network.device).float()
        self.weight = torch.nn.Parameter(
            torch.zeros(self._targets.shape[1], network.head.in_features, device=network.device)
        )
        self.bias = torch.nn.Parameter(torch.full_like(self._targets[0], -4))

    def forward(self, features: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
        logits = functional.linear(features, self.weight, self.bias)
        return functional.binary_cross_entropy_with_logits(logits, self._targets[rows]) * len(self.bias)


def _warmup_then_cosine(done: float, recipe: Recipe) -> float:
    return min((done + 1 / recipe.steps) / 0.08, 1) * (1 + math.cos(math.pi * done)) / 2


def _draw(sets: Sequence[Examples], shares: Sequence[float], recipe: Recipe, seed: int) -> tuple[Examples, np.ndarray]:
    """Return the days that any step takes, and each step's rows among them."""
    parts, portions = [], []
    for examples, share in zip(sets, shares, strict=True):
        parts += [examples, examples.copies] if examples.copies else [examples]
        portions += [share * (1 - recipe.copies_share), share * recipe.copies_share] if examples.copies else [share]
    chances = _chances(parts, portions, recipe)
    drawn = np.random.default_rng(seed).choice(len(chances), recipe.steps * recipe.batch, p=chances)
    used, rows = np.unique(drawn, return_inverse=True)
    ends = np.cumsum([len(part) for part in parts])
    taken = [
        Examples(part.deviations.take(used[(used >= end - len(part)) & (used < end)] - (end - len(part))))
        for part, end in zip(parts, ends, strict=True)
    ]
    return Examples.concat(taken), rows.reshape(recipe.steps, recipe.batch)


def _chances(sets: Sequence[Examples], shares: Sequence[float], recipe: Recipe) -> np.ndarray:
    """How likely each day is to be drawn."""
    chances = np.zeros(sum(map(len, sets)))
    for weigh, share in ((_benign_weights, 1 - recipe.malicious_share), (_malicious_weights, recipe.malicious_share)):
        weights = np.concatenate([part * weigh(examples, recipe) for examples, part in zip(sets, shares, strict=True)])
        chances += share * weights / (weights.sum() or 1)
    return np.asarray(chances / chances.sum())


def _benign_weights(examples: Examples, recipe: Recipe) -> np.ndarray:
    days = examples.days
    weights = np.where(days["partial"].to_numpy(), recipe.partial_weight, 1) * ~examples.malicious
    weights /= weights.sum() or 1
    return np.asarray(weights * np.where(days["reviewed"].to_numpy(), 1, recipe.background_weight))


def _malicious_weights(examples: Examples, recipe: Recipe) -> np.ndarray:
    people = examples.days["person"].to_numpy()[examples.malicious]
    _, insider, bad_days = np.unique(people, return_inverse=True, return_counts=True)
    weights = np.zeros(len(examples))
    weights[examples.malicious] = bad_days[insider] ** -recipe.evenness
    return np.asarray(weights / (weights.sum() or 1))


def _jitter(days: Packed, spread: float, noise: torch.Generator) -> Packed:
    return days._replace(
        values=torch.normal(days.values, spread, generator=noise),
        context=torch.normal(days.context, spread / 2, generator=noise),
    )
