"""Scores for a whole corpus. A date's calibration needs everyone's earlier days, so they come only at the end."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.detector.scoring.calibration import Calibration
from feditd.detector.scoring.scorer import Scorer
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import KEY


class CorpusScores:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._parts = [pl.DataFrame(schema=KEY | {"margin": pl.Float64})]

    def add(self, deviations: Deviations) -> NDArray[np.bool_]:
        """Return which of the days may be flagged. Calibration only lowers scores, so no other will be."""
        margins = self._scorer.margins(deviations)
        self._parts.append(deviations.days.select(*KEY, margin=margins))
        return self._scorer.calibrated(deviations.days, margins, Calibration({}))["flagged"].to_numpy()

    def of(self, people: set[int] | None) -> pl.DataFrame:
        """Return `person`, `day`, `score` and `flagged` for the days of `people`, or of everyone."""
        days = pl.concat(self._parts)
        margins = days["margin"].to_numpy()
        scored = self._scorer.calibrated(days, margins, Calibration.of(days, margins))
        return scored if people is None else scored.filter(pl.col("person").is_in(list(people)))
