"""Choosing a model's threshold, from days that it was not trained on."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.detector.scoring.anomaly import SURPRISE_LIMIT, surprise
from feditd.detector.scoring.calibration import Calibration
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.days import KEY

# The share of benign days that may exceed a model's threshold, by how the model was made.
# The starter has one for each kind of simulated site. Those with a single source differ more among themselves.
STARTER_FLAG_RATES = (0.002, 0.001)
PERSONALISED_FLAG_RATE = 0.002
# A threshold that is set on a few dozen people flags about a third more on others, and this leaves room for that.
TRAINED_FLAG_RATE = 0.0033
# The same for the limit on surprise: of the starter, and of any model that is made from a site's days.
STARTER_SURPRISE_FLAG_RATE = 0.0005
SURPRISE_FLAG_RATE = 0.0002


def peaks(examples: Examples, scores: NDArray[np.float64]) -> pl.DataFrame:
    """Return a row for each day with `malicious`, `reviewed` and `score`: the highest that the day reached."""
    days = examples.days.select(*KEY, "malicious", "reviewed", score=scores)
    return days.group_by(*KEY, maintain_order=True).agg(pl.col("malicious", "reviewed", "score").max())


def calibrated_scores(scorer: Scorer, site: Examples, *others: Examples) -> list[NDArray[np.float64]]:
    """Score a site's days, and any `others`, as calibrated by the site's whole days."""
    margins = [scorer.margins(part.deviations) for part in (site, *others)]
    whole = ~site.days["partial"].to_numpy()
    calibration = Calibration.of(site.days.filter(whole), margins[0][whole])
    pairs = zip((site, *others), margins, strict=True)
    return [scorer.calibrated(part.days, its, calibration)["score"].to_numpy() for part, its in pairs]


def exceeded_by(days: pl.DataFrame, rate: float) -> float:
    """Return the score that `rate` of the days that are not malicious exceed, or 0 if there are none."""
    others = days.filter(malicious=False)["score"].to_numpy()
    return float(np.quantile(others, 1 - rate)) if len(others) else 0


def choose_threshold(days: pl.DataFrame, false_flag_rate: float = TRAINED_FLAG_RATE) -> float:
    """Return the threshold with the best F1 among those that flag at most `false_flag_rate` of the other days.

    `days` comes from `peaks`. Without malicious days, it is the lowest threshold that keeps to the rate.
    """
    benign, malicious = (np.sort(days.filter(malicious=kind)["score"].to_numpy())[::-1] for kind in (False, True))
    allowed = benign[: int(len(benign) * false_flag_rate) + 1]
    # Just above the k-th highest benign score, k benign days are flagged.
    caught = np.searchsorted(-malicious, -allowed)
    f1 = 2 * caught / (caught + len(malicious) + np.arange(len(allowed)) + 1e-9)
    best = len(allowed) - 1 - int(f1[::-1].argmax())
    above = min([*malicious[: caught[best]][-1:], *allowed[:best][-1:]], default=1.0)
    return float(max((allowed[best] + above) / 2, np.nextafter(allowed[best], 2)))


def choose_surprise_limit(others: Deviations) -> float:
    """Return the surprise that only `SURPRISE_FLAG_RATE` of these days exceed, and at least the default limit."""
    return max(float(np.quantile(np.append(surprise(others), 0), 1 - SURPRISE_FLAG_RATE)), SURPRISE_LIMIT)
