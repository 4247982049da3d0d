"""What feditd is measured against, on the very numbers that its transformer gets."""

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


def trees(learn: Examples, test: Examples, seed: int) -> tuple[np.ndarray, float]:
    """LightGBM with 300 trees, its threshold set as feditd sets its own. Return the test scores and the threshold."""
    kept = learn.deviations.behaviours["behaviour"].unique().sort().to_numpy()
    rows, whole = table(learn, kept, np.nan), ~learn.days["partial"].to_numpy()

    def fit(chosen):
        model = lightgbm.LGBMClassifier(
            n_estimators=300, colsample_bytree=0.3, max_bin=63, random_state=seed, n_jobs=1, verbose=-1
        )
        return model.fit(rows[chosen & whole], learn.malicious[chosen & whole]).booster_

    part, unseen = assign_folds(learn, seed), np.empty(len(learn))
    for held in range(3):
        unseen[part == held] = fit(part != held).predict(rows[part == held], num_threads=1)
    return fit(whole).predict(table(test, kept, np.nan), num_threads=1), choose_threshold(peaks(learn, unseen))


def isolation_forest(days: Examples, flag_rate: float) -> tuple[np.ndarray, float]:
    """Fitted without labels on the very days that it scores, and flagging `flag_rate` of them."""
    kept = days.deviations.behaviours["behaviour"].unique().sort().to_numpy()
    rows, whole = table(days, kept, 0), days.days.select(~pl.col("partial")).to_series().to_numpy()
    scores = -IsolationForest(random_state=0).fit(rows[whole]).score_samples(rows)
    return scores, float(np.quantile(scores[whole], 1 - flag_rate))
