"""The one gate that every new model passes before it replaces the current one."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.simulated import gate_set
from feditd.detector.training.thresholds import calibrated_scores, peaks

FEWEST_DAYS = 200
FEWEST_CASES = 20
_RECALL_MAY_FALL = 0.1
_MOST_GAIN = 2
_FLAG_RATE_ALWAYS_ALLOWED = 0.005


class Check(BaseModel):
    name: str
    passed: bool | None  # None where there was too little to run it on
    current: float | None = None
    candidate: float | None = None  # both are shares, from 0 to 1
    lower_is_better: bool = False
    detail: str


class GateResult(BaseModel):
    passed: bool  # only if every check ran and passed
    checks: list[Check]


def judge(candidate: Scorer, current: Scorer, site: Examples) -> GateResult:
    """Compare two models, each as it would score. `site` holds recent days that the candidate has not learned from.

    Unreviewed days count towards the flag rate, and never as labels. Labels are checked only where there are any.
    """
    scorers, planted = (current, candidate), site.planted_cases
    scores = [calibrated_scores(scorer, site, planted) for scorer in scorers]
    flags = [
        peaks(site, own).with_columns(flagged=pl.col("score") >= scorer.threshold)
        for scorer, (own, _) in zip(scorers, scores, strict=True)
    ]
    hits = [its >= scorer.threshold for scorer, (_, its) in zip(scorers, scores, strict=True)]
    gain = np.clip(hits[1].sum() / max(hits[0].sum(), 1), 1, _MOST_GAIN)
    checks = [
        _simulated_recall(*scorers),
        _flag_rate(flags, gain),
        _planted(*(cases_caught(planted, its) for its in hits)),
    ]
    checks += [_labels(*flags)] if site.days["reviewed"].any() else []
    return GateResult(passed=all(check.passed for check in checks), checks=checks)


def insiders_caught(malicious: Examples, flagged: NDArray[np.bool_]) -> float:
    """Return the share of insiders with a flag on any of their malicious days."""
    people = malicious.days["person"].to_numpy()
    return len(np.unique(people[flagged])) / len(np.unique(people))


def cases_caught(planted: Examples, flagged: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return, for each case, whether any of its days is flagged."""
    if not len(planted):
        return flagged
    cases = planted.days.select("person", "case", flagged=flagged).group_by("person", "case", maintain_order=True).max()
    return cases["flagged"].to_numpy()


def _simulated_recall(*scorers: Scorer) -> Check:
    before, after = (insiders_caught(gate_set(), s.score(gate_set().deviations) >= s.threshold) for s in scorers)
    return Check(
        name="simulated insiders caught",
        passed=after >= before - _RECALL_MAY_FALL,
        current=before,
        candidate=after,
        detail=f"may fall by {_RECALL_MAY_FALL:.0%} of the insiders at most",
    )


def _planted(before: NDArray[np.bool_], after: NDArray[np.bool_]) -> Check:
    name = "planted misuse caught"
    if len(before) < FEWEST_CASES:
        return Check(
            name=name, passed=None, detail=f"needs {FEWEST_CASES} cases, and these days have room for {len(before)}"
        )
    return Check(
        name=name,
        passed=bool(after.sum() >= before.sum()),
        current=before.mean(),
        candidate=after.mean(),
        detail=f"of {len(before):,} cases in the site's own days; may not fall",
    )


def _flag_rate(flags: list[pl.DataFrame], gain: float) -> Check:
    """Unreviewed days may hold real attacks, so flags may rise by the `gain` in planted days flagged."""
    name, others = "flag rate", [days.filter(malicious=False)["flagged"] for days in flags]
    if len(others[0]) < FEWEST_DAYS:
        return Check(name=name, passed=None, detail=f"needs {FEWEST_DAYS} days, and has {len(others[0])}")
    before, after = (int(flagged.sum()) / len(flagged) for flagged in others)
    return Check(
        name=name,
        passed=bool(after <= max(before * gain, _FLAG_RATE_ALWAYS_ALLOWED)),
        current=before,
        candidate=after,
        lower_is_better=True,
        detail=f"on {len(others[0]):,} days; may rise to {_FLAG_RATE_ALWAYS_ALLOWED:.1%}, or as the catch does",
    )


def _labels(*flags: pl.DataFrame) -> Check:
    name, labelled = "labels agreed with", [days.filter("reviewed") for days in flags]
    malicious = int(labelled[0]["malicious"].sum())
    counts = f"{malicious:,} malicious and {labelled[0].height - malicious:,} benign days"
    before, after = (int((days["flagged"] == days["malicious"]).sum()) / days.height for days in labelled)
    return Check(
        name=name, passed=after >= before, current=before, candidate=after, detail=f"on {counts}; may not fall"
    )
