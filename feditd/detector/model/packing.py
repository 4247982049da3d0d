"""Running a backbone on rows that hold several days each."""

from contextvars import ContextVar

import torch
from torch import nn
from transformers import PreTrainedModel

from feditd.detector.model.encodings.encoded import Packed
from feditd.detector.model.tuning.layers import layout_of

_firsts: ContextVar[torch.Tensor] = ContextVar("firsts")  # of the batch that this thread is running


def finish_first_tokens_only(backbone: PreTrainedModel) -> None:
    """Compute the last layer's output only for each day's first token, since no other is read."""
    layout = layout_of(backbone)

    def firsts_of(part: torch.Tensor) -> torch.Tensor:
        return part.movedim(layout.token_axis, 1).flatten(0, 1).index_select(0, _firsts.get())[None]

    last = [module for name, module in backbone.named_modules() if name.endswith(f".{layout.mixed}")][-1]
    last.register_forward_pre_hook(lambda _, inputs: tuple(map(firsts_of, inputs)))


def run_packed(backbone: PreTrainedModel, vectors: torch.Tensor, days: Packed, *, ordered: bool) -> torch.Tensor:
    """Return the output at each day's first token, as it would be for the day alone.

    Unless `ordered`, a day's tokens are a set: all get the same position, so that their order has no effect.
    """
    apart = (days.owners[:, :, None] != days.owners[:, None]).float()
    if layout_of(backbone).relative_positions:
        arguments = {"perm_mask": apart}
    else:
        positions = _positions(backbone, days) if ordered else torch.zeros_like(days.owners[:1, :1])
        arguments = {"attention_mask": apart[:, None] * -1e30, "position_ids": positions}
    _firsts.set(days.firsts)
    hidden: torch.Tensor = backbone(inputs_embeds=nn.functional.embedding(days.sources, vectors), **arguments)[0]
    return hidden.flatten(0, 1)


def _positions(backbone: PreTrainedModel, days: Packed) -> torch.Tensor:
    """Count each day's tokens from the backbone's first position, which in RoBERTa follows that of padding."""
    length = days.owners.shape[1]
    steps = torch.arange(length, device=days.owners.device) - days.firsts[days.owners.clamp(min=0)] % length
    first: int = getattr(backbone.embeddings, "padding_idx", -1) + 1
    return steps * (days.owners >= 0) + first
