from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from feditd.errors import InputError
from feditd.flows.model.examples import gather
from feditd.flows.model.features import SHARED
from feditd.flows.model.model import FlowModel
from feditd.flows.model.network import first_weights, log_odds
from feditd.flows.model.train import forward
from feditd.flows.parsing.files import FlowFiles
from feditd.flows.task import federate
from tests.flows.traffic import SENSORS, browsing, cic, flood, zeek

FRESH = browsing(20, seed=1) + flood(10, seed=1)
VERDICTS = [False] * 20 + [True] * 10


@pytest.fixture
def write(tmp_path):
    def write(text, name="flows.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("how", [(), ("--sites", 3), ("--sites", 2, "--select", 4)], ids=str)
def test_a_trained_model_flags_fresh_attacks(cli, labelled, write, tmp_path, how):
    assert cli("flows", "train", labelled, "--out", tmp_path / "m", "--rounds", 3, *how)[0] == 0
    status, out, _ = cli("flows", "scan", write(cic(FRESH)), "--model", tmp_path / "m", "--scores", tmp_path / "s.csv")

    scores = pl.read_csv(tmp_path / "s.csv")
    assert (status, scores.columns) == (0, ["row", "score", "flagged"])
    assert scores.select("row", "flagged").rows() == list(enumerate(VERDICTS))
    assert "203.0.113.9 > 10.0.0.1  10 flows" in out
    assert "10 of 10 hostile flows and 0 of 20 benign" in out
    assert len(FlowModel.load(tmp_path / "m").card.features) == (4 if "--select" in how else 11)


@pytest.mark.parametrize("sensor", SENSORS)
def test_a_model_of_shared_features_scans_every_sensor(cli, flow_model, write, tmp_path, sensor):
    cli("flows", "scan", write(sensor(FRESH)), "--model", flow_model, "--scores", tmp_path / "s.csv")

    assert pl.read_csv(tmp_path / "s.csv")["flagged"].to_list() == VERDICTS


def test_addresses_ports_times_and_duplicates_never_reach_the_model(cli, labelled, write, tmp_path):
    moved = [replace(c, source="192.0.2.1", target="192.0.2.2", start=10**9) for c in browsing(150) + flood(150)]
    for name, path in (("a", labelled), ("b", write(cic(moved + moved[:9]).replace(",80,6,", ",22,6,")))):
        cli("flows", "train", path, "--out", tmp_path / name, "--rounds", 1)

    assert FlowModel.load(tmp_path / "a").version == FlowModel.load(tmp_path / "b").version


def test_flows_that_lack_features_are_refused_by_name_and_old_scores_stay(cli, labelled, write, tmp_path):
    cli("flows", "train", labelled, "--out", tmp_path / "m", "--rounds", 1)
    scores = write("earlier", "s.csv")
    status, _, err = cli("flows", "scan", labelled, write(zeek(FRESH)), "--model", tmp_path / "m", "--scores", scores)

    assert (status, scores.read_text()) == (2, "earlier")
    assert "flows.csv, line 4: lacks features that the model needs: fwd_bytes, fwd_header_length" in err
    assert "--features shared" in err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no flows"),
        ("user,day\nana,1\n", "is not CICFlowMeter CSV"),
        (zeek(FRESH), "no flow has a label"),
        (cic(browsing(5)), "needs hostile flows too"),
        (cic(FRESH).replace("BENIGN", "harmless"), "needs benign flows too"),
    ],
    ids=["empty", "no-flows", "no-labels", "no-attacks", "no-benign"],
)
def test_what_cannot_be_trained_on_is_named(cli, write, tmp_path, text, cause):
    status, _, err = cli("flows", "train", write(text), "--out", tmp_path / "m")

    assert (status, len(err.splitlines()), (tmp_path / "m").exists()) == (2, 1, False)
    assert cause in err


def test_scores_never_overwrite_the_flows(cli, flow_model, write):
    path = write(cic(FRESH))

    assert cli("flows", "scan", path, "--model", flow_model, "--scores", path)[0] == 2
    assert path.read_text() == cic(FRESH)


@pytest.mark.parametrize(
    "damage",
    [
        lambda card, weights: (card[:20], weights),
        lambda card, weights: (card, weights[:-4]),
        lambda card, weights: (card, weights[:-4] + np.float32("nan").tobytes()),
        lambda card, weights: (card.replace(b'"tcp",', b""), weights),
        lambda card, weights: (card.replace(b'"tcp"', b'"colour"'), weights),
    ],
)
def test_a_damaged_model_is_refused(flow_model, damage):
    with pytest.raises(InputError):
        FlowModel.from_bytes(*damage(*FlowModel.load(flow_model).to_bytes()))


def test_sites_with_other_features_cannot_federate(labelled):
    sites = [gather(FlowFiles([labelled]), features) for features in (SHARED, SHARED[::-1])]

    with pytest.raises(InputError):
        federate(sites, rounds=1, encrypted=False)


@settings(max_examples=30)
@given(arrays(np.float32, (4, len(SHARED)), elements=st.floats(width=32)))
def test_any_numbers_give_a_score_that_does_not_depend_on_the_batch(flow_model, values):
    model, flows = FlowModel.load(flow_model), pl.DataFrame(values, SHARED, orient="row")
    scores = model.score(flows)

    assert ((scores >= 0) & (scores <= 1)).all()
    assert model.score(flows[2]) == pytest.approx(scores[2], abs=1e-4)


def test_scoring_and_training_run_the_same_network():
    weights, inputs = first_weights(7, 0), np.random.default_rng(0).normal(size=(9, 7)).astype(np.float32)
    trained = forward({name: torch.tensor(part) for name, part in weights.items()}, torch.tensor(inputs))

    assert log_odds(weights, inputs) == pytest.approx(trained.numpy(), abs=1e-4)
