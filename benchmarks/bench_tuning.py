"""The FedITD paper's tuning methods, encoding and backbones: what each costs, and what it detects on CERT `varied`.

Every run starts from the pretrained backbone alone, since only the default has a starter. Name runs to do only those.
"""

import argparse
import json
import time

import polars as pl
import torch
from sklearn.metrics import average_precision_score

from benchmarks import cert
from feditd.config.runtime import ModelSettings
from feditd.detector.model.backbones import full_name
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.model.tuning import TUNINGS
from feditd.detector.training.augment import augment
from feditd.detector.training.loop import Recipe, fit
from feditd.errors import InputError

LARGE = ("minilm", "distilbert", "bert", "roberta", "xlnet")
RUNS = {name: Spec(tuning=name) for name in TUNINGS}
RUNS |= {name: Spec(encoding="events") for name in ("events", "events-augmented")}
RUNS |= {name: Spec(backbone=full_name(name)) for name in LARGE}


def training_memory_mb(network, examples, recipe):
    """Weights, gradients, the optimiser's two moments, and what one step keeps for its backward pass."""
    kept = {part.untyped_storage().data_ptr(): part.nbytes for part in network.parameters()}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        fit(network, [examples], Recipe(steps=1, batch=recipe.batch, learning_rate=0))
    return (sum(kept.values()) + 3 * sum(part.nbytes for part in network.trainable().values())) / 1e6


def run(name, recipe, folds):
    network = Network(RUNS[name], ModelSettings())
    start, scores, truth, seconds = network.weights(), [], [], 0.0
    for fold in cert.folds("varied")[:folds]:
        network.assign(start)
        began = time.process_time()
        learn = augment(network, fold.learn, recipe.steps, 0) if name.endswith("augmented") else fold.learn
        fit(network, [learn], recipe)
        seconds += time.process_time() - began
        test = fold.test.where(~pl.col("partial"))
        scores += network.scores(test.deviations).tolist()
        truth += test.malicious.tolist()
    trainable = sum(part.size for part in start.values())
    return {
        "trainable": trainable,
        "update_mb": round(4 * trainable / 1e6, 2),
        "training_memory_mb": round(training_memory_mb(network, fold.learn, recipe)),
        "cpu_s_a_fold": round(seconds / folds),
        "average_precision": round(average_precision_score(truth, scores), 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=", ".join(RUNS))
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch", type=int, default=Recipe.batch)
    parser.add_argument("--learning-rate", type=float, default=Recipe.learning_rate)
    parser.add_argument("--folds", type=int, default=3, choices=(1, 2, 3))
    arguments = parser.parse_args()
    results = {}
    for name in arguments.runs or [name for name in RUNS if name not in LARGE or torch.cuda.is_available()]:
        try:
            results[name] = run(
                name, Recipe(arguments.steps, arguments.batch, arguments.learning_rate), arguments.folds
            )
        except InputError as error:
            results[name] = {"not_run": str(error)}
        print(f"{name}: {results[name]}", flush=True)
    print(json.dumps(results))
