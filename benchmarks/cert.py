"""The CERT r4.2 sample with its three folds, as the detection benchmarks use it."""

import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from feditd.config import load_site
from feditd.detector.evaluation.metrics import evaluate
from feditd.detector.training.examples import LABELS, Examples
from feditd.detector.training.label_files import read_labels, read_users
from feditd.detector.training.mixing import Histories
from feditd.detector.training.thresholds import peaks
from feditd.detector.training.train import gather
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.days.corpus import Corpus
from feditd.stream.parsing.files import Logs

DATA = Path(os.environ.get("FEDITD_DATA", Path(__file__).parents[2] / "shared" / "data"))
CERT = DATA / "cert-r4.2"


@dataclass(frozen=True)
class Fold:
    learn: Examples  # as `feditd train` gathers them
    test: Examples  # whole days, and each benign one as it stood after each of its hours
    histories: Histories  # of the people in `learn`
    site: Examples  # everyone's whole days, by which scores are calibrated


def read(logs: Path, *, competitors: bool = True) -> Corpus:
    if not logs.exists():
        sys.exit(f"error: {logs} is absent; set FEDITD_DATA to the folder of the data sets")
    site = load_site(CERT / "site.toml")
    site = site if competitors else site.model_copy(update={"competitor_domains": ()})
    return Corpus((batch.events for batch in Logs([logs], site).batches()), site)


def every_hour(corpus: Corpus, labels: pl.DataFrame):
    """Yield the corpus a few people at a time, each day also as it stood after each of its hours."""
    for share in corpus:
        for people in share.days.keys().select("person").unique().sort("person").iter_slices(100):
            days = share.days.only(people)
            yield Examples.of(days, Baselines.of(days), corpus.peers, labels.select(*LABELS), complete=True, cuts=23)


@functools.cache
def folds(name: str, *, competitors: bool = True) -> list[Fold]:
    site = load_site(CERT / "site.toml")
    with read(CERT / name, competitors=competitors) as corpus:
        labels = read_labels(CERT / "answers", site)
        everyone = Examples.concat(list(every_hour(corpus, labels.days)))
        whole = everyone.where(~pl.col("partial"))
        parts = [[read_users(CERT / "folds" / f"{part}-{k}.txt", site) for part in ("train", "test")] for k in range(3)]
        return [
            Fold(learn, everyone.where(pl.col("person").is_in(list(test))), Histories.of(corpus, labels, learn), whole)
            for people, test in parts
            for learn in [gather(corpus, labels, people)]
        ]


def decided(examples: Examples, scores: np.ndarray, threshold: float) -> pl.DataFrame:
    """A row for each day, with its final score and whether it was flagged, in the end and at any hour."""
    whole = examples.days.select("person", "day", "malicious", "partial", score=scores).filter(partial=False)
    ever = peaks(examples, scores).select("person", "day", ever=pl.col("score") >= threshold)
    return whole.join(ever, on=["person", "day"]).with_columns(
        flagged=pl.col("score") >= threshold, scenario=pl.lit("")
    )


def figures(days: pl.DataFrame) -> dict[str, float]:
    found = evaluate(days, resamples=0)
    named = {figure.name: figure.value for figure in found.figures}
    return {
        "average_precision": named["average precision"],
        "macro_f1": named["macro F1"],
        "insiders_caught": found.caught,
        "insiders": found.insiders,
        "false_flags": named["false flags"],
        "false_flags_at_any_hour": days.filter(malicious=False)["ever"].mean(),
    }


def mean(runs: list[dict[str, float]]) -> dict[str, float]:
    return {name: round(float(np.mean([run[name] for run in runs])), 5) for name in runs[0]}
