"""False flags on CERT's `varied` when every benign day is scored again after each of its events."""

import json

import polars as pl

from benchmarks import cert
from feditd.config import load_site
from feditd.detector.model.model import Model
from feditd.detector.scoring.calibration import Calibration
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.label_files import read_labels, read_users
from feditd.detector.training.mixing import Histories
from feditd.detector.training.train import Training, gather, train
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.days.corpus import Corpus
from feditd.stream.days.days import KEY, Days
from feditd.stream.parsing.files import Logs


def replay(classified, baselines, peers):
    """Yield every day as it stood after its first event, then those with a second, and so on."""
    days = Days()
    turns = classified.sort("second", maintain_order=True).with_columns(turn=pl.int_range(pl.len()).over(*KEY))
    for _, some in turns.sort("turn").group_by("turn", maintain_order=True):
        days = Days.fold(some, days.only(some.select(*KEY)))
        yield compare(days, baselines, peers)


if __name__ == "__main__":
    site = load_site(cert.CERT / "site.toml")
    labels, judged = read_labels(cert.CERT / "answers", site), []
    events = (batch.events for batch in Logs([cert.CERT / "varied"], site).batches())
    with Corpus(events, site, evidence=True) as corpus:
        everyone = pl.concat(share.classified for share in corpus)
        for fold in range(3):
            learn, test = (read_users(cert.CERT / "folds" / f"{part}-{fold}.txt", site) for part in ("train", "test"))
            examples = gather(corpus, labels, learn)
            examples = Histories.of(corpus, labels, examples).overlay(examples, 0)
            models = {"starter": Model.load(), "trained": train(examples, Training(), site.model)}
            scorers = {name: Scorer(model, site.model) for name, model in models.items()}
            classified = everyone.filter(pl.col("person").is_in(list(test)))
            benign = classified.join(labels.days.filter("malicious"), on=[*KEY], how="anti")
            for moment in replay(benign, Baselines.of(Days.fold(classified)), corpus.peers):
                judged += [
                    scorer.calibrated(moment.days, scorer.margins(moment), Calibration({})).with_columns(
                        model=pl.lit(name)
                    )
                    for name, scorer in scorers.items()
                ]
    flagged = pl.col("flagged")
    days = pl.concat(judged).group_by("model", *KEY).agg(at_the_end=flagged.last(), at_any_event=flagged.any())
    rates = days.group_by("model").agg(pl.col("^at_.*$").mean().round(5))
    print(json.dumps(rates.rows_by_key("model", named=True, unique=True)))
