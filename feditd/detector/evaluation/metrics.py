"""How well scores agree with labels, with intervals bootstrapped over people."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.detector.training.label_files import Labels
from feditd.errors import InputError
from feditd.stream.days.days import KEY

RESAMPLES = 500
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    low: float  # the middle 95% of the resamples
    high: float
    style: str  # a format specification

    def __str__(self) -> str:
        return self.spell(self.value)

    @property
    def interval(self) -> str:
        return f"{self.spell(self.low)} to {self.spell(self.high)}"

    def spell(self, number: float) -> str:
        return "none" if np.isnan(number) else format(number, self.style)


@dataclass(frozen=True)
class Evaluation:
    days: int
    people: int
    malicious_days: int
    insiders: int
    caught: int
    unreviewed: int  # days left out of every figure but the alerts a day
    figures: list[Figure]
    scenarios: pl.DataFrame  # `scenario`, `insiders`, `caught`, `days`, `day_recall`, `median_delay`
    curve: pl.DataFrame  # by falling `threshold`: `precision`, `recall`, `caught`, `alerts_a_day`
    delays: list[int]  # for each insider caught, the days from their first malicious day to their first flagged one


STYLES = {
    "average precision": ".3f",
    "macro F1": ".3f",
    "precision": ".3f",
    "malicious days flagged": ".1%",
    "false flags": ".3%",
    "insiders caught": ".1%",
    "median delay in days": ".1f",
}


def label_scores(scores: pl.DataFrame, labels: Labels) -> pl.DataFrame:
    """Add `malicious` (null where unreviewed) and `scenario` to rows of `person`, `day`, `score` and `flagged`."""
    days = scores.join(labels.days, on=[*KEY], how="left")
    return days.with_columns(pl.col("malicious").fill_null(False)) if labels.complete else days


def evaluate(days: pl.DataFrame, resamples: int = RESAMPLES) -> Evaluation:
    """`days` is what `label_scores` returns."""
    labelled = days.drop_nulls("malicious").sort("score", descending=True)
    if not labelled["malicious"].any():
        raise InputError("no day of these logs is labelled malicious; check that the labels match the logs")
    insiders = (
        labelled.filter("malicious")
        .group_by("person")
        .agg(
            pl.col("scenario").sort_by("day").first().fill_null("unnamed"),
            days=pl.len(),
            hits=pl.col("flagged").sum(),
            top=pl.col("score").max(),
            delay=pl.col("day").filter("flagged").min() - pl.col("day").min(),
        )
    )
    sample = _Sample(labelled, insiders)
    rng = np.random.default_rng(0)
    draws = [
        sample.figures(rng.multinomial(sample.people, np.full(sample.people, 1 / sample.people)))
        for _ in range(resamples)
    ]
    figures = []
    for name, value in sample.figures(np.ones(sample.people, np.int64)).items():
        spread = [draw[name] for draw in draws if not np.isnan(draw[name])]
        low, high = np.quantile(spread, [0.025, 0.975]) if spread else (np.nan, np.nan)
        figures.append(Figure(name, value, low, high, STYLES[name]))
    scenarios = insiders.group_by("scenario").agg(
        insiders=pl.len(),
        caught=pl.col("delay").count(),
        days=pl.col("days").sum(),
        day_recall=pl.col("hits").sum() / pl.col("days").sum(),
        median_delay=pl.col("delay").median(),
    )
    delays = insiders["delay"].drop_nulls().sort().to_list()
    return Evaluation(
        days=days.height,
        people=days["person"].n_unique(),
        malicious_days=int(insiders["days"].sum()),
        insiders=insiders.height,
        caught=len(delays),
        unreviewed=days.height - labelled.height,
        figures=figures,
        scenarios=scenarios.sort("scenario"),
        curve=_curve(days, insiders),
        delays=delays,
    )


class _Sample:
    """Days in falling order of score, ready to be measured with each person counted any number of times."""

    def __init__(self, labelled: pl.DataFrame, insiders: pl.DataFrame) -> None:
        people, self._person = np.unique(labelled["person"].to_numpy(), return_inverse=True)
        self.people = len(people)
        self._malicious, flagged = labelled["malicious"].to_numpy(), labelled["flagged"].to_numpy()
        # Tied scores are one step of the curve, and only steps that hold a malicious day add to its area.
        falling = -labelled["score"].to_numpy()
        self._steps = np.searchsorted(falling, np.unique(falling[self._malicious]), side="right") - 1
        self._outcomes = np.zeros((self.people, 4), np.int64)
        np.add.at(self._outcomes, (self._person, 2 * self._malicious + flagged), 1)
        self._insiders = np.searchsorted(people, insiders["person"].to_numpy())
        self._delays = insiders["delay"].cast(pl.Float64).to_numpy()

    def figures(self, times: NDArray[np.int64]) -> dict[str, float]:
        weights = times[self._person]
        ranked, found = weights.cumsum()[self._steps], (weights * self._malicious).cumsum()[self._steps]
        quiet, false, missed, hits = (times @ self._outcomes).tolist()
        delays = np.repeat(self._delays, times[self._insiders])
        caught = delays[~np.isnan(delays)]
        errors = false + missed
        return {
            "average precision": _ratio(
                (np.diff(found, prepend=0) * found / np.maximum(ranked, 1)).sum(), hits + missed
            ),
            "macro F1": _ratio(hits, 2 * hits + errors) + _ratio(quiet, 2 * quiet + errors),
            "precision": _ratio(hits, hits + false),
            "malicious days flagged": _ratio(hits, hits + missed),
            "false flags": _ratio(false, false + quiet),
            "insiders caught": _ratio(len(caught), len(delays)),
            "median delay in days": float(np.median(caught)) if len(caught) else np.nan,
        }


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _curve(days: pl.DataFrame, insiders: pl.DataFrame) -> pl.DataFrame:
    malicious = np.sort(days.filter("malicious")["score"].to_numpy())
    picked = malicious[np.linspace(0, len(malicious) - 1, _CURVE_POINTS).astype(int)]
    thresholds = np.unique(np.concatenate([picked, insiders["top"].to_numpy()]))[::-1]

    def reaching(scores: pl.Series) -> NDArray[np.int64]:
        return np.asarray(len(scores) - np.searchsorted(scores.sort().to_numpy(), thresholds))

    hits = reaching(pl.Series(malicious))
    return pl.DataFrame(
        {
            "threshold": thresholds,
            "precision": hits / reaching(days.drop_nulls("malicious")["score"]),
            "recall": hits / len(malicious),
            "caught": reaching(insiders["top"]),
            "alerts_a_day": reaching(days["score"]) / days["day"].n_unique(),
        }
    )
