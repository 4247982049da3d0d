"""The network: a small input embedding, the tuned backbone, and a head."""

from collections.abc import Collection

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from feditd.config.runtime import ModelSettings
from feditd.detector.model.backbones import folder_of
from feditd.detector.model.devices import choose_device
from feditd.detector.model.encodings import ENCODINGS
from feditd.detector.model.encodings.embeddings import EMBEDDINGS
from feditd.detector.model.encodings.encoded import Encoded, Packed
from feditd.detector.model.migration import Encoder, count_inputs, extend_weights
from feditd.detector.model.model import Card, Layer, Model, Weights, require_shapes, to_score
from feditd.detector.model.packing import finish_first_tokens_only, run_packed
from feditd.detector.model.pretrained import fingerprint, load_backbone
from feditd.detector.model.spec import Spec
from feditd.detector.model.tuning import TUNINGS
from feditd.detector.scoring.anomaly import SURPRISE_LIMIT, SURPRISE_SLOPE
from feditd.errors import InputError
from feditd.stream.baselines.features import Deviations
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 16384}  # on a CPU, a batch should stay in the cache


class Network(nn.Module):
    def __init__(
        self, spec: Spec, settings: ModelSettings, seed: int = 0, vocabulary: int = VOCABULARY_VERSION
    ) -> None:
        """Build it with fresh trainable parts drawn from `seed`, on the device that `settings` choose."""
        super().__init__()
        self.spec = spec
        self.vocabulary = vocabulary
        self.encoding = Encoder(_choose("encoding", ENCODINGS, spec.encoding), vocabulary)
        self.tuning = TUNINGS[_choose("tuning", TUNINGS, spec.tuning)]
        self.device = torch.device(choose_device(settings))
        self.backbone = load_backbone(folder_of(spec, settings))
        self.backbone_fingerprint = fingerprint(self.backbone)
        finish_first_tokens_only(self.backbone)
        width = self.backbone.config.hidden_size
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            self.tuning.apply(self.backbone, spec.rank)
            self.embedding = EMBEDDINGS[spec.encoding](width, *count_inputs(vocabulary))
            self.head = nn.Linear(width, 1)
        self.to(self.device).eval()

    @staticmethod
    def of(model: Model, settings: ModelSettings) -> "Network":
        """Return the network as it was trained, which ignores the behaviours that are newer than the model."""
        network = Network(model.card.spec, settings, vocabulary=model.card.vocabulary_version)
        network.start_from(model)
        return network

    def start_from(self, model: Model) -> None:
        """Take a model's weights, extended to this network's vocabulary. Raises `InputError` unless they fit."""
        model.require_backbone(self.backbone_fingerprint)
        self.assign(extend_weights(model.weights, model.card.vocabulary_version, self.vocabulary))

    def features(self, days: Packed) -> torch.Tensor:
        """Return each day's input to the head."""
        return run_packed(self.backbone, self.embedding(days), days, ordered=self.embedding.ordered)

    def forward(self, days: Packed) -> torch.Tensor:
        """Return each day's logit."""
        logits: torch.Tensor = self.head(self.features(days))
        return logits[:, 0]

    @torch.no_grad()
    def logits(self, encoded: Encoded) -> NDArray[np.float64]:
        """Return the logits of any number of days, in 32-bit numbers so that none depends on its batch."""
        batches = encoded.alike(_TOKENS_AT_ONCE[self.device.type])
        queued = [self(encoded.pack(rows).to(self.device)) for rows in batches]  # a GPU is waited for only once
        logits = np.empty(len(encoded))
        if batches:
            logits[np.concatenate(batches)] = torch.cat(queued).cpu().numpy()
        return logits

    def scores(self, deviations: Deviations) -> NDArray[np.float64]:
        """Return a score between 0 and 1 for each day. None depends on the other days given."""
        return to_score(self.logits(self.encoding.encode(deviations)))

    def model(self, layer: Layer, threshold: float, trained_on: str, surprise_limit: float = SURPRISE_LIMIT) -> Model:
        card = Card(
            vocabulary_version=self.vocabulary,
            layer=layer,
            spec=self.spec,
            backbone_fingerprint=self.backbone_fingerprint,
            threshold=min(max(threshold, 1e-9), 1 - 1e-9),
            surprise_limit=surprise_limit,
            surprise_slope=SURPRISE_SLOPE,
            trained_on=trained_on,
        )
        return Model(card, self.weights())

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weights for name, weights in self.named_parameters() if weights.requires_grad}

    def weights(self) -> Weights:
        return {name: weights.detach().cpu().numpy().copy() for name, weights in self.trainable().items()}

    def assign(self, weights: Weights) -> None:
        """Replace the trainable parts. Raises `InputError`, changing nothing, unless `weights` fit exactly."""
        parts = self.trainable()
        require_shapes(weights, {name: part.shape for name, part in parts.items()})
        with torch.no_grad():
            for name, part in parts.items():
                part.copy_(torch.tensor(weights[name]))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies 16-bit numbers itself, which makes training much faster."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


def _choose(what: str, options: Collection[str], name: str) -> str:
    if name not in options:
        raise InputError(f"unknown {what} {name!r}; choose from {', '.join(options)}")
    return name
