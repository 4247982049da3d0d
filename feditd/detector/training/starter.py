"""Training the starter, on the simulator alone."""

from collections.abc import Sequence

from feditd.config.runtime import ModelSettings
from feditd.detector.model.encodings.embeddings import BehaviourEmbedding
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.scoring.anomaly import surprise
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Progress, Recipe, fit
from feditd.detector.training.simulated import simulated_examples, varied_plan, workplace_examples
from feditd.detector.training.thresholds import STARTER_FLAG_RATES, STARTER_SURPRISE_FLAG_RATE, exceeded_by, peaks

WORKPLACE_SEEDS = range(240)
RECIPE = Recipe(steps=4000, batch=192, hints=1, noise=0.06, evenness=0.5)


def training_sets() -> list[Examples]:
    """Companies with many sources and staged insiders, and irregular sites with one source and planted misuse."""
    return [
        simulated_examples(map(varied_plan, range(48)), benign_share=0.3),
        workplace_examples(WORKPLACE_SEEDS, benign_share=0.4),
    ]


def calibration_sets() -> list[Examples]:
    return [
        simulated_examples(map(varied_plan, range(1000, 1012)), cuts=2),
        workplace_examples(range(1100, 1140), cuts=2),
    ]


def train_starter(
    learn_from: Sequence[Examples],
    calibrate_on: Sequence[Examples],
    spec: Spec,
    recipe: Recipe = RECIPE,
    progress: Progress = lambda done, total: None,
) -> Model:
    network = Network(spec, ModelSettings())
    if isinstance(network.embedding, BehaviourEmbedding):
        network.embedding.ignore_site_inputs()
    fit(network, learn_from, recipe, progress=progress)
    rates = zip(calibrate_on, STARTER_FLAG_RATES, strict=False)
    threshold = max(exceeded_by(peaks(days, network.scores(days.deviations)), rate) for days, rate in rates)
    limit = max(
        exceeded_by(peaks(days, surprise(days.deviations)), STARTER_SURPRISE_FLAG_RATE) for days in calibrate_on
    )
    sites = sum(days.days["company"].n_unique() for days in learn_from)
    return network.model("starter", threshold, f"{sites} simulated sites", limit)
