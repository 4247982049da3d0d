"""Severity, and a risk from 0 to 100 that builds with each finding and halves its points every week.

All points decay at one rate, so the order of incidents never changes by itself. An incident thus stores its *rank*:
the logarithm of its points as they would have stood in 1970. The queue is read from an index on that.
"""

import math
from collections.abc import Iterable
from typing import get_args

from feditd.config.feeds import Severity
from feditd.dates import DAY_S

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
HALF_LIFE_DAYS = 7
POINTS = {"low": 10, "medium": 25, "high": 45, "critical": 90}
_POINTS_FOR_HALF = 45


def worst(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index, default="low")


def model_severity(score: float, threshold: float, learning: bool) -> Severity:
    """The severity follows from how many times the odds of the score exceed those of the threshold."""
    odds, bar = score * (1 - threshold), threshold * (1 - score)
    if odds >= 20 * bar and not learning:
        return "high"
    return "medium" if odds >= 3 * bar else "low"


def points_on(day: int, findings: Iterable[tuple[int, str]]) -> float:
    """Add up what is left on `day` of findings, each given as its day and severity."""
    return sum(POINTS[severity] * 0.5 ** ((day - on) / HALF_LIFE_DAYS) for on, severity in findings if on <= day)


def to_rank(points: float, since: float) -> float:
    """`since` is the time from which the points decay."""
    return math.log2(points) + since / DAY_S / HALF_LIFE_DAYS if points else 0


def to_risk(points: float) -> int:
    return round(100 * (1 - math.pow(0.5, points / _POINTS_FOR_HALF)))


def risk_at(rank: float, now: float) -> int:
    return to_risk(2 ** min(rank - now / DAY_S / HALF_LIFE_DAYS, 20))
