"""The flow model on CIC-IDS2017: federated, central, against a random forest, and beside the thesis's recipe.

Duplicates go before the split, and a fifth of each label is kept for the test. Name parts to run only those.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import polars as pl
import torch
from sklearn.ensemble import RandomForestClassifier

from benchmarks import thesis_recipe
from feditd.flows.model.examples import BENIGN, FlowExamples, gather
from feditd.flows.model.features import SHARED, logarithms
from feditd.flows.model.model import THRESHOLD, FlowCard, FlowModel
from feditd.flows.model.train import ROUNDS, fit
from feditd.flows.parsing.files import FlowFiles
from feditd.flows.task import federate, select_features

DATA = Path(os.environ.get("FEDITD_DATA", Path(__file__).parents[2] / "shared" / "data")) / "flows"
CORRECTED = DATA / "cic-ids2017-corrected.csv.gz"
SITES = 5
FAMILIES = {
    "floods": "ddos|hulk|goldeneye",
    "slow_dos": "slow",
    "password_guessing": "patator",
    "port_scans": "portscan",
    "others": "botnet|heartbleed|web attack|^infiltration$",
}


def split(examples, seed):
    # Flows that look alike but have both verdicts would otherwise lie on both sides.
    examples = FlowExamples(
        examples.flows.unique(examples.features, keep="first", maintain_order=True), examples.features
    )
    tested = examples.assign_folds(5, seed) == 0
    return examples.where(~tested), examples.where(tested)


def flags(weights, test):
    return FlowModel(FlowCard(features=test.features, trained_on=""), weights).score(test.flows) >= THRESHOLD


def forest_flags(train, test, seed):
    forest = RandomForestClassifier(random_state=seed).fit(logarithms(train.values()), train.hostile)
    return forest.predict(logarithms(test.values()))


def percent(share):
    return round(100 * float(np.mean(share)), 2)


def figures(flagged, hostile):
    return {
        "accuracy": percent(flagged == hostile),
        "false_positives": percent(flagged[~hostile]),
        "recall": percent(flagged[hostile]),
    }


def in_family(examples, family):
    return examples.flows["kind"].str.contains(FAMILIES[family]).to_numpy()


def corrected(seed):
    train, test = split(gather(FlowFiles([CORRECTED])), seed)
    flagged = flags(federate(train.split(SITES, seed), seed=seed), test)
    federated, central = figures(flagged, test.hostile), figures(flags(fit(train, seed=seed), test), test.hostile)
    gap = round(central["accuracy"] - federated["accuracy"], 2)
    kinds = test.flows.select("kind", flagged=flagged).group_by("kind").agg(pl.sum("flagged"), pl.len()).sort("kind")
    return {
        "flows": {"train": len(train), "test": len(test), "test_benign": int((~test.hostile).sum())},
        "federated": federated,
        "central": central,
        "gap": gap,
        "goal_met": federated["accuracy"] >= 99.5 and federated["false_positives"] <= 0.5 and gap <= 0.3,
        "random_forest": figures(forest_flags(train, test, seed), test.hostile),
        "federated_flagged_of": {kind: [caught, count] for kind, caught, count in kinds.iter_rows()},
    }


def fewer_features(seed):
    train, test = split(gather(FlowFiles([CORRECTED])), seed)
    chosen = select_features(train.split(SITES, seed), 25, seed)
    pairs = {
        "extra_trees_25": (FlowExamples(train.flows, chosen), FlowExamples(test.flows, chosen)),
        "shared": split(gather(FlowFiles([CORRECTED]), SHARED), seed),
    }
    return {
        name: figures(flags(federate(train.split(SITES, seed), seed=seed, encrypted=False), test), test.hostile)
        for name, (train, test) in pairs.items()
    }


def different_attacks(seed):
    """Each site has a fifth of the benign flows, and one family of attacks."""
    train, test = split(gather(FlowFiles([CORRECTED])), seed)
    benign, part = (train.flows["kind"] == BENIGN).to_numpy(), train.assign_folds(SITES, seed)
    sites = [train.where(in_family(train, family) | (benign & (part == n))) for n, family in enumerate(FAMILIES)]
    flagged = flags(federate(sites, seed=seed, encrypted=False), test)
    return {
        "federated": figures(flagged, test.hostile),
        "recall": {family: percent(flagged[in_family(test, family)]) for family in FAMILIES},
        "each_site_alone": {
            family: figures(flags(fit(site, seed=seed), test), test.hostile)
            for family, site in zip(FAMILIES, sites, strict=True)
        },
    }


def left_out(seed):
    """The recall of central training on a family of attacks that it never saw."""
    train, test = split(gather(FlowFiles([CORRECTED])), seed)
    found = {}
    for family in FAMILIES:
        known, unseen = train.where(~in_family(train, family)), test.where(in_family(test, family))
        found[family] = {
            "flows": len(unseen),
            "network": percent(flags(fit(known, seed=seed), unseen)),
            "random_forest": percent(forest_flags(known, unseen, seed)),
        }
    return found


def thesis(seed):
    """The shards overlap, so they are pooled, rid of duplicates and dealt again."""
    examples = gather(FlowFiles([DATA / "thesis-shards"]))
    finite = np.isfinite(examples.values()).all(axis=1)  # the thesis drops the others
    train, test = split(examples.where(finite), seed)
    sites, tests = train.split(SITES, seed), test.split(SITES, seed)
    by_site = np.concatenate([part.hostile for part in tests])
    return {
        "flows": {"train": len(train), "test": len(test)},
        "ours_federated": figures(flags(federate(sites, seed=seed, encrypted=False), test), test.hostile),
        "ours_central": figures(flags(fit(train, seed=seed), test), test.hostile),
        "thesis_federated": figures(thesis_recipe.flags(sites, tests, ROUNDS, seed), by_site),
        "thesis_central": figures(thesis_recipe.flags([train], [test], 1, seed), test.hostile),
    }


PARTS = {part.__name__: part for part in (corrected, fewer_features, different_attacks, left_out, thesis)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if not DATA.is_dir():
        parser.error("the flows are absent; set FEDITD_DATA to the folder that holds flows/")
    torch.set_flush_denormal(True)  # a long run of Adam fills its state with them, and they are slow
    results = {}
    for name in given.parts or PARTS:
        results[name] = PARTS[name](given.seed)
        print(name, json.dumps(results[name]), flush=True)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
