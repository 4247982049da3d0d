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
from feditd.detector.training.simulated import simulated_examples, varied_plan
from feditd.detector.training.thresholds import STARTER_FLAG_RATE, STARTER_SURPRISE_FLAG_RATE, exceeded_by, peaks

TRAINING_SEEDS = range(48)
CALIBRATION_SEEDS = range(1000, 1012)
RECIPE = Recipe(steps=5000, hints=1, noise=0.05, evenness=0.5)


def companies(seeds: Sequence[int], cuts: int) -> Examples:
    return simulated_examples(map(varied_plan, seeds), cuts=cuts)


def train_starter(
    learn_from: Examples,
    calibrate_on: Examples,
    spec: Spec,
    recipe: Recipe = RECIPE,
    progress: Progress = lambda done, total: None,
) -> Model:
    network = Network(spec, ModelSettings())
    if isinstance(network.embedding, BehaviourEmbedding):
        network.embedding.ignore_site_inputs()
    fit(network, [learn_from], recipe, progress=progress)
    days = calibrate_on.deviations
    threshold = exceeded_by(peaks(calibrate_on, network.scores(days)), STARTER_FLAG_RATE)
    limit = exceeded_by(peaks(calibrate_on, surprise(days)), STARTER_SURPRISE_FLAG_RATE)
    return network.model("starter", threshold, f"{learn_from.days['company'].n_unique()} simulated companies", limit)
