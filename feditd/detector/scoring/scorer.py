"""The scorer: a model made ready to run."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.config.runtime import ModelSettings
from feditd.detector.model.devices import choose_device
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.migration import Encoder
from feditd.detector.model.model import Model, to_score
from feditd.detector.scoring.anomaly import surprise
from feditd.detector.scoring.calibration import Calibration
from feditd.detector.scoring.onnx import Graph
from feditd.detector.scoring.sensitivity import threshold_at
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import KEY

# Logits for each unit of surprise below its limit. So steep that the network alone ranks the days well below it.
_SLOPE_BELOW = 2


class Scorer:
    """Never changes once built. To use another model, build another scorer and swap the whole."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self.threshold = threshold_at(model.card.threshold, settings.false_findings_per_1000)
        self._own_threshold = float(np.log(model.card.threshold) - np.log1p(-model.card.threshold))  # as a logit
        self.device, self._run = prepare(model, settings)
        self.encoder = Encoder(model.card.spec.encoding, model.card.vocabulary_version)

    def margins(self, deviations: Deviations) -> NDArray[np.float64]:
        """Return each day's logit less that of the model's own threshold. None depends on the other days given.

        It is the higher of the network's and that of surprise, which reaches the threshold at its limit.
        """
        from_network = self._run(self.encoder.encode(deviations)) - self._own_threshold
        beyond = surprise(deviations) - self.model.card.surprise_limit
        return np.asarray(
            np.maximum(from_network, beyond * np.where(beyond > 0, self.model.card.surprise_slope, _SLOPE_BELOW))
        )

    def score(self, deviations: Deviations) -> NDArray[np.float64]:
        """Return a score between 0 and 1 for each day, before calibration."""
        return to_score(self.margins(deviations) + self._own_threshold)

    def calibrated(self, days: pl.DataFrame, margins: NDArray[np.float64], calibration: Calibration) -> pl.DataFrame:
        """Return `person`, `day`, `score` and `flagged`."""
        scores = to_score(margins - calibration.offsets(days["day"].to_numpy()) + self._own_threshold)
        return days.select(*KEY, score=scores, flagged=scores >= self.threshold)


def prepare(model: Model, settings: ModelSettings) -> tuple[str, Callable[[Encoded], NDArray[np.float64]]]:
    """Return the device, and how to get the network's logits there."""
    if choose_device(settings) == "cpu":
        return "cpu", Graph(model, settings).logits
    from feditd.detector.model.network import Network
    from feditd.detector.model.tuning import lora

    network = Network.of(model, settings)
    lora.merge(network.backbone)
    return "cuda", network.logits
