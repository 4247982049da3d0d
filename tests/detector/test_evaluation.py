"""Labels, thresholds and figures."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score

from feditd.config import Site
from feditd.detector.evaluation.metrics import evaluate
from feditd.detector.training.coral import coral_loss
from feditd.detector.training.label_files import read_labels, read_users
from feditd.detector.training.thresholds import choose_threshold
from feditd.errors import InputError


def random_days(seed):
    rng = np.random.default_rng(seed)
    malicious = rng.random(2000) < 0.05
    score = (1 / (1 + np.exp(3 - rng.normal(size=2000) - 3 * malicious))).round(2)
    columns = {"person": rng.integers(30, size=2000), "day": np.arange(2000), "malicious": malicious, "score": score}
    return pl.DataFrame(columns).with_columns(flagged=pl.col("score") >= 0.4, scenario=pl.lit("a"))


@settings(max_examples=15)
@given(st.integers(0, 1000))
def test_figures_agree_with_scikit_learn_and_lie_in_their_intervals(seed):
    days = random_days(seed)
    figures = {figure.name: figure for figure in evaluate(days, resamples=60).figures}

    assert figures["average precision"].value == pytest.approx(
        average_precision_score(days["malicious"], days["score"])
    )
    assert figures["macro F1"].value == pytest.approx(f1_score(days["malicious"], days["flagged"], average="macro"))
    assert figures["macro F1"].low < figures["macro F1"].value < figures["macro F1"].high


@settings(max_examples=30)
@given(st.integers(0, 1000), st.sampled_from([0.001, 0.003, 0.02]))
def test_the_threshold_keeps_to_the_false_flag_rate(seed, rate):
    days = random_days(seed)

    assert (days.filter(malicious=False)["score"] >= choose_threshold(days, rate)).mean() <= rate


def test_the_threshold_lies_between_classes_that_are_apart():
    days = pl.DataFrame({"malicious": [False] * 1000 + [True] * 5, "score": [*np.linspace(0, 0.2, 1000), *[0.8] * 5]})

    assert choose_threshold(days) == pytest.approx(0.5)


def test_coral_sees_a_change_of_shape_and_not_one_of_place():
    features = torch.randn(200, 4, generator=torch.Generator().manual_seed(0))

    assert coral_loss(features, features + 5) < 1e-9 < 0.1 < coral_loss(features, features * 2)


@pytest.mark.parametrize(
    "text",
    [
        "user,day,label\nana,2026-03-25,malicious\nbo,2026-03-26,benign\n",
        "\ufeffReviewed in March\r\n\r\nLabel;User;Day\r\nTRUE; ANA ;25.03.2026\r\n"
        ";;\r\n0;bo;26.03.2026\r\nunsure;cy;26.03.2026\r\n",
        'user\tday\tlabel\n"ana"\t3/25/2026\t1\nbo\tMarch 26, 2026\tno\n',
    ],
)
def test_labels_as_people_save_them(tmp_path, text):
    (tmp_path / "labels.csv").write_bytes(text.encode())
    labels = read_labels(tmp_path / "labels.csv", Site())

    assert labels.days.select("day", "malicious").rows() == [(20537, True), (20538, False)]
    assert not labels.complete


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("ana,03/02/2026,1", "line 2: '03/02/2026' could be month first or day first; set date_order"),
        ("", "labels no day"),
        ("ana,2026-03-02,maybe", "line 2: the label 'maybe' is not"),
        ("ana,2026-03-02,1\nANA,2026-03-02,0", "line 3: this day is labelled both"),
    ],
)
def test_bad_labels_name_the_line_and_the_cause(tmp_path, rows, message):
    (tmp_path / "labels.csv").write_text(f"user,day,label\n{rows}\n")

    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "labels.csv", Site())


def test_the_cert_answers_name_the_known_number_of_days(outside_data):
    cert = outside_data / "cert-r4.2"
    people = set().union(*(read_users(path, Site()) for path in (cert / "folds").iterdir()))

    assert read_labels(cert / "answers", Site()).days.filter(pl.col("person").is_in(list(people))).height == 650
