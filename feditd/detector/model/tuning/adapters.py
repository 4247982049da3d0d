"""Houlsby adapters: a small bottleneck with a skip connection, inside each layer."""

import re

import torch
from torch import nn
from transformers import PreTrainedModel

from feditd.detector.model.tuning.layers import layout_of


class _Adapted(nn.Module):
    def __init__(self, frozen: nn.Module, width: int, bottleneck: int) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(width, bottleneck)
        self.up = nn.Linear(bottleneck, width)
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        hidden: torch.Tensor = self.frozen(inputs)
        # XLNet sends its attention weights through the same module as its output.
        if hidden.dim() == 3:
            hidden = hidden + self.up(nn.functional.gelu(self.down(hidden)))
        return hidden


def after_attention_and_feed_forward(backbone: PreTrainedModel, rank: int) -> None:
    layout = layout_of(backbone)
    _insert(backbone, rank, f"{layout.after_attention}|{layout.after_feed_forward}")


def after_feed_forward(backbone: PreTrainedModel, rank: int) -> None:
    _insert(backbone, rank, layout_of(backbone).after_feed_forward)


def _insert(backbone: PreTrainedModel, rank: int, endings: str) -> None:
    for name, module in list(backbone.named_modules()):
        if re.search(f"(?:{endings})$", name):
            backbone.set_submodule(name, _Adapted(module, backbone.config.hidden_size, 2 * rank))
