"""Labelled flows to learn from, or to test a model on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.errors import InputError
from feditd.flows.model.features import FULL, SHARED, Values, lack
from feditd.flows.model.model import FlowModel
from feditd.flows.parsing.files import FlowFiles
from feditd.flows.parsing.parser import stack
from feditd.flows.parsing.sensors import DETAILS

BENIGN = "benign"
_BENIGN_WORDS = (BENIGN, "normal", "legitimate", "0", "0.0", "false", "no")
_UNKNOWN_WORDS = ("", "-", "?", "(empty)", "nan", "null", "unknown", "background", "no label", "needmanuallabel")
_label = pl.col("label").str.to_lowercase().str.replace_all(r"\s+", " ")
# An attack, `BENIGN`, or null for no verdict. An "attempted" flow is an attacker's, but carries nothing of the attack.
KIND = (
    pl.when(_label.is_in(_BENIGN_WORDS))
    .then(pl.lit(BENIGN))
    .when(~_label.is_in(_UNKNOWN_WORDS) & ~_label.str.ends_with("attempted"))
    .then(_label)
    .alias("kind")
)


@dataclass(frozen=True)
class FlowExamples:
    """`flows` has `kind` and the features."""

    flows: pl.DataFrame
    features: tuple[str, ...]

    def __len__(self) -> int:
        return self.flows.height

    @property
    def hostile(self) -> NDArray[np.bool_]:
        return (self.flows["kind"] != BENIGN).to_numpy()

    def values(self) -> Values:
        return self.flows.select(self.features).to_numpy(order="c")

    def where(self, keep: NDArray[np.bool_]) -> "FlowExamples":
        return FlowExamples(self.flows.filter(keep), self.features)

    def assign_folds(self, parts: int, seed: int) -> NDArray[np.int64]:
        """Number each flow's part, so that all parts get an even share of each kind."""
        order = np.lexsort((np.random.default_rng(seed).random(len(self)), self.flows["kind"].rank("dense")))
        return np.argsort(order) % parts

    def split(self, parts: int, seed: int) -> list["FlowExamples"]:
        folds = self.assign_folds(parts, seed)
        return [self.where(folds == part) for part in range(parts)]

    def evaluate(self, model: FlowModel) -> tuple[float, float]:
        """Return the shares of the hostile and of the benign flows that a model flags."""
        flagged, hostile = model.score(self.flows) >= model.card.threshold, self.hostile
        recall, false_flags = (float(flagged[rows].sum() / max(rows.sum(), 1)) for rows in (hostile, ~hostile))
        return recall, false_flags


def gather(files: FlowFiles, features: Sequence[str] = ()) -> FlowExamples:
    """Read the labelled flows, each distinct one once. Without `features`, use the richest set that all files give."""
    flows = stack([part.with_columns(KIND).drop_nulls("kind").drop(DETAILS) for part in files.read()])
    if flows.is_empty():
        raise InputError("no flow has a label; add a column Label with BENIGN or the attack's name", files.paths[0])
    if not features:
        features = [name for name in FULL if name in flows.columns]
        if {*features} <= {*SHARED}:
            features = SHARED
    if cause := lack(features, flows.columns):
        raise InputError(f"one of the files {cause}")
    # Flows that look the same but differ in their verdict are all kept, so that their order does not decide it.
    distinct = pl.struct(*features, hostile=pl.col("kind") != BENIGN).is_first_distinct()
    return FlowExamples(flows.filter(distinct).select("kind", *features), tuple(features))


def require_both_verdicts(examples: FlowExamples) -> None:
    if examples.hostile.all():
        found = ", ".join(repr(kind[:30]) for kind in examples.flows["kind"].unique(maintain_order=True).head(3))
        raise InputError(f"training needs benign flows too, labelled BENIGN, normal or 0; the labels are {found}")
    if not examples.hostile.any():
        raise InputError("training needs hostile flows too, and all of these are labelled benign")
