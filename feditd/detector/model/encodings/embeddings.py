"""The trainable half of each encoding: from its tokens and numbers to the backbone's vectors."""

import torch
from torch import nn

from feditd.detector.model.encodings.behaviours import BINS, CONTEXT, SITE_CONTEXT, SITE_VALUES, VALUES
from feditd.detector.model.encodings.encoded import Padded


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

    def forward(self, days: Padded) -> torch.Tensor:
        edges = torch.arange(BINS, device=days.values.device)
        bins = (days.values[..., None] * BINS - edges).clamp(0, 1).flatten(-2) - 0.5
        tokens = self.behaviour(days.tokens) + self.gain(days.tokens) * self.values(bins)
        return torch.cat([self.context(days.context * 4 - 2)[:, None], tokens], dim=1)


class EventEmbedding(nn.Module):
    """Token `behaviour * 24 + hour` is the sum of the two, which keeps the table small."""

    ordered = True

    def __init__(self, width: int, behaviours: int, context: int, values: int) -> None:
        super().__init__()
        self.start = nn.Parameter(torch.randn(1, 1, width) * 0.1)
        self.behaviour = nn.Parameter(torch.randn(behaviours + 1, width) * 0.1)
        self.hour = nn.Parameter(torch.randn(24, width) * 0.1)

    def forward(self, days: Padded) -> torch.Tensor:
        tokens = self.behaviour[days.tokens // 24] + self.hour[days.tokens % 24]
        return torch.cat([self.start.expand(tokens.shape[0], -1, -1), tokens], dim=1)


EMBEDDINGS: dict[str, type[BehaviourEmbedding | EventEmbedding]] = {
    "behaviours": BehaviourEmbedding,
    "events": EventEmbedding,
}
