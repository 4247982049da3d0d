"""Ways to turn a day into a sequence. Each is a module with `encode`, and has a class in `embeddings`."""

from typing import Protocol

from feditd.detector.model.encodings import behaviours, events
from feditd.detector.model.encodings.encoded import Encoded
from feditd.stream.baselines.features import Deviations


class Encoding(Protocol):
    def encode(self, deviations: Deviations) -> Encoded: ...


ENCODINGS: dict[str, Encoding] = {"behaviours": behaviours, "events": events}
