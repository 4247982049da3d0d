"""Misuse planted among real people: what feditd finds with no labels, beside its rivals.

feditd runs as its commands. A case is `caught` if one of its days is flagged, and `ranked` if one scores above all but
0.5% of the site's benign days. A victim's 14 dates after a case count as neither.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import cert, rivals, unseen_misuse
from feditd.config import load_site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import Examples
from feditd.detector.training.label_files import NO_LABELS
from feditd.detector.training.personalise import training_examples
from feditd.detector.training.simulated import workplace_examples
from feditd.detector.training.starter import WORKPLACE_SEEDS
from feditd.detector.training.thresholds import STARTER_FLAG_RATES
from feditd.detector.training.train import gather
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.corpus import Corpus
from feditd.stream.parsing.files import Logs

REAL = cert.DATA / "real-people"
SITES = ("bank", "factory", "engineers")
SITE_FILE = REAL / "site.toml"
AFTERMATH_DAYS = 14
PERSONALISED = "feditd personalise"


def feditd(*arguments):
    command = [sys.executable, "-m", "feditd", *map(str, arguments), "--site", SITE_FILE]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def scanned(log, folder, *model):
    feditd("scan", log, "--scores", folder / "scores.csv", *model)
    return pl.read_csv(folder / "scores.csv", try_parse_dates=True, schema_overrides={"flagged": pl.Boolean})


def judge(scores, labels, other_labels):
    """Return a row for each case, and the share of benign days flagged."""
    days = pl.concat([labels, other_labels], how="diagonal").select("user", "day")
    touched = pl.concat(days.with_columns(pl.col("day") + pl.duration(days=n)) for n in range(AFTERMATH_DAYS + 1))
    benign = scores.join(touched, on=["user", "day"], how="anti").sort("score", descending=True)
    cut = benign["score"][int(benign.height * 0.005)]
    cases = labels.join(scores, on=["user", "day"]).group_by("scenario", "case")
    return cases.agg(ranked=(pl.col("score") > cut).any(), caught=pl.max("flagged")), benign["flagged"].mean()


def merged(days):
    """Present every behaviour that touches objects as one, since trees share nothing between behaviours' columns."""
    seen = days.deviations.behaviours.sort("row", "objects").unique("row", keep="last", maintain_order=True)
    return Examples(Deviations(days.days, seen.with_columns(pl.col("behaviour") * 0), days.deviations.cells))


class Rivals:
    """The trees learn from the starter's single-source sites, and then also from what `personalise` learns from."""

    def __init__(self):
        self._simulated = merged(workplace_examples(WORKPLACE_SEEDS, cuts=0, benign_share=0.4))
        self._trees = rivals.boosted([self._simulated], 0)
        others = merged(workplace_examples(range(1100, 1140), cuts=0))
        self._threshold = np.quantile(self._trees(others)[~others.malicious], 1 - STARTER_FLAG_RATES[1])

    def scores(self, log):
        site = load_site(SITE_FILE)
        with Corpus((batch.events for batch in Logs([log], site).batches()), site) as corpus:
            examples, accounts = gather(corpus, NO_LABELS, planting=True), corpus.accounts
        learn, starter = examples.split()[0], Scorer(Model.load(), ModelSettings())
        own = [merged(training_examples(starter, days)) for days in (learn, learn.planted)]
        some = self._simulated.where(
            np.random.default_rng(0).random(len(self._simulated)) < sum(map(len, own)) / 3 / len(self._simulated)
        )
        days = merged(examples.where(~pl.col("partial")))
        ranks = (pl.col(name).rank() / pl.len() for name in ("count", "off_hours", "new"))
        found = {
            "three rules": (days.deviations.behaviours.select(pl.max_horizontal(ranks)).to_series().to_numpy(), None),
            "trees": (self._trees(days), self._threshold),
            "trees, personalised": (rivals.boosted([some, *own], 0)(days), self._threshold),
        }
        keys = days.days.select(pl.col("day").cast(pl.Date), user=pl.col("person").replace_strict(accounts))
        return {
            name: keys.with_columns(score=score, flagged=pl.lit(None, pl.Boolean) if at is None else score >= at)
            for name, (score, at) in found.items()
        }


def summary(judged):
    """`judged` maps each site to what `judge` returned."""
    cases = pl.concat(rows.with_columns(site=pl.lit(site)) for site, (rows, _) in judged.items())
    shares = pl.col("ranked", "caught").mean().round(3)
    return {
        "cases": cases.height,
        **cases.select(shares).row(0, named=True),
        "false_flags": {site: rate and round(rate, 5) for site, (_, rate) in judged.items()},
        **{
            f"by_{key}": cases.group_by(key).agg(shares).sort(key).rows_by_key(key, named=True, unique=True)
            for key in ("site", "scenario")
        },
    }


def pooled(runs):
    """Take several runs as one: all their cases, and the mean of their false flags."""
    return {
        site: (pl.concat(run[site][0] for run in runs), float(np.mean([run[site][1] for run in runs])))
        for site in SITES
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-rivals", action="store_true")
    parser.add_argument("--coral", action="store_true", help="also personalise with Deep CORAL")
    parser.add_argument("--seeds", type=int, default=3, help="how many times to personalise; the mean is given too")
    arguments = parser.parse_args()
    if not REAL.exists():
        sys.exit(f"error: {REAL} is absent; set FEDITD_DATA to the folder of the data sets")
    rival, judged = None if arguments.no_rivals else Rivals(), {"planted": {}, "unseen": {}}
    for site in SITES:
        with tempfile.TemporaryDirectory() as name:
            folder, log = Path(name), REAL / site / "events.csv.gz"
            labels = pl.read_csv(REAL / site / "labels.csv", try_parse_dates=True)
            events, unseen = unseen_misuse.add_cases(pl.read_csv(log, try_parse_dates=True), labels["user", "day"], 0)
            events.write_csv(folder / "unseen.csv", datetime_format="%Y-%m-%dT%H:%M:%S")
            for kinds, path, key, other in (
                ("planted", log, labels, labels.clear()),
                ("unseen", folder / "unseen.csv", unseen, labels),
            ):
                scores = {"feditd scan": scanned(path, folder)}
                ways = {f"{PERSONALISED} --seed {seed}": ("--seed", seed) for seed in range(arguments.seeds)}
                ways |= {"with CORAL": ("--lambda", 1)} if arguments.coral and kinds == "planted" else {}
                for way, options in ways.items():
                    print(site, feditd("personalise", path, "--out", folder / "model", *options), file=sys.stderr)
                    scores[way] = scanned(path, folder, "--model", folder / "model")
                for who, its in (scores | (rival.scores(path) if rival else {})).items():
                    judged[kinds].setdefault(who, {})[site] = judge(its, key, other)
    for found in judged.values():
        found[PERSONALISED] = pooled([run for who, run in found.items() if who.startswith(PERSONALISED)])
    results = {kinds: {who: summary(sites) for who, sites in found.items()} for kinds, found in judged.items()}
    for kinds, found in results.items():
        for who, row in found.items():
            print(f"{kinds}, {who}:", *(f"{name} {row[name]}" for name in ("ranked", "caught", "false_flags")))
            for name, shares in (row["by_site"] | row["by_scenario"]).items():
                print(f"    {name:16}", *(f"{share:5.0%}" for share in shares.values() if share is not None))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
