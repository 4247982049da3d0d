import numpy as np
import polars as pl
import pytest

from feditd.alerts.findings.scores import record_scores
from feditd.learning.drift import measure_drift

TODAY = 20_000


def drift(site, change, people=200):
    """Store five weeks of scores, and measure after `change` has had the last week's."""
    rng = np.random.default_rng(0)
    days = pl.DataFrame({"person": rng.integers(2**62, size=people)})
    days = days.join(pl.DataFrame({"day": range(TODAY - 35, TODAY + 1)}), how="cross")
    days = days.with_columns(
        logit=rng.normal(-7, 2.5, days.height), model=pl.lit("one"), learning=False, snapshot=pl.lit("")
    )
    days = pl.concat([days.filter(pl.col("day") < TODAY - 7), change(days.filter(pl.col("day") >= TODAY - 7))])
    days = days.with_columns(score=1 / (1 + (-pl.col("logit")).exp()), flagged=pl.col("logit") > 0)
    with site.runtime.database.write() as connection:
        record_scores(connection, days)
        return measure_drift(connection, TODAY)


@pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)
def test_steady_scores_have_not_drifted(site):
    found = drift(site, lambda week: week)

    assert not found.drifted
    assert (found.recent.days, found.reference.days) == (7 * 200, 28 * 200)


def test_shift_of_all_scores_is_drift(site):
    assert drift(site, lambda week: week.with_columns(pl.col("logit") - 2)).psi > 0.25


def test_wave_of_flags_is_drift_although_most_scores_are_as_ever(site):
    wave = pl.when(pl.col("person") % 40 == 0).then(5).otherwise("logit").alias("logit")

    found = drift(site, lambda week: week.with_columns(wave))

    assert found.drifted
    assert found.psi < 0.25


def test_new_model_is_not_drift(site):
    assert drift(site, lambda week: week.with_columns(pl.col("logit") - 2, model=pl.lit("two"))) is None


def test_few_days_say_nothing(site):
    assert drift(site, lambda week: week, people=10) is None
