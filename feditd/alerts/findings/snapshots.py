"""All that a stored score depends on besides the day, the person's past and the model."""

from collections.abc import Mapping
from functools import cached_property

from feditd.detector.scoring.calibration import Calibration
from feditd.stream.baselines.peers import Peers


class Snapshots:
    def __init__(self, peers: Peers, checksums: Mapping[int, int], calibrations: Mapping[str, Calibration]) -> None:
        """`checksums` are those of the dates in the site's history."""
        self.peers = peers
        self._digests = peers.digests(checksums)
        self._calibrations = calibrations
        self._of: dict[str, dict[int, str]] = {}

    def calibration(self, model: str) -> Calibration:
        return self._calibrations.get(model) or Calibration({})

    def of(self, model: str) -> dict[int, str]:
        """For each date, what a score by `model` records."""
        if model not in self._of:
            pairs = zip(self._digests.items(), self.calibration(model).offsets(self.peers.dates).tolist(), strict=True)
            self._of[model] = {day: f"{digest}-{offset}" if offset else digest for (day, digest), offset in pairs}
        return self._of[model]

    @cached_property
    def states(self) -> dict[int, str]:
        """For each date, text that changes whenever what any model's score records does."""
        models = sorted(self._calibrations)
        return {
            day: " ".join([digest, *(model + its for model in models if (its := self.of(model)[day]) != digest)])
            for day, digest in self._digests.items()
        }
