"""Training a model, and setting its threshold, from a site's labelled days."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model, to_score
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.scoring.scorer import prepare
from feditd.detector.training.augment import augment
from feditd.detector.training.examples import LABELS, Examples
from feditd.detector.training.label_files import Labels
from feditd.detector.training.loop import Progress, Recipe, fit, stage
from feditd.detector.training.planted import with_planted
from feditd.detector.training.simulated import NO_JOB_SEARCH, replay_set
from feditd.detector.training.thresholds import TRAINED_FLAG_RATE, choose_surprise_limit, choose_threshold, peaks
from feditd.errors import InputError
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.days.corpus import Corpus
from feditd.stream.state.records import person_frame

_FOLDS = 3
CUTS = 3
_SHARES = (0.85, 0.15)  # the site's days, and simulated ones that keep other attacks from being forgotten
MOST_BENIGN_DAYS = 150_000
_MOST_DAYS_WITH_PLANTING = 60_000  # more than personalising draws


@dataclass(frozen=True)
class Training:
    spec: Spec = field(default_factory=Spec)
    recipe: Recipe = field(default_factory=Recipe)
    seed: int = 0
    augment: bool = False
    false_flag_rate: float = TRAINED_FLAG_RATE


def gather(
    corpus: Corpus, labels: Labels, people: set[int] | None = None, seed: int = 0, *, planting: bool = False
) -> Examples:
    """Return every labelled day of `people` and, up to a limit, the rest of their days."""
    rng = np.random.default_rng(seed)
    known = labels.days.select(*LABELS)
    parts = []
    for share in corpus:
        days = share.days if people is None else share.days.only(person_frame(people))
        keys = days.keys()
        if planting:  # whole people are drawn, since a case runs over several days
            chances, most = rng.random(keys.height)[keys["person"].rank("min").to_numpy() - 1], _MOST_DAYS_WITH_PLANTING
        else:
            chances, most = rng.random(keys.height), MOST_BENIGN_DAYS
        drawn = keys.filter(chances * keys.height < most / len(corpus))
        wanted = days.only(pl.concat([drawn, known.select(keys.columns)]))
        part = Examples.of(
            wanted, Baselines.of(days), corpus.peers, known, complete=labels.complete, cuts=CUTS, seed=seed
        )
        parts.append(with_planted(part, days, corpus.peers, keys.height * len(corpus), seed) if planting else part)
    return Examples.concat(parts)


def starting_network(spec: Spec, settings: ModelSettings, seed: int = 0) -> Network:
    """Return the starter's network where it has this spec and backbone, else a fresh one."""
    network, starter = Network(spec, settings, seed), Model.load()
    if (starter.card.spec, starter.card.backbone_fingerprint) == (spec, network.backbone_fingerprint):
        network.start_from(starter)
    return network


def train(
    examples: Examples, training: Training, settings: ModelSettings, progress: Progress = lambda done, total: None
) -> Model:
    """Train on all the examples. Three trial runs come first, each without a third of the people, and the threshold
    comes from the scores that they give to the people whom they have not seen.
    """
    if not examples.malicious.any() or examples.malicious.all():
        raise InputError("training needs both malicious and other days; check that the labels match the logs")
    network = starting_network(training.spec, settings, training.seed)
    start, part = network.weights(), assign_folds(examples, training.seed)
    replayed = [replay_set().where(NO_JOB_SEARCH)] if training.spec.encoding == "behaviours" else []
    scores = np.empty(len(examples))
    for held in range(_FOLDS + 1):  # the last holds nobody out
        network.assign(start)
        seed, learn = training.seed * (_FOLDS + 1) + held, examples.where(part != held)
        if training.augment:
            learn = augment(network, learn, training.recipe.steps, seed)
        report = stage(progress, held, _FOLDS + 1)
        fit(network, [learn, *replayed], training.recipe, seed, progress=report, shares=_SHARES[: 1 + len(replayed)])
        if held < _FOLDS:
            (scores[part == held],) = score_with(network, settings, examples.where(part == held))
    days = peaks(examples, scores)
    return network.model(
        "personal",
        choose_threshold(days, training.false_flag_rate),
        describe(examples),
        choose_surprise_limit(examples.where(~examples.malicious).deviations),
    )


def score_with(network: Network, settings: ModelSettings, *sets: Examples) -> list[NDArray[np.float64]]:
    """Return the network's scores, computed as a scorer does: on a CPU, that is twice as fast as PyTorch."""
    _, logits = prepare(network.model("personal", 0.5, ""), settings)
    return [to_score(logits(network.encoding.encode(days.deviations))) for days in sets]


def describe(examples: Examples) -> str:
    whole = examples.days.filter(~pl.col("partial"))
    return f"{whole.height:,} days, {whole['malicious'].sum():,} of them malicious"


def assign_folds(examples: Examples, seed: int) -> np.ndarray:
    """Give each example a fold, by person and with insiders spread evenly; with too few people, by date."""
    people = examples.days.group_by("person").agg(pl.col("malicious").sum()).sort("person")
    if people.height < _FOLDS:
        return (examples.days["day"].rank("dense") % _FOLDS).to_numpy()
    people = people[np.random.default_rng(seed).permutation(people.height)]
    people = people.sort(pl.col("malicious").log1p().round(), maintain_order=True).with_row_index("place")
    return (examples.days.join(people, on="person", maintain_order="left")["place"] % _FOLDS).to_numpy()
