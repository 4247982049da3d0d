"""How well feditd detects, beside its rivals. Name rows to run only those."""

import argparse
import dataclasses
import json

import numpy as np
import polars as pl

from benchmarks import cert, rivals
from feditd.config.runtime import ModelSettings
from feditd.detector.evaluation.gate import insiders_caught
from feditd.detector.model.model import Model
from feditd.detector.model.spec import Spec
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.label_files import NO_LABELS
from feditd.detector.training.simulated import simulated_examples, varied_plan, workplace_examples
from feditd.detector.training.starter import RECIPE, train_starter
from feditd.detector.training.thresholds import calibrated_scores
from feditd.detector.training.train import Training, train
from feditd.simulator import SCENARIOS, Plan

SETTINGS = ModelSettings()


def trained(name, seeds, competitors=True):
    ours, trees = [], []
    for seed in range(seeds):
        ours.append([])
        trees.append([])
        for fold in cert.folds(name, competitors=competitors):
            learn = fold.histories.overlay(fold.learn, seed)
            scorer = Scorer(train(learn, Training(seed=seed), SETTINGS), SETTINGS)
            ours[-1].append(
                cert.decided(fold.test, calibrated_scores(scorer, fold.site, fold.test)[1], scorer.threshold)
            )
            trees[-1].append(cert.decided(fold.test, *rivals.trees(learn, fold.test, seed)))
        print(f"{name}, seed {seed}:", cert.figures(pl.concat(ours[-1])), flush=True)
    return {
        who: cert.mean([cert.figures(pl.concat(run)) for run in runs])
        for who, runs in (("feditd", ours), ("lightgbm", trees))
    }


def starter(_):
    scorer, days = (
        Scorer(Model.load(), SETTINGS),
        Examples.concat([fold.test for fold in cert.folds("varied", competitors=True)]),
    )
    ours = cert.decided(days, calibrated_scores(scorer, days)[0], scorer.threshold)
    forest = cert.decided(days, *rivals.isolation_forest(days, ours["flagged"].mean()))
    return {"feditd": cert.mean([cert.figures(ours)]), "isolation_forest": cert.mean([cert.figures(forest)])}


def logons(_):
    """Scores are taken before calibration, which could only lower them."""
    scorer = Scorer(Model.load(), SETTINGS)
    with cert.read(cert.DATA / "cert-r4.2-logons" / "logon.csv.gz") as corpus:
        parts = cert.every_hour(corpus, NO_LABELS.days)
        days = pl.concat(cert.decided(part, scorer.score(part.deviations), scorer.threshold) for part in parts)
    plans = (Plan(seed, 60, 180, insiders=0.5, sources=frozenset({"logon"})) for seed in (7001, 7002))
    attacks = simulated_examples(plans, cuts=0).where(pl.col("malicious"))
    return {
        "days": days.height,
        "false_flags": days["flagged"].mean(),
        "false_flags_at_any_hour": days["ever"].mean(),
        "simulated_insiders_caught_in_logons_alone": insiders_caught(
            attacks, scorer.score(attacks.deviations) >= scorer.threshold
        ),
    }


def left_out(_):
    """Train a starter without each scenario's insiders in turn, on half the companies and for a sixth of the steps."""
    learn, workplaces = simulated_examples(map(varied_plan, range(24)), benign_share=0.3), workplace_examples(range(40))
    calibrate = simulated_examples(map(varied_plan, (1000, 1001)))
    test = simulated_examples(
        (dataclasses.replace(varied_plan(seed), insiders=0.9) for seed in range(7100, 7112)), cuts=0
    )
    benign = test.where(~test.malicious & (np.arange(len(test)) % 4 == 0))
    recipe = dataclasses.replace(RECIPE, steps=RECIPE.steps // 6)
    found = {}
    for name in SCENARIOS:
        theirs = pl.col("scenario").eq_missing(name)
        others = ~theirs.any().over("person")
        scorer = Scorer(train_starter([learn.where(others), workplaces], [calibrate], Spec(), recipe), SETTINGS)
        threshold, attacks = np.quantile(scorer.score(benign.deviations), 0.995), test.where(theirs)
        caught = insiders_caught(attacks, scorer.score(attacks.deviations) > threshold)
        found[name] = {"caught": round(caught, 3), "insiders": attacks.days["person"].n_unique()}
    return found


ROWS = {
    "varied": lambda seeds: trained("varied", seeds),
    "released": lambda seeds: trained("released", seeds),
    "varied_without_competitors": lambda seeds: trained("varied", seeds, competitors=False),
    "starter": starter,
    "logons": logons,
    "left_out": left_out,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    results = {}
    for row in arguments.rows or ROWS:
        results[row] = ROWS[row](arguments.seeds)
        print(row, *(f"\n  {name}: {value}" for name, value in results[row].items()), flush=True)
    print(json.dumps(results))
