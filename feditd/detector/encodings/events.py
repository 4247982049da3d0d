"""The FedITD paper's encoding: a token for each event in order, naming its activity and its hour. It has no history."""

import numpy as np
import polars as pl
import torch
from torch import nn

from feditd.detector.encodings.encoded import Encoded, Padded
from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.days import keep_first
from feditd.stream.deviations import Deviations

MAX_TOKENS = 127
TOKENS = 24 * len(BEHAVIOURS)
MASK = TOKENS


def encode(deviations: Deviations) -> Encoded:
    cells = keep_first(deviations.cells.sort("row", "first", "behaviour"), ["row"], MAX_TOKENS)
    before = (pl.col("count").cum_sum() - pl.col("count")).over("row").cast(pl.Int64)
    repeats = cells.select(pl.min_horizontal("count", MAX_TOKENS - before).clip(0)).to_series().to_numpy()
    rows = np.repeat(cells["row"].cast(pl.Int64).to_numpy(), repeats)
    tokens = np.repeat((cells["behaviour"].cast(pl.Int64) * 24 + cells["hour"]).to_numpy(), repeats)
    return Encoded.of(
        rows, tokens, np.empty((len(rows), 0), np.float32), np.empty((deviations.days.height, 0), np.float32)
    )


class Embedding(nn.Module):
    """Token `behaviour * 24 + hour` is the sum of the two, which keeps the table small."""

    ordered = True

    def __init__(self, width: int) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 1, width) * 0.1)
        self.behaviour = nn.Parameter(torch.randn(len(BEHAVIOURS) + 1, width) * 0.1)
        self.hour = nn.Parameter(torch.randn(24, width) * 0.1)

    def forward(self, days: Padded) -> torch.Tensor:
        tokens = self.behaviour[days.tokens // 24] + self.hour[days.tokens % 24]
        return torch.cat([self.start.expand(len(tokens), -1, -1), tokens], dim=1)
