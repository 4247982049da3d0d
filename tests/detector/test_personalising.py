"""Learning from a site's unlabelled days, and the gate that judges the result."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import Check, GateResult, judge
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.label_files import NO_LABELS
from feditd.detector.training.loop import Recipe
from feditd.detector.training.personalise import personalise
from feditd.detector.training.planting import KINDS, plant
from feditd.detector.training.train import gather
from feditd.simulator import Plan, simulate
from feditd.simulator.workplace import simulate_workplace
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY, Days

SETTINGS = ModelSettings()


def days_of(company):
    with Corpus([company.events], company.site) as corpus:
        return Days.concat([share.days for share in corpus])


@pytest.fixture(scope="module")
def workplace():
    return simulate_workplace(601)


@pytest.fixture(scope="module")
def site(workplace):
    with Corpus([workplace.events], workplace.site) as corpus:
        return gather(corpus, NO_LABELS, planting=True)


def with_card(scorer, **changes):
    return Scorer(Model(scorer.model.card.model_copy(update=changes), scorer.model.weights), SETTINGS)


def failed(verdict):
    return {check.name for check in verdict.checks if not check.passed}


def test_planting_changes_the_days_of_its_cases_and_no_others(workplace):
    days = days_of(workplace)
    planted, cases = plant(days, np.random.default_rng(0))
    changed = planted.cells.join(days.cells, on=days.cells.columns, how="anti")[KEY.names()].unique()

    assert set(cases["scenario"]) == set(KINDS)
    assert planted.keys().equals(days.keys())
    assert changed.sort(*KEY).equals(cases[KEY.names()].sort(*KEY))
    assert plant(days, np.random.default_rng(0))[1].equals(cases)


def test_a_site_with_only_sign_ins_gets_cases_too():
    company = simulate(Plan(seed=4, people=10, days=120, insiders=0, sources=frozenset({"logon"})))

    assert set(plant(days_of(company), np.random.default_rng(0))[1]["scenario"]) == {"another's days"}


def test_no_case_in_the_held_out_people_is_trained_on(site):
    learn, held = site.split()

    assert len(held.planted_cases) > 100
    assert not {*learn.planted.days["person"]} & {*held.days["person"]}


def test_a_large_site_is_thinned_by_whole_people(workplace, site, monkeypatch):
    whole = site.days.filter(~pl.col("partial"))
    monkeypatch.setattr("feditd.detector.training.train._MOST_DAYS_WITH_PLANTING", whole.height // 3)
    monkeypatch.setattr("feditd.detector.training.planted._MOST_ROUNDS", 1)
    with Corpus([workplace.events], workplace.site) as corpus:
        drawn = gather(corpus, NO_LABELS, planting=True).days.filter(~pl.col("partial"))

    assert 0 < drawn.height < whole.height
    assert drawn.height == whole.join(drawn, on="person", how="semi").height


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_filtering_gives_what_taking_the_same_rows_does(site, share):
    chosen = np.random.default_rng(0).random(len(site)) < share
    filtered, taken = site.where(chosen).deviations, site.deviations.take(np.flatnonzero(chosen))

    for name in ("days", "behaviours", "cells"):
        assert_frame_equal(getattr(filtered, name), getattr(taken, name))


def test_without_labels_a_site_learns_to_catch_more(starter, site):
    result = personalise(
        starter.model, starter, site, SETTINGS, recipe=Recipe(steps=80, learning_rate=7e-4, noise=0.04)
    )
    planted = next(check for check in result.verdict.checks if check.name == "planted misuse caught")

    assert result.verdict.passed
    assert planted.candidate > planted.current


def test_a_model_that_the_gate_refuses_is_tried_with_half_of_its_change(starter, site, monkeypatch):
    def unlearn(network, *_):
        weights = network.weights()
        network.assign(weights | {"head.bias": weights["head.bias"] - 100})

    def only_if_nearer(candidate, *_):
        nearer = bool(candidate.model.weights["head.bias"][0] > bias - 75)
        return GateResult(passed=nearer, checks=[Check(name="nearer", passed=nearer, detail="")])

    monkeypatch.setattr("feditd.detector.training.personalise.fit", unlearn)
    monkeypatch.setattr("feditd.detector.training.personalise.judge", only_if_nearer)
    (bias,) = starter.model.weights["head.bias"]
    result = personalise(starter.model, starter, site.where(pl.int_range(pl.len()) < 300), SETTINGS)

    assert result.verdict.passed
    assert result.model.weights["head.bias"] == pytest.approx([bias - 50])


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"trained_on": "the same"}, set()),
        ({"threshold": 1 - 1e-9, "surprise_limit": 1e6}, {"simulated insiders caught", "planted misuse caught"}),
        ({"threshold": 1e-6}, {"flag rate"}),
    ],
    ids=["equal", "deaf", "noisy"],
)
def test_the_gate_refuses_a_deaf_or_a_noisy_model(starter, site, changes, names):
    verdict = judge(with_card(starter, **changes), starter, site.split()[1])

    assert failed(verdict) == names
    assert verdict.passed == (not names)


def test_the_gate_notices_deafness_that_the_simulator_does_not_show(starter, site):
    odds = starter.threshold / (1 - starter.threshold) * 1.5

    assert failed(judge(with_card(starter, threshold=odds / (1 + odds)), starter, site.split()[1])) == {
        "planted misuse caught"
    }


def test_the_current_model_stays_when_a_check_cannot_run(starter, site):
    verdict = judge(starter, starter, site.where(pl.int_range(pl.len()) < 2))

    assert [check.passed for check in verdict.checks] == [True, None, None]
    assert not verdict.passed


def test_a_site_keeps_a_global_model_as_it_is_unless_its_own_training_does_better(starter, site):
    shared = with_card(starter, layer="global").model
    spoiled = personalise(shared, starter, site, SETTINGS, recipe=Recipe(steps=4, learning_rate=1)).model

    assert spoiled.card.layer == "personal"
    assert all((spoiled.weights[name] == shared.weights[name]).all() for name in shared.weights)
