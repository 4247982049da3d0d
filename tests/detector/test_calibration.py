import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.config.runtime import ModelSettings
from feditd.detector.scoring.calibration import Calibration
from feditd.detector.scoring.scorer import Scorer

DAYS = pl.DataFrame({"person": np.tile(np.arange(1, 101), 200), "day": np.repeat(np.arange(200), 100)})


def margins(seed, flagged_share):
    """Logits with the exponential tail that benign days have."""
    return np.random.default_rng(seed).exponential(0.65, DAYS.height) + 0.65 * np.log(flagged_share)


def offsets(values):
    return Calibration.of(DAYS, values).offsets(DAYS["day"].to_numpy())


@pytest.mark.parametrize("share", [0.01, 0.03, 0.1])
def test_a_noisy_site_is_brought_down_to_the_goal(share):
    values = margins(0, share)

    assert 0.0005 < (values >= offsets(values))[1000:].mean() < 0.005


def test_a_quiet_site_is_left_as_it_is():
    assert not offsets(margins(0, 0.0001)).any()


def test_attacks_in_the_past_do_not_make_a_site_deaf():
    values = margins(0, 0.002)
    values[::4] = 5

    assert not offsets(values).any()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-10, 10), st.integers(0, 199))
def test_an_offset_is_bounded_and_depends_on_earlier_dates_alone(seed, shift, date):
    values = margins(seed, 0.01) + shift
    changed = np.where(DAYS["day"].to_numpy() > date - 2, 1.0, values)

    assert offsets(values).max() <= 3.25
    assert offsets(values)[date * 100] == offsets(changed)[date * 100]


def test_more_findings_are_allowed_by_a_lower_threshold(starter):
    thresholds = [Scorer(starter.model, ModelSettings(false_findings_per_1000=rate)).threshold for rate in (1, 3, 10)]

    assert thresholds[0] > thresholds[1] == starter.model.card.threshold > thresholds[2]
