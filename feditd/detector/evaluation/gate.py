"""The one gate that every new model passes before it replaces the current one."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.simulated import gate_set
from feditd.detector.training.thresholds import peaks

FEWEST_DAYS = 200
FEWEST_LABELS_OF_EACH = 3
_RECALL_MAY_FALL = 0.1
_FLAG_RATE_ALWAYS_ALLOWED = 0.005


class Check(BaseModel):
    name: str
    passed: bool | None  # None where there was too little to run it on
    current: float | None = None
    candidate: float | None = None  # both are shares, from 0 to 1
    lower_is_better: bool = False
    detail: str


class GateResult(BaseModel):
    passed: bool
    checks: list[Check]


def judge(candidate: Scorer, current: Scorer, site: Examples) -> GateResult:
    """Compare two models, each at its own threshold. `site` holds recent days that the candidate has not learned from.

    Unreviewed days count towards the flag rate, and never as labels.
    """
    flags = [_flags(scorer, site) for scorer in (current, candidate)]
    checks = [_simulated_recall(current, candidate), _flag_rate(*flags), _labels(*flags)]
    return GateResult(passed=all(check.passed is not False for check in checks), checks=checks)


def insiders_caught(malicious: Examples, flagged: NDArray[np.bool_]) -> float:
    """Return the share of insiders with a flag on any of their malicious days."""
    people = malicious.days["person"].to_numpy()
    return len(np.unique(people[flagged])) / len(np.unique(people))


def _flags(scorer: Scorer, site: Examples) -> pl.DataFrame:
    return peaks(site, scorer.score(site.deviations)).with_columns(flagged=pl.col("score") >= scorer.threshold)


def _simulated_recall(*scorers: Scorer) -> Check:
    before, after = (insiders_caught(gate_set(), s.score(gate_set().deviations) >= s.threshold) for s in scorers)
    return Check(
        name="simulated insiders caught",
        passed=after >= before - _RECALL_MAY_FALL,
        current=before,
        candidate=after,
        detail=f"may fall by {_RECALL_MAY_FALL:.0%} of the insiders at most",
    )


def _flag_rate(*flags: pl.DataFrame) -> Check:
    name, others = "flag rate", [days.filter(malicious=False)["flagged"] for days in flags]
    if len(others[0]) < FEWEST_DAYS:
        return Check(name=name, passed=None, detail=f"needs {FEWEST_DAYS} days, and has {len(others[0])}")
    before, after = (int(flagged.sum()) / len(flagged) for flagged in others)
    return Check(
        name=name,
        passed=after <= max(before, _FLAG_RATE_ALWAYS_ALLOWED),
        current=before,
        candidate=after,
        lower_is_better=True,
        detail=f"on {len(others[0]):,} days; may not rise, except up to {_FLAG_RATE_ALWAYS_ALLOWED:.1%}",
    )


def _labels(*flags: pl.DataFrame) -> Check:
    name, labelled = "labels agreed with", [days.filter("reviewed") for days in flags]
    malicious = int(labelled[0]["malicious"].sum())
    counts = f"{malicious:,} malicious and {labelled[0].height - malicious:,} benign days"
    if min(malicious, labelled[0].height - malicious) < FEWEST_LABELS_OF_EACH:
        return Check(name=name, passed=None, detail=f"needs {FEWEST_LABELS_OF_EACH} of each label, and has {counts}")
    before, after = (int((days["flagged"] == days["malicious"]).sum()) / days.height for days in labelled)
    return Check(
        name=name, passed=after >= before, current=before, candidate=after, detail=f"on {counts}; may not fall"
    )
