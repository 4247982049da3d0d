"""A flow model as it is stored and scored: `model.json` and `weights.safetensors`, never a pickle."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
import polars as pl
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from feditd.detector.model.model import Weights
from feditd.errors import InputError
from feditd.flows.model.features import INPUTS_PER_FEATURE, KNOWN, SCALING_VERSION, Values, scale
from feditd.flows.model.network import first_weights, log_odds

# High, because half of what training shows is hostile, and far less of real traffic is.
THRESHOLD = 0.99
_FILES = "model.json", "weights.safetensors"
_ROWS_AT_ONCE = 2048


class FlowCard(msgspec.Struct, frozen=True, kw_only=True):
    features: Annotated[tuple[str, ...], msgspec.Meta(min_length=1, max_length=len(KNOWN))]
    scaling_version: int = SCALING_VERSION
    threshold: Annotated[float, msgspec.Meta(gt=0, le=1)] = THRESHOLD  # a flow is flagged at this score or above
    trained_on: str


@dataclass(frozen=True)
class FlowModel:
    card: FlowCard
    weights: Weights

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(b"".join(self.to_bytes())).hexdigest()[:12]

    def score(self, flows: pl.DataFrame) -> NDArray[np.float64]:
        """Score each flow from 0 to 1."""
        odds = [self._log_odds(self._values(part)) for part in flows.iter_slices(_ROWS_AT_ONCE)]
        scores: NDArray[np.float64] = np.exp(-np.logaddexp(0, -np.concatenate([np.zeros(0), *odds])))
        return scores

    def telling_features(self, flow: pl.DataFrame, most: int) -> list[str]:
        """Name the features of one flow without which its score would fall the furthest."""
        features, values = self.card.features, self._values(flow)
        falls = self._log_odds(values) - self._log_odds(np.where(np.eye(len(features), dtype=bool), np.nan, values))
        return [features[place] for place in np.argsort(-falls)[:most] if falls[place] > 0]

    def _values(self, flows: pl.DataFrame) -> Values:
        return flows.select(self.card.features).to_numpy(order="c")

    def _log_odds(self, values: Values) -> Values:
        return log_odds(self.weights, scale(values))

    def to_bytes(self) -> tuple[bytes, bytes]:
        """A model that was loaded gives the bytes that it was loaded from, so that it keeps its version."""
        return self._stored

    @cached_property
    def _stored(self) -> tuple[bytes, bytes]:
        return msgspec.json.format(msgspec.json.encode(self.card)) + b"\n", safetensors.numpy.save(self.weights)

    @staticmethod
    def from_bytes(card: bytes, weights: bytes) -> "FlowModel":
        """Raises `InputError` for a model that is damaged, of another kind, or from a newer feditd."""
        try:
            model = FlowModel(msgspec.json.decode(card, type=FlowCard), safetensors.numpy.load(weights))
        except (msgspec.MsgspecError, UnicodeDecodeError, SafetensorError) as error:
            raise InputError(f"is no flow model, or is damaged: {error}") from None
        features = model.card.features
        if model.card.scaling_version != SCALING_VERSION or not {*features} <= {*KNOWN}:
            raise InputError("has features or a scaling that this feditd does not know; upgrade feditd")
        shapes = {name: part.shape for name, part in first_weights(len(features) * INPUTS_PER_FEATURE, 0).items()}
        if shapes != {name: part.shape for name, part in model.weights.items() if np.isfinite(part).all()}:
            raise InputError("is damaged: its weights do not fit its features, or are not finite")
        object.__setattr__(model, "_stored", (card, weights))
        return model

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in zip(_FILES, self.to_bytes(), strict=True):
            (folder / name).write_bytes(content)

    @staticmethod
    def load(folder: Path) -> "FlowModel":
        if absent := [name for name in _FILES if not (folder / name).is_file()]:
            raise InputError(f"is no flow model: it has no {absent[0]}", folder)
        try:
            return FlowModel.from_bytes(*((folder / name).read_bytes() for name in _FILES))
        except InputError as error:
            raise InputError(error.cause, folder) from None
