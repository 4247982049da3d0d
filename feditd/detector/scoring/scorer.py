"""The scorer: a model made ready to run."""

from collections.abc import Callable
from ctypes.util import find_library

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.config.runtime import ModelSettings
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.migration import Encoder
from feditd.detector.model.model import Model, to_score
from feditd.detector.scoring.anomaly import surprise
from feditd.detector.scoring.onnx import Graph
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import KEY

# Logits for each unit of surprise. Below the limit the slope is steep, so that a network trained on real days decides
# the ranking. For the starter it is flatter, so that surprising days rank high at lower thresholds too.
_SLOPE_ABOVE, _SLOPE_BELOW, _SLOPE_BELOW_FOR_STARTER = 0.1, 2.0, 0.75


class Scorer:
    """Never changes once built. To use another model, build another scorer and swap the whole."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self.device, self._run = _prepare(model, settings)
        self.encoder = Encoder(model.card.spec.encoding, model.card.vocabulary_version)

    @property
    def threshold(self) -> float:
        return self.model.card.threshold

    def logits(self, deviations: Deviations) -> NDArray[np.float64]:
        """The higher of the network's logit and that of surprise, which reaches the threshold at its limit."""
        from_network = self._run(self.encoder.encode(deviations))
        beyond = surprise(deviations) - self.model.card.surprise_limit
        at_limit = np.log(self.threshold) - np.log1p(-self.threshold)
        below = _SLOPE_BELOW_FOR_STARTER if self.model.card.layer == "starter" else _SLOPE_BELOW
        return np.asarray(np.maximum(from_network, at_limit + beyond * np.where(beyond > 0, _SLOPE_ABOVE, below)))

    def score(self, deviations: Deviations) -> NDArray[np.float64]:
        """Return a score between 0 and 1 for each day. None depends on the other days given."""
        return to_score(self.logits(deviations))

    def flag(self, deviations: Deviations) -> pl.DataFrame:
        """Return `person`, `day`, `score` and `flagged`."""
        scored = deviations.days.select(*KEY, score=self.score(deviations))
        return scored.with_columns(flagged=pl.col("score") >= self.threshold)


def may_use_gpu(settings: ModelSettings) -> bool:
    return settings.device == "cuda" or (settings.device == "auto" and bool(find_library("cuda")))


def _prepare(model: Model, settings: ModelSettings) -> tuple[str, Callable[[Encoded], NDArray[np.float64]]]:
    """Return the device, and how to get logits there. PyTorch is only imported where it may find a GPU."""
    if may_use_gpu(settings):
        from feditd.detector.model.network import Network, choose_device
        from feditd.detector.model.tuning import lora

        if choose_device(settings).type == "cuda":
            network = Network.of(model, settings)
            lora.merge(network.backbone)
            return "cuda", network.logits
    return "cpu", Graph(model, settings).logits
