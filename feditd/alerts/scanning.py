"""Scoring files: every day's score, and a finding for each flagged day."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from feditd.alerts.findings import finding_id
from feditd.detector.explaining import explain
from feditd.detector.scorer import Scorer
from feditd.stream.corpus import Corpus, Share
from feditd.stream.days import KEY, to_date
from feditd.stream.deviations import Deviations
from feditd.stream.evidence import describe, select_evidence
from feditd.stream.reading.ahead import one_ahead


@dataclass(frozen=True)
class Scan:
    scores: pl.DataFrame  # `user`, `day`, `score` and `flagged`, sorted by the first two
    findings: list[dict[str, Any]]  # the highest score first


def scan(
    corpus: Corpus,
    scorer: Scorer,
    people: set[int] | None,
    most_findings: int | None,
    progress: Callable[[int, int], None],
) -> Scan:
    """Score the days of `people`, or of everyone. Findings have evidence if the corpus kept it."""
    frames = [pl.DataFrame(schema=KEY | {"score": pl.Float64})]
    findings: list[dict[str, Any]] = []
    compared = one_ahead((share, corpus.compare(share, people)) for share in corpus)
    for done, (share, deviations) in enumerate(compared, 1):
        scores = scorer.score(deviations)
        frames.append(deviations.days.select(*KEY, score=scores))
        rows = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= scorer.threshold)][:most_findings]
        findings += _findings(corpus, share, scorer, deviations.take(rows), scores[rows].tolist())
        progress(done, len(corpus))
    table = pl.concat(frames).select(
        user=pl.col("person").replace_strict(corpus.accounts, return_dtype=pl.String),
        day=pl.col("day").cast(pl.Date),
        score="score",
        flagged=pl.col("score") >= scorer.threshold,
    )
    findings.sort(key=lambda finding: (-finding["score"], finding["id"]))
    return Scan(table.sort("user", "day"), findings[:most_findings])


def _findings(
    corpus: Corpus, share: Share, scorer: Scorer, flagged: Deviations, scores: list[float]
) -> list[dict[str, Any]]:
    acts = share.acts.join(flagged.days, on=[*KEY], how="semi")
    evidence = select_evidence(acts) if acts.height else {}
    days = flagged.days.select(*KEY, "learning").iter_rows()
    return [
        {
            "id": finding_id(person, day),
            "user": corpus.accounts[person],
            "day": to_date(day).isoformat(),
            "score": score,
            "threshold": scorer.threshold,
            "model": scorer.model.version,
            "learning": learning,
            "reasons": [reason.model_dump() for reason in reasons],
            "evidence": describe(evidence.get((person, day), []), {reason.behaviour for reason in reasons}),
        }
        for (person, day, learning), score, reasons in zip(days, scores, explain(scorer, flagged), strict=True)
    ]
