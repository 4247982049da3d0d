"""Scoring files: every day's score, and a finding for each day that the model or a rule flags."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.rules import Hits, Rules, rule_reasons
from feditd.alerts.findings.scan_context import ScanContext
from feditd.alerts.subjects import account_kind
from feditd.dates import to_date
from feditd.detector.scoring.explain import explain
from feditd.detector.scoring.scorer import Scorer
from feditd.prefetch import one_ahead
from feditd.stream.baselines.features import Deviations
from feditd.stream.days.corpus import Corpus, Share
from feditd.stream.days.days import KEY
from feditd.stream.days.evidence import LEAD_UP_DAYS, at_most, describe, in_time_order, shows

MAX_EVIDENCE_EVENTS = 100_000  # of a finding's day, and as many of the weeks before it


@dataclass(frozen=True)
class Scan:
    scores: pl.DataFrame  # `user`, `day`, `score` and `flagged`, sorted by the first two
    findings: list[dict[str, Any]]  # the highest score first
    ruled: int  # the days that a rule flags and the model does not
    addresses: int  # the findings about an address


def scan(
    corpus: Corpus,
    scorer: Scorer,
    rules: Rules,
    people: set[int] | None,
    most_findings: int | None,
    progress: Callable[[int, int], None],
    write: Callable[[dict[str, Any]], None] | None = None,
) -> Scan:
    """Score the days of `people`, or of everyone.

    `write` is given each finding with its evidence, which the corpus must have kept. The result has no evidence, since
    that of all findings may not fit in memory.
    """
    frames = [pl.DataFrame(schema=KEY | {"score": pl.Float64})]
    findings: list[dict[str, Any]] = []
    ruled = 0
    shares = ScanContext(corpus, rules)
    compared = one_ahead((share, context, corpus.compare(share, people)) for share, context in shares)
    for done, (share, context, deviations) in enumerate(compared, 1):
        scores = scorer.score(deviations)
        frames.append(deviations.days.select(*KEY, score=scores))
        hits = rules.match(deviations, context)
        matched = deviations.days.with_row_index("row").join(pl.DataFrame(list(hits), KEY, orient="row"), on=[*KEY])
        by_model = np.flatnonzero(scores >= scorer.threshold)
        by_rule = np.setdiff1d(matched["row"].to_numpy().astype(np.int64), by_model)
        ruled += len(by_rule)
        rows = np.concatenate(
            [some[np.argsort(-scores[some], kind="stable")[:most_findings]] for some in (by_model, by_rule)]
        )
        chosen = deviations.take(rows)
        found = _findings(shares.names, scorer, chosen, scores[rows].tolist(), hits)
        if write:
            for finding in _with_evidence(share, chosen, found):
                write(finding)
        findings += found
        progress(done, len(corpus))
    addresses = shares.address_findings(people)
    if write:
        for finding in addresses:
            write(finding)
    findings += addresses
    table = pl.concat(frames).select(
        user=pl.col("person").replace_strict(shares.names, return_dtype=pl.String),
        day=pl.col("day").cast(pl.Date),
        score="score",
        flagged=pl.col("score") >= scorer.threshold,
    )
    findings.sort(key=lambda finding: (-finding["score"], finding["id"]))
    return Scan(table.sort("user", "day"), highest(findings, most_findings), ruled, len(addresses))


def highest(findings: list[dict[str, Any]], most: int | None) -> list[dict[str, Any]]:
    """Keep the first of the model's findings, and as many of the rules' own and of those about addresses, which score
    lower however grave.
    """
    kinds: dict[tuple[bool, bool], list[dict[str, Any]]] = {}
    for finding in findings:
        kinds.setdefault((not finding["flagged"], "user" not in finding), []).append(finding)
    return [finding for kind in sorted(kinds) for finding in kinds[kind][:most]]


def _findings(
    names: Mapping[int, str],
    scorer: Scorer,
    chosen: Deviations,
    scores: list[float],
    hits: Hits,
) -> list[dict[str, Any]]:
    """The days that the model flags come first in `chosen`."""
    flagged = sum(score >= scorer.threshold for score in scores)
    explained = explain(scorer, chosen.take(np.arange(flagged)))
    found = []
    for row, (person, day, learning) in enumerate(chosen.days.select(*KEY, "learning").iter_rows()):
        reasons = explained[row] if row < flagged else []
        if rules := hits.get((person, day), []):
            reasons = [*reasons, *rule_reasons(chosen.behaviours.filter(row=row).to_dicts(), reasons, rules)]
        found.append(
            {
                "id": finding_id(person, day),
                "kind": account_kind(person).name,
                "user": names[person],
                "day": to_date(day).isoformat(),
                "score": scores[row],
                "threshold": scorer.threshold,
                "flagged": row < flagged,
                "model": scorer.model.version,
                "learning": learning,
                "rules": [rule.hit.model_dump() for rule in rules],
                "reasons": [reason.model_dump() for reason in reasons],
            }
        )
    return found


def _with_evidence(share: Share, chosen: Deviations, findings: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    theirs = share.classified.join(chosen.days, on="person", how="semi")
    by_person = in_time_order(theirs).partition_by("person", as_dict=True)
    for finding, (person, day) in zip(findings, chosen.days.select(*KEY).iter_rows(), strict=True):
        reasons, evidence = finding["reasons"], dict[str, Any]()
        for key, first, last, behaviours in (
            ("evidence", day, day, {reason["behaviour"] for reason in reasons}),
            ("earlier_evidence", day - LEAD_UP_DAYS, day - 1, {r["behaviour"] for r in reasons if not r["count"]}),
        ):
            events = by_person[person,].filter(pl.col("day").is_between(first, last), shows(behaviours))
            evidence[key] = describe(at_most(events, MAX_EVIDENCE_EVENTS, behaviours))
            evidence[f"{key}_total"] = events.height
        yield finding | evidence
