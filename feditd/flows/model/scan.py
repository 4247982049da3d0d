"""Scoring flows, and gathering the hostile ones by source and target."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import polars as pl

from feditd.flows.model.examples import BENIGN, KIND
from feditd.flows.model.model import FlowModel
from feditd.flows.parsing.files import FlowFiles

UNKNOWN = "unknown"
_PAIRS = pl.Schema({"source": pl.String, "target": pl.String, "flows": pl.Int64, "score": pl.Float64})


def score_flows(flows: pl.DataFrame, model: FlowModel, threshold: float) -> pl.DataFrame:
    return flows.with_columns(score=model.score(flows)).with_columns(flagged=pl.col("score") >= threshold)


def hostile_flows(scored: pl.DataFrame) -> pl.DataFrame:
    """The flagged flows, with each address in its one usual spelling. What is no address is `UNKNOWN`."""
    hostile = scored.filter("flagged")
    spelt = {text: _address(text) for text in pl.concat([hostile["source"], hostile["target"]]).drop_nulls().unique()}
    return hostile.with_columns(pl.col("source", "target").replace(spelt).fill_null(UNKNOWN))


def _address(text: str) -> str:
    with suppress(ValueError):
        return str(ip_address(text.partition("%")[0]))  # a zone after % may be any text
    return UNKNOWN


@dataclass
class Scan:
    """`pairs` has the sources and targets of flagged flows, the busiest first. The last four count labelled flows."""

    pairs: pl.DataFrame = field(default_factory=_PAIRS.to_frame)
    flows: int = 0
    flagged: int = 0
    hostile: int = 0
    caught: int = 0
    benign: int = 0
    false_flags: int = 0

    def add(self, scored: pl.DataFrame) -> None:
        flagged = scored["flagged"]
        benign = scored.select(KIND == BENIGN).to_series()
        self.flows += scored.height
        self.flagged += int(flagged.sum())
        self.hostile += int((~benign).sum())
        self.caught += int((~benign & flagged).sum())
        self.benign += int(benign.sum())
        self.false_flags += int((benign & flagged).sum())
        found = hostile_flows(scored).select("source", "target", flows=pl.lit(1, pl.Int64), score="score")
        found = found.filter(pl.any_horizontal(pl.col("source", "target") != UNKNOWN))
        pairs = pl.concat([self.pairs, found]).group_by("source", "target").agg(pl.sum("flows"), pl.max("score"))
        self.pairs = pairs.sort(-pl.col("flows"), "source", "target")


def scan_files(
    files: FlowFiles, model: FlowModel, threshold: float, scores: Path | None, progress: Callable[[int, None], None]
) -> Scan:
    """`scores` is written only once every file has been read, so a failure leaves an earlier one as it was."""
    found = Scan()
    with tempfile.TemporaryFile() as draft:
        for flows in files.read():
            scored = score_flows(flows, model, threshold)
            if scores:
                scored.select("row", "score", "flagged").write_csv(draft, include_header=not found.flows)
            found.add(scored)
            progress(found.flows, None)
        if scores:
            draft.seek(0)
            with scores.open("wb") as written:
                shutil.copyfileobj(draft, written)
    return found
