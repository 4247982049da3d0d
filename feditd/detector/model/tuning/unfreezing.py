"""Tuning that adds nothing, and trains some or all of the backbone's own weights."""

from transformers import PreTrainedModel


def biases(backbone: PreTrainedModel, rank: int) -> None:
    """BitFit."""
    for name, weights in backbone.named_parameters():
        weights.requires_grad_(name.endswith("bias"))


def everything(backbone: PreTrainedModel, rank: int) -> None:
    backbone.requires_grad_(True)
    backbone.get_input_embeddings().requires_grad_(False)
