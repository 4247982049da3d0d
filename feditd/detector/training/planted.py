"""Examples from histories with misuse planted in them."""

import numpy as np
import polars as pl

from feditd.detector.training.examples import Examples
from feditd.detector.training.planting import plant
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations
from feditd.stream.baselines.peers import Peers
from feditd.stream.days.days import KEY, Days

_DAYS_PLANTED_IN = 120_000  # a site with fewer is planted in several times over
_MOST_ROUNDS = 12
_OTHER_DAYS_SHARE = 0.15  # of the days without a case: the time after one must not pass for misuse


def planted_examples(
    days: Days,
    peers: Peers,
    rng: np.random.Generator,
    starts: pl.DataFrame | None = None,
    others: float = 1,
    cuts: int = 0,
) -> Examples:
    """Return the days of cases that begin among `starts`, with `scenario` and `case`, and a share of the `others`."""
    days, cases = plant(days, rng, starts)
    keys = days.keys() if starts is None else starts[KEY.names()]
    wanted = days.only(pl.concat([cases[KEY.names()], keys.filter(rng.random(keys.height) < others)]))
    labels = cases.select(*KEY, malicious=True)
    found = Examples.of(wanted, Baselines.of(days), peers, labels, complete=False, cuts=cuts).deviations
    labelled = found.days.join(cases, on=[*KEY], how="left", maintain_order="left")
    return Examples(Deviations(labelled, found.behaviours, found.cells)).where(pl.col("clear").fill_null(True))


def with_planted(
    examples: Examples, days: Days, peers: Peers, site_days: int, seed: int, planted_in: int = _DAYS_PLANTED_IN
) -> Examples:
    """Add `planted` to some of a site's examples, given their people's `days` and the whole site's number."""
    rng, starts = np.random.default_rng(seed), examples.days.filter(~pl.col("partial"), ~pl.col("malicious"))
    known_attacks = examples.days.filter("malicious")
    days = days.only(days.keys().join(known_attacks, on=[*KEY], how="anti"))
    parts = []
    for turn in range(min(max(planted_in // max(site_days, 1), 1), _MOST_ROUNDS)):
        part = planted_examples(days, peers, rng, starts, _OTHER_DAYS_SHARE).deviations
        renumbered = part.days.with_columns(pl.col("case") * _MOST_ROUNDS + turn)
        parts.append(Examples(Deviations(renumbered, part.behaviours, part.cells)))
    return Examples(examples.deviations, None, Examples.concat(parts))
