"""The steps of `test_older_models` that run in a feditd with more behaviours."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.scoring.anomaly import surprise
from feditd.detector.scoring.explain import explain
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training import personalise
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Recipe, fit
from feditd.detector.training.train import starting_network
from feditd.federation.protocol.terms import Terms
from feditd.federation.site.outline import create_charter
from feditd.federation.site.task import Learner
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY
from feditd.stream.vocabulary.behaviours import NUMBER, VOCABULARY_VERSION
from tests.logs import event, night_leak, office_weeks, parse

CPU = ModelSettings(device="cpu")
EVENTS = [*office_weeks("ana"), *night_leak("ana"), event("ana", "2026-03-03 09:00", host="pc-ana")]


def examples_of(events):
    """The night of the leak is the last day but one."""
    with Corpus([parse(events)], Site()) as corpus:
        (days,) = (share.days for share in corpus)
        labels = days.keys().sort(*KEY)[-2].with_columns(malicious=True)
        return Examples.of(days, Baselines.of(days), corpus.peers, labels, complete=True, cuts=0)


def observe(folder, events):
    """Return what the starter, and the model in `folder`, make of the days."""
    days, found = examples_of(events).deviations, {}
    for name, model in (("starter", Model.load()), ("events", Model.load(folder))):
        network_alone = Scorer(Model(model.card.model_copy(update={"surprise_limit": 1e9}), model.weights), CPU)
        found[name] = {
            "version": model.version,
            "onnx": network_alone.score(days).tolist(),
            "torch": Network.of(model, CPU).scores(days).tolist(),
            "reasons": [[[one.behaviour, one.weight] for one in day] for day in explain(network_alone, days)],
        }
    return found | {"charter": create_charter("days", Learner(Network.of(Model.load(), CPU)), Terms()).identity}


def with_new_behaviours():
    events = [*EVENTS, *(event("ana", f"2026-03-03 03:{minute}", "fax") for minute in range(10, 50))]
    examples, starter, paper = examples_of(events), Model.load(), Model.load(Path("model"))
    days = examples.deviations
    assert {NUMBER["document"], NUMBER["faxing"]} <= {*days.behaviours["behaviour"]}
    assert surprise(days)[-1] > surprise(examples_of(EVENTS).deviations)[-1]
    assert explain(Scorer(starter, CPU), days)[-1][0].behaviour == "faxing"

    # Training starts from what the older model does on days without the new behaviours, and learns the new ones.
    continued = Network(paper.card.spec, CPU)
    continued.start_from(paper)
    mask, older_mask = (weights["embedding.behaviour"][-1] for weights in (continued.weights(), paper.weights))
    assert np.array_equal(mask, older_mask)
    for older, network in ((starter, starting_network(starter.card.spec, CPU)), (paper, continued)):
        assert np.allclose(network.scores(days)[:-2], Network.of(older, CPU).scores(days)[:-2], atol=1e-5)
        fit(network, [examples], Recipe(steps=3, batch=16))
        trained = Model.from_bytes(*network.model("personal", 0.5, "a test").to_bytes())
        assert trained.card.vocabulary_version == VOCABULARY_VERSION > older.card.vocabulary_version
        assert Network.of(trained, CPU).scores(days)[-1] != network.scores(examples_of(EVENTS).deviations)[-1]

    # A federation stays on its vocabulary, and the site's own model that is made from its result does not.
    learner = Learner(Network.of(starter, CPU))
    shared = learner.load(learner.train(learner.start(), examples, Terms(steps=2), 0)).model("global", 0.9, "a test")
    people = [days.days.with_columns(person=pl.lit(person, pl.Int64), episode=None) for person in range(0, 4096, 1024)]
    site = Examples.concat([Examples(replace(days, days=theirs)) for theirs in people])
    personalise.replay_set = lambda: site  # the simulator takes many seconds
    for start in (starter, shared):
        result = personalise.personalise(start, Scorer(starter, CPU), site, CPU, lambdas=[1], recipe=Recipe(steps=2))
        assert result.model.card.vocabulary_version == VOCABULARY_VERSION > start.card.vocabulary_version
    print(json.dumps(observe(Path("model"), events)))
