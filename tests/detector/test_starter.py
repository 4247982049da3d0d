"""What the shipped starter does, and how it explains itself."""

import dataclasses
import json
import shutil

import numpy as np
import polars as pl
import pytest

from feditd.alerts.findings.rules import Rules
from feditd.alerts.findings.scan import scan
from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import insiders_caught
from feditd.detector.model.model import Model
from feditd.detector.model.spec import STARTER, Spec
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.loop import Recipe
from feditd.detector.training.simulated import examples_of, simulated_examples
from feditd.detector.training.starter import train_starter
from feditd.errors import InputError
from feditd.simulator import SCENARIOS, Plan, cloud, simulate
from feditd.stream.days.corpus import Corpus
from feditd.stream.vocabulary.behaviours import SOURCES
from tests.logs import event, night_leak, office_weeks, parse


def findings(events, scorer):
    with Corpus([parse(events)], Site(), evidence=True) as corpus:
        written = []
        scan(corpus, scorer, Rules({}), None, None, lambda done, total: None, written.append)
    return written


def colleague(*actions):
    """Someone who does these every weekday, so that their sources are reporting."""
    return [{**one, "action": action} for one in office_weeks("bo") if one["action"] == "logon" for action in actions]


def test_the_simulator_repeats_itself_and_stages_every_scenario():
    plan = Plan(
        seed=3,
        people=42,
        days=140,
        insiders=1,
        volume=0.2,
        attacks_begin=(30, 60),
        sources=frozenset({*SOURCES, cloud.SOURCE}),
    )

    assert simulate(plan).events.equals(simulate(plan).events)
    assert not simulate(plan).events.equals(simulate(dataclasses.replace(plan, seed=4)).events)
    assert set(simulate(plan).malicious["scenario"]) == set(SCENARIOS)


def test_a_new_starter_ignores_the_same_inputs_as_the_shipped_one(starter):
    days = simulated_examples([Plan(seed=3, people=4, days=40, insiders=0.5, volume=0.2)])
    trained = train_starter([days], [days], Spec(), Recipe(steps=2, batch=8)).weights

    for name in ("embedding.values.weight", "embedding.context.weight"):
        used = starter.model.weights[name].any(axis=0)
        assert not used.all()
        assert (trained[name].any(axis=0) == used).all()


def test_most_insiders_of_a_new_company_are_caught_with_few_false_flags(starter):
    days = examples_of(simulate(Plan(seed=77, people=50, days=150, insiders=0.5)), cuts=0)
    flagged = starter.score(days.deviations) >= starter.threshold

    assert insiders_caught(days.where(days.malicious), flagged[days.malicious]) > 0.75
    assert flagged[~days.malicious].mean() < 0.005


@pytest.mark.parametrize(
    "change",
    [
        {"sources": frozenset(SOURCES) - {"web", "logon", "file"}},
        {"outages": dict.fromkeys(("device", "file", "transfer", "mail"), range(60))},
        {"outages": dict.fromkeys(("device", "file", "transfer", "web"), range(30, 60))},
    ],
    ids=["missing", "starts", "resumes"],
)
def test_sources_that_are_missing_start_or_resume_cause_no_wave_of_flags(starter, change):
    days = examples_of(simulate(Plan(seed=78, people=60, days=75, insiders=0, volume=0.5, **change)), cuts=0)
    last_weeks = days.days.with_columns(flagged=starter.score(days.deviations) >= starter.threshold).filter(
        pl.col("day") > pl.col("day").max() - 15
    )

    assert last_weeks["flagged"].sum() <= 2 < last_weeks.height / 100


def test_a_finding_says_what_was_seen_against_what_is_usual(starter):
    (finding,) = findings(
        [*office_weeks("ana"), *night_leak("ana"), *colleague("drive_connect", "file_read", "download")], starter
    )
    reasons = {reason["behaviour"]: reason for reason in finding["reasons"]}

    assert reasons.keys() <= {"removable_drive", "copy_to_removable", "upload", "web_leak", "logon"}
    assert (
        reasons["web_leak"]["text"]
        == "Visited a leak or paste site at 23:50, outside their usual hours; never before in 40 days"
    )
    assert reasons["web_leak"]["technique"] == "T1567.003"
    assert "https://wikileaks.org/submit" in [one.get("target") for one in finding["evidence"]]


def test_surprise_alone_flags_what_the_network_would_pass(starter):
    blind = {**starter.model.weights, "head.bias": np.array([-100], np.float32)}
    odd = [event("ana", "2026-03-02 03:00", action) for action in ("permission_change", "share") for _ in range(60)]
    history = [*office_weeks("ana"), *colleague("privilege_use", "download")]
    (finding,) = findings(history + odd, Scorer(Model(starter.model.card, blind), ModelSettings()))

    assert {reason["behaviour"] for reason in finding["reasons"]} == {"permission_change", "share"}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("weights.safetensors", lambda data: data[:-9], "weights.safetensors is damaged"),
        ("weights.safetensors", lambda data: data[:-4] + b"\xff" * 4, "not finite"),
        ("model.json", lambda data: data[:-9], "model.json is damaged"),
        ("model.json", lambda data: json.dumps(json.loads(data) | {"format_version": 99}).encode(), "upgrade feditd"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, name, damage, cause):
    folder = shutil.copytree(STARTER, tmp_path / "model")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))

    with pytest.raises(InputError, match=cause):
        Model.load(folder)
