"""The FedITD paper's augmentation: more malicious days, by letting a masked model insert and substitute events.

Both the masked model and the days that it varies come from the examples given, so call this after splitting.
"""

import numpy as np
import polars as pl
import torch
from torch.nn import functional

from feditd.detector.model.encodings import events
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.network import Network
from feditd.detector.training.examples import Examples
from feditd.errors import InputError
from feditd.stream.baselines.features import Deviations
from feditd.stream.columnar.grouping import Numbers

COPIES = 4
EDITS = 3
_BATCH = 32


def augment(network: Network, examples: Examples, steps: int, seed: int) -> Examples:
    """Return `examples` with `COPIES` variants of each malicious day, each with `EDITS` events inserted or replaced.

    The network is trained as the masked model, and its weights are restored afterwards.
    """
    if network.spec.encoding != "events":
        raise InputError("augmenting works on sequences of events; add --encoding events")
    if not examples.malicious.any():
        return examples
    rng, before = np.random.default_rng(seed), network.weights()
    encoded = events.encode(examples.deviations)
    days = np.split(encoded.tokens, encoded.starts[1:])
    rows = np.repeat(np.flatnonzero(examples.malicious), COPIES)
    head = _learn_to_fill_gaps(network, days, steps, rng)
    variants = [
        variant
        for some in np.array_split(rows, len(rows) // _BATCH + 1)
        for variant in _vary(network, head, [days[row] for row in some], rng)
    ]
    network.assign(before)

    tokens = pl.Series(np.concatenate(variants))
    cells = pl.DataFrame({"row": np.repeat(np.arange(len(variants)), [len(variant) for variant in variants])})
    cells = cells.with_columns(
        behaviour=tokens // 24, hour=tokens % 24, count=1, first=pl.int_range(pl.len()).over("row")
    )
    copies = examples.deviations.take(rows)
    made = Deviations(copies.days, copies.behaviours, cells.cast(copies.cells.schema))
    return Examples.concat([examples, Examples(made)])


def _learn_to_fill_gaps(network: Network, days: list[Numbers], steps: int, rng: np.random.Generator) -> torch.Tensor:
    head = torch.zeros(events.TOKENS, network.head.in_features, device=network.device, requires_grad=True)
    optimiser = torch.optim.AdamW([head, *network.trainable().values()], 2e-3)
    for _ in range(steps):
        drawn = [days[row] for row in rng.integers(len(days), size=_BATCH)]
        gaps = [int(rng.integers(len(day))) for day in drawn]
        hidden = torch.tensor([day[gap] for day, gap in zip(drawn, gaps, strict=True)], device=network.device)
        optimiser.zero_grad()
        functional.cross_entropy(_guess(network, head, drawn, gaps), hidden).backward()
        optimiser.step()
    return head


@torch.no_grad()
def _vary(network: Network, head: torch.Tensor, days: list[Numbers], rng: np.random.Generator) -> list[Numbers]:
    for _ in range(EDITS):
        gaps = [int(rng.integers(len(day))) for day in days]
        # An insertion is the substitution of an event that has just been doubled.
        days = [
            np.insert(day, gap, day[gap]) if len(day) < events.MAX_TOKENS and rng.random() < 0.5 else day.copy()
            for day, gap in zip(days, gaps, strict=True)
        ]
        logits = _guess(network, head, days, gaps).cpu().numpy()
        for day, gap, token in zip(days, gaps, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), strict=True):
            day[gap] = token
    return days


def _guess(network: Network, head: torch.Tensor, days: list[Numbers], gaps: list[int]) -> torch.Tensor:
    """Return logits for the event at each day's gap."""
    rows = np.repeat(np.arange(len(days)), [len(day) for day in days])
    masked = Encoded.of(
        rows, np.concatenate(days), np.empty((len(rows), 0), np.float32), np.empty((len(days), 0), np.float32)
    )
    masked.tokens[masked.starts + gaps] = events.MASK
    return functional.linear(network.features(masked.pack(np.arange(len(days))).to(network.device)), head)
