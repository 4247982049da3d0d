"""Every backbone family and tuning method, on small random backbones so that nothing is downloaded."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import torch
import transformers

from feditd.config.runtime import ModelSettings
from feditd.detector.model.encodings import events
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.model.tuning import TUNINGS
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.augment import COPIES, EDITS, augment
from feditd.detector.training.loop import Recipe, fit
from feditd.detector.training.simulated import examples_of
from feditd.errors import InputError
from feditd.stream.baselines.features import Deviations

CPU = ModelSettings(device="cpu")
_BERT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
CONFIGS = {
    "bert": _BERT,
    "roberta": _BERT,
    "distilbert": {"dim": 16, "n_layers": 2, "n_heads": 2, "hidden_dim": 32},
    "xlnet": {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 32},
}


@pytest.fixture(scope="module")
def backbones(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbones")
    for family, sizes in CONFIGS.items():
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(family, vocab_size=20, initializer_range=0.2, **sizes)
        transformers.AutoModel.from_config(config).save_pretrained(folder / family)
    return folder


@pytest.fixture(scope="module")
def examples(company):
    return examples_of(company).where(pl.col("malicious") | (pl.int_range(pl.len()) % 12 == 0))


@pytest.mark.parametrize("tuning", TUNINGS)
@pytest.mark.parametrize("family", CONFIGS)
def test_tuning_trains_the_backbone_and_scores_the_same_after_saving_and_merging(
    backbones, examples, tmp_path, family, tuning
):
    network = Network(Spec(backbone=str(backbones / family), tuning=tuning, rank=2), CPU)
    before = network.weights()
    fit(network, [examples], Recipe(steps=3, batch=16, learning_rate=0.05, weight_decay=0))
    network.model("personal", 0.5, "a test", surprise_limit=1e6).save(tmp_path)
    scores = Scorer(Model.load(tmp_path), CPU).score(examples.deviations)

    assert any((network.weights()[name] != before[name]).any() for name in before if name.startswith("backbone."))
    assert scores == pytest.approx(network.scores(examples.deviations), abs=1e-5)
    assert np.ptp(scores) > 1e-4


@pytest.mark.parametrize("encoding", ["behaviours", "events"])
@pytest.mark.parametrize("family", CONFIGS)
def test_a_score_does_not_depend_on_its_batch(backbones, examples, family, encoding):
    network = Network(Spec(backbone=str(backbones / family), encoding=encoding), CPU)
    scorer = Scorer(network.model("personal", 0.5, "a test", surprise_limit=1e6), CPU)
    alone = [scorer.score(examples.deviations.take([row]))[0] for row in range(0, len(examples), 20)]

    assert alone == pytest.approx(scorer.score(examples.deviations)[::20], abs=1e-5)
    assert alone == pytest.approx(network.scores(examples.deviations)[::20], abs=1e-5)
    # Explaining hides behaviours, and so may leave a day none.
    days = examples.deviations
    bare = Deviations(days.days.head(2), days.behaviours.clear(), days.cells.clear())
    assert scorer.score(bare) == pytest.approx(network.scores(bare), abs=1e-5)


def test_a_cached_graph_serves_any_weights_holds_none_and_is_mended(backbones, examples, tmp_path, monkeypatch):
    monkeypatch.setattr("feditd.detector.cache.HF_ASSETS_CACHE", tmp_path)
    networks = [Network(Spec(backbone=str(backbones / "bert")), CPU, seed) for seed in range(3)]
    for network, damage in zip(networks, (None, b"no graph", b""), strict=True):
        scorer = Scorer(network.model("personal", 0.5, "a test", surprise_limit=1e6), CPU)
        (cached,) = tmp_path.glob("feditd/*")

        assert scorer.score(examples.deviations) == pytest.approx(network.scores(examples.deviations), abs=1e-5)
        assert network.weights()["head.weight"].tobytes() not in cached.read_bytes()
        if damage is not None:
            cached.write_bytes(damage)
    with pytest.raises(InputError, match="the weights do not fit"):
        Scorer(Model(scorer.model.card, {}), CPU)


def test_scoring_on_a_cpu_never_imports_torch_and_tells_microsoft_nothing(starter, tmp_path):
    program = """
import os, sys
import feditd.alerts.findings.scan, feditd.service.roles.scorer.worker
from feditd.config.runtime import ModelSettings
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import InputError
Scorer(Model.load(), ModelSettings(device="cpu"))
try:
    Scorer(Model.load(), ModelSettings(device="cpu", backbone=sys.argv[1]))
