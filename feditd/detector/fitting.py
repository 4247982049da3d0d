"""The gradient steps that every kind of training shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from feditd.detector.encodings.encoded import Padded
from feditd.detector.examples import Examples
from feditd.detector.network import Network, has_bfloat16

# Told how many steps are done, and of how many.
Progress = Callable[[int, int], None]
# An extra term of each step's loss.
Penalty = Callable[[], torch.Tensor]


def stage(progress: Progress, number: int, stages: int) -> Progress:
    """Report one of several equal stages as part of the whole."""
    return lambda done, total: progress(number * total + done, stages * total)


@dataclass(frozen=True)
class Recipe:
    steps: int = 600
    batch: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    malicious_share: float = 0.15  # of each batch, however rare such days are
    background_weight: float = 0.3  # how often an unreviewed day is drawn, beside a benign one
    partial_weight: float = 0.25
    noise: float = 0.02  # added to each input number


def fit(
    network: Network,
    sets: Sequence[Examples],
    recipe: Recipe,
    seed: int = 0,
    penalty: Penalty | None = None,
    progress: Progress = lambda done, total: None,
) -> None:
    """Train the network's trainable parts in place. On one CPU, the same inputs and seed give the same weights.

    Each of the `sets` gets the same share of the benign days drawn, however large it is, and likewise of the malicious.
    """
    examples = Examples.concat(list(sets))
    encoded = network.encoding.encode(examples.deviations)
    targets = torch.tensor(examples.malicious, dtype=torch.float32, device=network.device)
    parts = network.trainable()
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
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _warm_then_fall(step / recipe.steps, recipe))
    noise = torch.Generator().manual_seed(seed)
    batches = np.random.default_rng(seed).choice(len(encoded), (recipe.steps, recipe.batch), p=_chances(sets, recipe))
    for step, drawn in enumerate(batches, 1):
        # Short and long days go through apart, so that little of the work is on padding.
        rows = drawn[np.argsort(encoded.lengths[drawn], kind="stable")]
        halves = [_jitter(encoded.pad(half), recipe.noise, noise) for half in np.array_split(rows, 2)]
        with torch.autocast(network.device.type, torch.bfloat16, enabled=has_bfloat16(network.device)):
            features = torch.cat([network.features(half.to(network.device)) for half in halves]).float()
            extra = penalty() if penalty else 0
        loss = functional.binary_cross_entropy_with_logits(network.head(features)[:, 0], targets[rows])
        optimiser.zero_grad()
        (loss + extra).backward()
        torch.nn.utils.clip_grad_norm_(parts.values(), 1.0)
        optimiser.step()
        schedule.step()
        progress(step, recipe.steps)


def _warm_then_fall(done: float, recipe: Recipe) -> float:
    return min((done + 1 / recipe.steps) / 0.08, 1) * (1 + math.cos(math.pi * done)) / 2


def _chances(sets: Sequence[Examples], recipe: Recipe) -> np.ndarray:
    """How likely each day is to be drawn."""
    chances = np.zeros(sum(map(len, sets)))
    for weigh, share in ((_benign_weights, 1 - recipe.malicious_share), (_malicious_weights, recipe.malicious_share)):
        weights = np.concatenate([weigh(examples, recipe) for examples in sets])
        chances += share * weights / (weights.sum() or 1)
    return np.asarray(chances / chances.sum())


def _benign_weights(examples: Examples, recipe: Recipe) -> np.ndarray:
    days = examples.days
    weights = np.where(days["partial"].to_numpy(), recipe.partial_weight, 1) * ~examples.malicious
    weights /= weights.sum() or 1
    return np.asarray(weights * np.where(days["reviewed"].to_numpy(), 1, recipe.background_weight))


def _malicious_weights(examples: Examples, recipe: Recipe) -> np.ndarray:
    """An insider with sixty bad days has not sixty times as much to teach as one with a single day."""
    people = examples.days["person"].to_numpy()[examples.malicious]
    _, insider, bad_days = np.unique(people, return_inverse=True, return_counts=True)
    weights = np.zeros(len(examples))
    weights[examples.malicious] = bad_days[insider] ** -0.5
    return np.asarray(weights / (weights.sum() or 1))


def _jitter(days: Padded, spread: float, noise: torch.Generator) -> Padded:
    return days._replace(values=days.values + spread * torch.randn(days.values.shape, generator=noise))
