"""Days as the network takes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feditd.stream.columnar.grouping import Numbers

if TYPE_CHECKING:
    import torch


class Padded(NamedTuple):
    tokens: torch.Tensor  # days x length
    values: torch.Tensor  # days x length x values
    context: torch.Tensor  # days x context
    mask: torch.Tensor  # days x length; true for a real token

    def to(self, device: torch.device) -> Padded:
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
    def of(rows: Numbers, tokens: Numbers, values: NDArray[np.float32], context: NDArray[np.float32]) -> Encoded:
        """`rows` gives each token's day, in rising order."""
        lengths = np.bincount(rows, minlength=len(context))
        return Encoded(tokens, values, context, lengths, lengths.cumsum() - lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def alike(self, tokens: int) -> list[Numbers]:
        """Split the days into batches of about `tokens`, with days of similar length together."""
        order = np.argsort(self.lengths, kind="stable")
        batch = np.cumsum(self.lengths[order] + 1) // tokens
        return np.split(order, np.flatnonzero(np.diff(batch)) + 1) if len(order) else []

    def arrays(self, days: Numbers, length: int = 1) -> dict[str, NDArray[Any]]:
        """Return the fields of `Padded` for some of the days."""
        steps = np.arange(self.lengths[days].max(initial=length))
        mask = steps < self.lengths[days, None]
        at = (self.starts[days, None] + steps)[mask]
        tokens, values = np.zeros(mask.shape, np.int64), np.zeros((*mask.shape, self.values.shape[1]), np.float32)
        tokens[mask], values[mask] = self.tokens[at], self.values[at]
        return {"tokens": tokens, "values": values, "context": self.context[days], "mask": mask}

    def pad(self, days: Numbers, length: int = 1) -> Padded:
        import torch

        return Padded(**{name: torch.from_numpy(array) for name, array in self.arrays(days, length).items()})