except InputError as error:
    print(error)
print("torch" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0", "HF_ASSETS_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program, tmp_path], env=environment, capture_output=True, text=True)
    error, state = done.stdout.splitlines()

    assert (state, done.stderr) == ("False 1", "")
    assert error.startswith(f"{tmp_path}: is not a transformer encoder")
    assert len(list(tmp_path.glob("feditd/*.graph"))) == 1


def test_a_model_refuses_another_backbone_than_its_own(backbones):
    with pytest.raises(InputError, match="trained on another backbone"):
        Scorer(Model.load(), ModelSettings(backbone=backbones / "bert"))


def test_a_backbone_folder_that_holds_none_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path}: is not a transformer encoder"):
        Scorer(Model.load(), ModelSettings(backbone=tmp_path))


def test_augmenting_adds_near_copies_of_malicious_days_alone(backbones, examples):
    network = Network(Spec(backbone=str(backbones / "bert"), encoding="events"), CPU)
    before, more = network.weights(), augment(network, examples, steps=2, seed=0)
    added = more.where(pl.int_range(pl.len()) >= len(examples))
    sources = np.repeat(events.encode(examples.where(examples.malicious).deviations).lengths, COPIES)
    growth = events.encode(added.deviations).lengths - sources

    assert added.malicious.all()
    assert 0 <= growth.min() < growth.max() <= EDITS
    assert all((network.weights()[name] == before[name]).all() for name in before)


@pytest.mark.parametrize("family", CONFIGS)
def test_days_that_share_a_row_get_what_transformers_gives_each_alone(backbones, examples, family):
    network = Network(Spec(backbone=str(backbones / family), encoding="events"), CPU)
    plain = transformers.AutoModel.from_pretrained(backbones / family)
    encoded, rows = network.encoding.encode(examples.deviations), np.arange(0, len(examples), 10)
    with torch.no_grad():
        alone = [plain(inputs_embeds=network.embedding(encoded.pack([row]))[None])[0][0, 0] for row in rows]
        together = network.features(days := encoded.pack(rows))

    assert len(days.sources) < len(rows)
    assert together.numpy() == pytest.approx(torch.stack(alone).numpy(), abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_packing_places_every_token_once_beside_those_of_its_day(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(rng.integers(4), rng.integers(4, 30), size=rng.integers(1, 60))
    day = np.repeat(np.arange(len(lengths)), lengths)
    encoded = Encoded.of(day, np.arange(len(day)), np.empty((len(day), 0)), np.empty((len(lengths), 0)))
    rows = rng.integers(len(lengths), size=len(lengths))
    days = encoded.pack(rows)
    for number, (row, first) in enumerate(zip(rows, days.firsts.tolist(), strict=True)):
        line, start = divmod(first, days.sources.shape[1])
        sources = days.sources[line, start : start + lengths[row] + 1]

        assert torch.nonzero(days.owners.flatten() == number)[:, 0].tolist() == [*range(first, first + len(sources))]
        assert sources[0] == number
        assert days.tokens[sources[1:] - len(rows)].tolist() == np.flatnonzero(day == row).tolist()


@pytest.mark.parametrize("encoding", ["behaviours", "events"])
@pytest.mark.parametrize("family", CONFIGS)
def test_on_another_device_no_tensor_is_made_on_the_cpu(backbones, examples, family, encoding):
    """PyTorch's meta device refuses to mix with the CPU, as a GPU does."""
    network = Network(Spec(backbone=str(backbones / family), encoding=encoding), CPU).to("meta")
    days = network.encoding.encode(examples.deviations).pack(np.arange(20), regular=True)
    network(days._make(field.to("meta") for field in days)).sum().backward()

    assert network.head.weight.grad.is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_chosen_by_itself_trains_and_agrees_with_the_cpu(examples):
    on_gpu, on_cpu = Scorer(Model.load(), ModelSettings()), Scorer(Model.load(), CPU)
    network = Network.of(Model.load(), ModelSettings())
    fit(network, [examples], Recipe(steps=3))

    assert on_gpu.device == "cuda"
    assert on_gpu.score(examples.deviations) == pytest.approx(on_cpu.score(examples.deviations), abs=1e-4)
    assert np.isfinite(network.scores(examples.deviations)).all()
