"""The scorer: a model made ready to run."""

import numpy as np
from numpy.typing import NDArray

from feditd.detector.model import Model
from feditd.detector.network import Network
from feditd.detector.tuning import lora
from feditd.site.runtime import ModelSettings
from feditd.stream.deviations import Deviations


class Scorer:
    """Never changes once built. To use another model, build another scorer and swap the whole."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self._network = Network.of(model, settings)
        lora.merge(self._network.backbone)

    @property
    def threshold(self) -> float:
        return self.model.card.threshold

    @property
    def device(self) -> str:
        return self._network.device.type

    def logits(self, deviations: Deviations) -> NDArray[np.float64]:
        return self._network.logits(self._network.encoding.encode(deviations))

    def score(self, deviations: Deviations) -> NDArray[np.float64]:
        """Return a score between 0 and 1 for each day. None depends on the other days given."""
        return self._network.scores(deviations)
