"""The frozen pretrained encoder, from Hugging Face or from a folder."""

from pathlib import Path

import httpx
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils.tqdm import disable_progress_bars
from transformers import AutoConfig, AutoModel, PreTrainedModel
from xxhash import xxh3_128

from feditd.detector.spec import DEFAULT_BACKBONE
from feditd.errors import InputError

SHORT_NAMES = {
    "tiny": DEFAULT_BACKBONE,
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-cased",
    "distilbert": "distilbert/distilbert-base-cased",
    "roberta": "FacebookAI/roberta-base",
    "xlnet": "xlnet/xlnet-base-cased",
}
# The starter was trained on exactly this.
_REVISIONS = {DEFAULT_BACKBONE: "30b0a37ccaaa32f332884b96992754e246e48c5f"}


def full_name(backbone: str) -> str:
    """Spell a backbone as a model's spec does: by its name on Hugging Face, or by its folder's absolute path."""
    return SHORT_NAMES.get(backbone.lower()) or (str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone)


def locate(backbone: str) -> Path:
    """Return the folder that holds a backbone, downloading it unless it is a folder or in the local cache."""
    if Path(backbone).is_dir():
        return Path(backbone)
    disable_progress_bars()
    try:
        for offline, weights in (
            (True, "model.safetensors"),
            (False, "model.safetensors"),
            (False, "pytorch_model.bin"),
        ):
            folder = _snapshot(backbone, weights, offline=offline)
            if folder and (folder / "config.json").exists() and any(folder.glob("*model.*")):
                return folder
        cause = "it holds no weights"
    except (OSError, httpx.HTTPError, HFValidationError) as error:
        cause = type(error).__name__
    raise InputError(
        f"the backbone {backbone!r} is no folder and could not be fetched from Hugging Face ({cause}); "
        "copy it to this machine and set model.backbone in the site file"
    )


def _snapshot(name: str, weights: str, *, offline: bool) -> Path | None:
    try:
        files = ["config.json", weights]
        return Path(
            snapshot_download(name, revision=_REVISIONS.get(name), allow_patterns=files, local_files_only=offline)
        )
    except FileNotFoundError:
        if offline:
            return None
        raise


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
