"""The trainable half of each encoding: from its tokens and numbers to the backbone's vectors.

Each returns the first token of every day, and then all the other tokens.
"""

import torch
from torch import nn

from feditd.detector.model.encodings.behaviours import BINS, CONTEXT, SITE_CONTEXT, SITE_VALUES, VALUES
from feditd.detector.model.encodings.encoded import Packed


class BehaviourEmbedding(nn.Module):
    """Gives a day's first token its context, and each of the others a behaviour with its numbers in linear bins."""

    ordered = False

    def __init__(self, width: int, behaviours: int, context: int, values: int) -> None:
        super().__init__()
        self.behaviour = nn.Embedding(behaviours, width)
        self.gain = nn.Embedding(behaviours, width)
        self.values = nn.Linear(values * BINS, width, bias=False)
        self.context = nn.Linear(context, width)
        nn.init.normal_(self.behaviour.weight, std=0.3)
        nn.init.ones_(self.gain.weight)

    def ignore_site_inputs(self) -> None:
        """Set their weights to zero, where any training of this embedding then leaves them."""
        values, context = (
            [name not in SITE_VALUES for name in VALUES for _ in range(BINS)],
            [name not in SITE_CONTEXT for name in CONTEXT],
        )
        for weights, used in ((self.values.weight, values), (self.context.weight, context)):
            kept = torch.tensor(used, device=weights.device)
            weights.data *= kept
            weights.register_hook(kept.mul)

    def forward(self, days: Packed) -> torch.Tensor:
        # All values' first bins, then their second ones, and so on: much faster than each value's bins in turn.
        middles = (torch.arange(BINS, device=days.values.device) + 0.5).repeat_interleave(days.values.shape[1])
        bins = torch.cat([days.values * BINS] * BINS, dim=1).sub_(middles).clamp_(-0.5, 0.5)
        weights = self.values.weight.unflatten(1, (-1, BINS)).transpose(1, 2).flatten(1)
        tokens = self.behaviour(days.tokens) + self.gain(days.tokens) * nn.functional.linear(bins, weights)
        return torch.cat([self.context(days.context * 4 - 2), tokens])


class EventEmbedding(nn.Module):
    """Token `behaviour * 24 + hour` is the sum of the two, which keeps the table small."""

    ordered = True

    def __init__(self, width: int, behaviours: int, context: int, values: int) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 1, width) * 0.1)
        self.behaviour = nn.Parameter(torch.randn(behaviours + 1, width) * 0.1)
        self.hour = nn.Parameter(torch.randn(24, width) * 0.1)

    def forward(self, days: Packed) -> torch.Tensor:
        tokens = self.behaviour[days.tokens // 24] + self.hour[days.tokens % 24]
        return torch.cat([self.start[0].expand(days.firsts.shape[0], -1), tokens])


EMBEDDINGS: dict[str, type[BehaviourEmbedding | EventEmbedding]] = {
    "behaviours": BehaviourEmbedding,
    "events": EventEmbedding,
}
