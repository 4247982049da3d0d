"""Loading the frozen pretrained encoder."""

from pathlib import Path

import torch
import transformers
from transformers import AutoConfig, AutoModel, PreTrainedModel
from xxhash import xxh3_128

from feditd.errors import InputError


def load_backbone(folder: Path) -> PreTrainedModel:
    """Load an encoder, frozen and without dropout. It never runs code from the folder."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config.update({name: 0.0 for name, value in config.to_dict().items() if "dropout" in name and value})
        backbone, loading = AutoModel.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            attn_implementation="eager",  # the fused kernels are slower on sequences as short as a day
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # transformers, safetensors and torch each raise their own
        raise InputError(f"is not a transformer encoder: {str(error).splitlines()[0]}", folder) from None
    if missing := [name for name in loading["missing_keys"] if not name.startswith("pooler")]:
        raise InputError(f"lacks the weights {missing[0]}", folder)
    # Days come in as vectors, never as words, and are read out at their first token.
    backbone.set_input_embeddings(torch.nn.Embedding(1, config.hidden_size, _weight=torch.zeros(1, config.hidden_size)))
    if hasattr(backbone, "pooler"):
        backbone.pooler = None
    frozen: PreTrainedModel = backbone.requires_grad_(False)
    return frozen


def fingerprint(backbone: PreTrainedModel) -> str:
    """Identify the weights, so that an adapter is never run on a backbone that it was not trained for."""
    digest = xxh3_128()
    for _, weights in sorted(backbone.named_parameters()):
        digest.update(weights.detach().numpy().tobytes())
    return digest.hexdigest()
