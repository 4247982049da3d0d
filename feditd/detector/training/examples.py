"""Labelled days, for training and evaluation."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import Deviations, compare
from feditd.stream.baselines.peers import Peers
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import KEY, Days

LABELS = pl.Schema(KEY | {"malicious": pl.Boolean})
# The quarter of the people who are never trained on. They set thresholds and test models in the gate.
HELD_OUT = (pl.col("person") // 1024) % 4 == 0


@dataclass(frozen=True)
class Examples:
    """Besides its usual columns, `deviations.days` has `malicious`, `reviewed` (false where nobody gave a label, and
    the day only counts as background) and `partial` (true for a benign day as it stood before it ended).

    `copies` are for training only. Each is one of these days with the activity of another person, its `donor`, added.
    `planted` has days of the same people from histories with misuse planted in them. A malicious one has its `case`.
    """

    deviations: Deviations
    copies: "Examples | None" = None
    planted: "Examples | None" = None

    @staticmethod
    def of(
        days: Days,
        baselines: Baselines,
        peers: Peers,
        labels: pl.DataFrame,
        *,
        complete: bool,
        cuts: int,
        seed: int = 0,
    ) -> "Examples":
        """`labels` has the columns `LABELS`. If they are `complete`, a day without one is known to be benign.

        Each day that is not malicious is also taken `cuts` times as it stood at an hour drawn at random, since open
        days are scored too. A malicious one is not: its label does not say when the harm began.
        """
        rng = np.random.default_rng(seed)
        hours = days.cells.select(*KEY, cut="hour").unique().sort(*KEY, "cut")
        hours = hours.filter(pl.col("cut") > pl.col("cut").min().over(*KEY))
        hours = hours.join(labels.filter("malicious"), on=[*KEY], how="anti", maintain_order="left")
        hours = hours[rng.permutation(hours.height)].with_columns(turn=pl.int_range(pl.len()).over(*KEY))
        stages = [days, *(days.before(hours.filter(turn=turn)) for turn in hours["turn"].unique().sort()[:cuts])]
        parts = []
        for stage in stages:
            part = compare(stage, baselines, peers)
            labelled = part.days.join(labels, on=[*KEY], how="left", maintain_order="left").with_columns(
                pl.col("malicious").fill_null(False),
                reviewed=pl.col("malicious").is_not_null() | complete,
                partial=stage is not days,
            )
            parts.append(Deviations(labelled, part.behaviours, part.cells))
        return Examples(Deviations.concat(parts))

    @staticmethod
    def concat(parts: "list[Examples]") -> "Examples":
        """The result has no copies."""
        planted = [part.planted for part in parts if part.planted]
        return Examples(
            Deviations.concat([part.deviations for part in parts]), None, Examples.concat(planted) if planted else None
        )

    def __len__(self) -> int:
        return self.days.height

    @property
    def days(self) -> pl.DataFrame:
        return self.deviations.days

    @property
    def malicious(self) -> NDArray[np.bool_]:
        return self.days["malicious"].to_numpy()

    @property
    def planted_cases(self) -> "Examples":
        return self.planted.where(self.planted.malicious) if self.planted else self.where(np.zeros(len(self), bool))

    def split(self) -> "tuple[Examples, Examples]":
        """Return the days to train on, and those of the held-out people."""
        return self.where(~HELD_OUT), self.where(HELD_OUT)

    def where(self, test: pl.Expr | NDArray[np.bool_]) -> "Examples":
        """Filter the days. A copy is kept only if its day and its donor are, so held-out data is never trained on."""
        chosen = self.days.select(test.fill_null(False)).to_series().to_numpy() if isinstance(test, pl.Expr) else test
        kept = _filtered(self.deviations, chosen)
        planted = self.planted.where(find(self.planted.days, kept.days, KEY) >= 0) if self.planted else None
        if self.copies is None:
            return Examples(kept, None, planted)
        copies = self.copies.days.with_row_index().join(kept.days, on=[*KEY], how="semi")
        rows = copies.join(kept.days, left_on="donor", right_on="person", how="semi")["index"].sort()
        return Examples(kept, Examples(self.copies.deviations.take(rows.to_numpy())), planted)


def _filtered(found: Deviations, chosen: NDArray[np.bool_]) -> Deviations:
    places = np.cumsum(chosen, dtype=np.uint32) - 1

    def kept(part: pl.DataFrame) -> pl.DataFrame:
        rows = part["row"].to_numpy()
        return part.with_columns(row=places[rows]).filter(chosen[rows])

    return found if chosen.all() else Deviations(found.days.filter(chosen), kept(found.behaviours), kept(found.cells))
