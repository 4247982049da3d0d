"""Ways to make a frozen backbone trainable."""

from collections.abc import Callable
from typing import NamedTuple

from transformers import PreTrainedModel

from feditd.detector.model.tuning import adapters, lora, unfreezing


class Tuning(NamedTuple):
    apply: Callable[[PreTrainedModel, int], None]  # changes the backbone in place, given the rank
    pace: float = 1  # multiplies the learning rate within the backbone


TUNINGS = {
    "lora": Tuning(lora.on_every_linear_layer),
    "lora-qv": Tuning(lora.on_query_and_value),
    "adapter": Tuning(adapters.after_attention_and_feed_forward),
    "adapter-ffn": Tuning(adapters.after_feed_forward),
    "bitfit": Tuning(unfreezing.biases),
    "full": Tuning(unfreezing.everything, 0.1),
}
