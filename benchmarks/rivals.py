"""What feditd is measured against, on the very numbers that its transformer gets."""

from collections.abc import Callable

import lightgbm
import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest

from feditd.detector.model.encodings import behaviours
from feditd.detector.training.examples import Examples
from feditd.detector.training.thresholds import choose_threshold, peaks
from feditd.detector.training.train import assign_folds


def table(examples: Examples, kept: np.ndarray, absent: float) -> np.ndarray:
    """A row for each day, with columns for each of the `kept` behaviours."""
    encoded = behaviours.encode(examples.deviations)
    known, rows = np.isin(encoded.tokens, kept), np.repeat(np.arange(len(encoded)), encoded.lengths)
    wide = np.full((len(encoded), len(kept), encoded.values.shape[1]), absent, np.float32)
    wide[rows[known], np.searchsorted(kept, encoded.tokens[known])] = encoded.values[known]
    return np.hstack([wide.reshape(len(encoded), -1), encoded.context])


def boosted(sets: list[Examples], seed: int) -> Callable[[Examples], np.ndarray]:
    """Train LightGBM with 300 trees on the whole days of `sets` and their copies. Return how it scores days."""
    learn = Examples.concat([part for days in sets for part in (days, days.copies) if part is not None])
    learn = learn.where(~pl.col("partial"))
    kept = learn.deviations.behaviours["behaviour"].unique().sort().to_numpy()
    model = lightgbm.LGBMClassifier(
        n_estimators=300, colsample_bytree=0.15, max_bin=63, reg_lambda=5, random_state=seed, n_jobs=1, verbose=-1
    )
    booster = model.fit(table(learn, kept, np.nan), learn.malicious).booster_
    return lambda days: booster.predict(table(days, kept, np.nan), num_threads=1)


def trees(learn: Examples, test: Examples, seed: int) -> tuple[np.ndarray, float]:
    """The trees with their threshold set as feditd sets its own. Return the test scores and the threshold."""
    part, unseen = assign_folds(learn, seed), np.empty(len(learn))
    for held in range(3):
        unseen[part == held] = boosted([learn.where(part != held)], seed)(learn.where(part == held))
    return boosted([learn], seed)(test), choose_threshold(peaks(learn, unseen))


def isolation_forest(days: Examples, flag_rate: float) -> tuple[np.ndarray, float]:
    """Fitted without labels on the very days that it scores, and flagging `flag_rate` of them."""
    kept = days.deviations.behaviours["behaviour"].unique().sort().to_numpy()
    rows, whole = table(days, kept, 0), days.days.select(~pl.col("partial")).to_series().to_numpy()
    scores = -IsolationForest(random_state=0).fit(rows[whole]).score_samples(rows)
    return scores, float(np.quantile(scores[whole], 1 - flag_rate))
