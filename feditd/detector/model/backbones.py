"""Finding the pretrained encoder, on Hugging Face or in a folder."""

from pathlib import Path

import httpx
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils.tqdm import disable_progress_bars

from feditd.config.runtime import ModelSettings
from feditd.detector.model.spec import DEFAULT_BACKBONE, Spec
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
    """Name a backbone as a model's spec does: by its name on Hugging Face, or by its folder's absolute path."""
    return SHORT_NAMES.get(backbone.lower()) or (str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone)


def folder_of(spec: Spec, settings: ModelSettings) -> Path:
    """The site's own copy of the backbone, if it has one, is used in place of the one that the model names."""
    if settings.backbone is None:
        return locate(spec.backbone)
    if not settings.backbone.is_dir():
        raise InputError("model.backbone is no folder", settings.backbone)
    return settings.backbone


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
