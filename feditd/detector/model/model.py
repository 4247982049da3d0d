"""A trained model as it is stored: `model.json` and `weights.safetensors`, never a pickle."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError

from feditd.detector.model.spec import STARTER, Spec
from feditd.detector.scoring.anomaly import SURPRISE_LIMIT
from feditd.errors import InputError
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

FORMAT_VERSION = 1
_CARD, _WEIGHTS = "model.json", "weights.safetensors"

# The trainable parts alone: all that is ever stored or federated.
Weights = dict[str, NDArray[np.float32]]
Layer = Literal["starter", "global", "personal"]


class Card(BaseModel):
    """A new field needs a default, which is its value in every model that was stored before."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    format_version: int = FORMAT_VERSION
    vocabulary_version: int = VOCABULARY_VERSION
    layer: Layer
    spec: Spec
    backbone_fingerprint: str
    threshold: float = Field(gt=0, lt=1)  # a day is flagged at this score or above
    surprise_limit: float = Field(default=SURPRISE_LIMIT, gt=0)  # a day this surprising reaches the threshold
    surprise_slope: float = Field(default=0.1, gt=0)  # logits for each unit of surprise beyond the limit
    trained_on: str


@dataclass(frozen=True)
class Model:
    card: Card
    weights: Weights

    @cached_property
    def version(self) -> str:
        """The checksum of the model's stored bytes. Findings name it."""
        return hashlib.sha256(b"".join(self.to_bytes())).hexdigest()[:12]

    def require_backbone(self, fingerprint: str) -> None:
        if fingerprint != self.card.backbone_fingerprint:
            raise InputError(f"the model was trained on another backbone: it needs {self.card.spec.backbone}")

    def to_bytes(self) -> tuple[bytes, bytes]:
        """A model that was loaded gives the bytes that it was loaded from, so that it keeps its version."""
        return self._stored

    @cached_property
    def _stored(self) -> tuple[bytes, bytes]:
        return self.card.model_dump_json(indent=2).encode() + b"\n", safetensors.numpy.save(self.weights)

    @staticmethod
    def from_bytes(card: bytes, weights: bytes) -> "Model":
        """Raises `InputError` for a model that is damaged, or that a newer feditd made."""
        try:
            fields = msgspec.json.decode(card, type=dict[str, object])
            for key, known in (("format_version", FORMAT_VERSION), ("vocabulary_version", VOCABULARY_VERSION)):
                if type(version := fields.get(key)) is not int or version < 1:
                    raise InputError(f"{_CARD} is damaged: it has no valid {key}")
                if version > known:
                    raise InputError(f"its {key} is {version}, and this feditd reads up to {known}; upgrade feditd")
            model = Model(Card.model_validate(fields), safetensors.numpy.load(weights))
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"] == "extra_forbidden":
                raise InputError(f"{_CARD} has {first['loc'][-1]!r}, which this feditd does not know") from None
            raise InputError(f"{_CARD} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{_CARD} is damaged: {error}") from None
        except SafetensorError as error:
            raise InputError(f"{_WEIGHTS} is damaged: {error}") from None
        if not all(np.isfinite(part).all() for part in model.weights.values()):
            raise InputError(f"{_WEIGHTS} is damaged: it holds numbers that are not finite")
        object.__setattr__(model, "_stored", (card, weights))
        return model

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in zip((_CARD, _WEIGHTS), self.to_bytes(), strict=True):
            (folder / name).write_bytes(content)

    @staticmethod
    def load(folder: Path | None = None) -> "Model":
        """Load a model's folder, or the starter for `None`."""
        folder = folder or STARTER
        try:
            return Model.from_bytes((folder / _CARD).read_bytes(), (folder / _WEIGHTS).read_bytes())
        except OSError as error:
            raise InputError(f"is no model: {Path(error.filename).name}: {error.strerror}", folder) from None
        except InputError as error:
            raise InputError(error.cause, folder) from None


def require_shapes(weights: Weights, shapes: Mapping[str, Sequence[int]]) -> None:
    if {name: tuple(shape) for name, shape in shapes.items()} != {name: part.shape for name, part in weights.items()}:
        raise InputError("the weights do not fit the model's backbone, encoding and tuning")


def to_score(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(1 / (1 + np.exp(-logits)))
