"""Days as the network takes them."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feditd.stream.columnar.grouping import Numbers

if TYPE_CHECKING:
    import torch

_TOKENS_STEP = 32


class Packed(NamedTuple):
    """A batch. Short days share a row of the backbone's input, so that next to none of it is padding."""

    tokens: torch.Tensor  # of one day after another
    values: torch.Tensor  # tokens x values
    context: torch.Tensor  # days x context
    sources: torch.Tensor  # rows x length; what fills each place, counting the days' first tokens and then `tokens`
    owners: torch.Tensor  # rows x length; the day of each place, or -1 for padding
    firsts: torch.Tensor  # the place of each day's first token, counted through the rows

    def to(self, device: torch.device) -> Packed:
        if device.type == "cpu":
            return self
        return Packed(*(tensor.pin_memory().to(device, non_blocking=True) for tensor in self))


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

    def arrays(self, days: Numbers, *, regular: bool = False) -> dict[str, NDArray[Any]]:
        """Return the fields of `Packed` for one or more of the days.

        `regular` batches come in few shapes. PyTorch compiles its 16-bit kernels for each shape, which takes longer
        than a training step does.
        """
        lengths, numbers = self.lengths[days], np.arange(len(days))
        firsts, shape = _fill_rows(lengths + 1, int((self.lengths if regular else lengths).max()) + 1)
        owner = np.repeat(numbers, lengths)
        steps = np.arange(len(owner)) - (lengths.cumsum() - lengths)[owner]
        places, at = np.concatenate([firsts, firsts[owner] + 1 + steps]), self.starts[days][owner] + steps
        sources, owners = np.zeros(shape, np.int64), np.full(shape, -1)
        sources.put(places, np.arange(len(places)))
        owners.put(places, np.concatenate([numbers, owner]))
        at = np.resize(at, len(at) + -len(at) % _TOKENS_STEP) if regular else at
        fields = self.tokens[at], self.values.take(at, axis=0), self.context[days], sources, owners, firsts
        return dict(zip(Packed._fields, fields, strict=True))

    def pack(self, days: Numbers, *, regular: bool = False) -> Packed:
        import torch

        return Packed(*map(torch.from_numpy, self.arrays(days, regular=regular).values()))


def _fill_rows(sizes: Numbers, length: int) -> tuple[Numbers, tuple[int, int]]:
    """Return where each day begins, and the shape of the rows. Each row takes the longest days that still fit."""
    if 2 * sizes.min() > length:
        return np.arange(len(sizes)) * length, (len(sizes), length)
    order = np.argsort(sizes, kind="stable")
    days, left, firsts, end = order.tolist(), sizes[order].tolist(), np.empty(len(sizes), np.int64), 0
    while left:
        place, end = end, end + length
        while fitting := bisect_right(left, end - place):
            firsts[days.pop(fitting - 1)] = place
            place += left.pop(fitting - 1)
    return firsts, (end // length, length)
