"""Days as the network takes them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


class Padded(NamedTuple):
    tokens: torch.Tensor  # days x length
    values: torch.Tensor  # days x length x values
    context: torch.Tensor  # days x context
    mask: torch.Tensor  # days x length; true for a real token

    def to(self, device: torch.device) -> "Padded":
        if device.type == "cpu":
            return self
        return Padded(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))


@dataclass(frozen=True)
class Encoded:
    """Each day has a row of `context` and `lengths` rows of `tokens` and `values`, one day after another."""

    tokens: Numbers
    values: NDArray[np.float32]
    context: NDArray[np.float32]
    lengths: Numbers
    starts: Numbers

    @staticmethod
    def of(rows: Numbers, tokens: Numbers, values: NDArray[np.float32], context: NDArray[np.float32]) -> "Encoded":
        """`rows` gives each token's day, in rising order."""
        lengths = np.bincount(rows, minlength=len(context))
        return Encoded(tokens, values, context, lengths, lengths.cumsum() - lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def pad(self, days: Numbers, length: int = 0) -> Padded:
        steps = np.arange(self.lengths[days].max(initial=length))
        mask = steps < self.lengths[days, None]
        at = np.where(mask, self.starts[days, None] + steps, 0)
        return Padded(*map(torch.from_numpy, (self.tokens[at], self.values[at], self.context[days], mask)))
