"""LoRA, through peft."""

from functools import partial

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Linear as LoraLinear
from peft.tuners.lora import LoraLayer
from torch import nn
from torch.nn.utils import parametrize
from transformers import PreTrainedModel

from feditd.detector.model.tuning.layers import layout_of

_SCALE = 2
_MOST_MERGED = 256 * 1024  # weights of a layer; up to here, merging costs a step less than the low-rank products do


class _LowRank(nn.Module):
    """LoRA for a tensor of width x heads x head size, which peft would take for a stack of experts."""

    def __init__(self, weight: torch.Tensor, rank: int) -> None:
        super().__init__()
        self.lora_A = nn.Parameter(torch.randn(len(weight), rank) / len(weight) ** 0.5)
        self.lora_B = nn.Parameter(torch.zeros(rank, weight[0].numel()))

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight + _SCALE * (self.lora_A @ self.lora_B).view_as(weight)


def on_every_linear_layer(backbone: PreTrainedModel, rank: int) -> None:
    linear = [name for name, module in backbone.named_modules() if isinstance(module, nn.Linear)]
    _adapt(backbone, rank, (*linear, *layout_of(backbone).query_and_value))


def on_query_and_value(backbone: PreTrainedModel, rank: int) -> None:
    _adapt(backbone, rank, layout_of(backbone).query_and_value)


def _adapt(backbone: PreTrainedModel, rank: int, endings: tuple[str, ...]) -> None:
    modules = [name for name, _ in backbone.named_modules() if name.endswith(endings)]
    tensors = [name for name, _ in backbone.named_parameters() if name.endswith(endings)]
    if modules:
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=_SCALE * rank, target_modules=modules), backbone)
    for module in backbone.modules():
        if isinstance(module, LoraLayer):
            module.cast_input_dtype_enabled = False  # autocast does it, without a copy for each layer
        if isinstance(module, LoraLinear) and module.weight.numel() <= _MOST_MERGED:
            merge_on_each_call(module)
    for name in tensors:
        owner, _, tensor = name.rpartition(".")
        parametrize.register_parametrization(
            backbone.get_submodule(owner), tensor, _LowRank(backbone.get_parameter(name), rank)
        )


def merge(backbone: nn.Module) -> None:
    """Fold every low-rank update into its weight, so that scoring costs what the plain backbone costs."""
    for name, module in list(backbone.named_modules()):
        if isinstance(module, LoraLayer):
            module.merge()
            backbone.set_submodule(name, module.get_base_layer())
        elif parametrize.is_parametrized(module):
            for tensor in list(module.get_submodule("parametrizations")._modules):
                parametrize.remove_parametrizations(module, tensor)


def merge_on_each_call(backbone: nn.Module) -> None:
    """A traced graph then holds the merging itself, and serves whichever adapters it is later given."""

    def forward(layer: LoraLinear, inputs: torch.Tensor) -> torch.Tensor:
        down, up = (layer.get_parameter(f"{name}.default.weight") for name in ("lora_A", "lora_B"))
        return nn.functional.linear(inputs, layer.weight.add(up @ down, alpha=_SCALE), layer.bias)

    for module in backbone.modules():
        if isinstance(module, LoraLinear):
            module.forward = partial(forward, module)  # type: ignore[method-assign]
