"""Scoring files: every day's score, and a finding for each day that the model or a rule flags."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.rules import Context, Hits, Rules, rule_reasons
from feditd.alerts.findings.scan_context import ScanContext
from feditd.alerts.findings.shifts import shift_findings, site_subject
from feditd.alerts.subjects import account_kind
from feditd.dates import to_date
from feditd.detector.scoring.corpus_scores import CorpusScores
from feditd.detector.scoring.explain import explain
from feditd.detector.scoring.scorer import Scorer
from feditd.prefetch import two_at_once
from feditd.stream.baselines.features import Deviations
from feditd.stream.columnar.grouping import find
from feditd.stream.days.corpus import Corpus, Share
from feditd.stream.days.days import KEY
from feditd.stream.days.evidence import LEAD_UP_DAYS, at_most, describe, in_time_order, shows
from feditd.stream.state.records import key_frame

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
    shares, everyone = ScanContext(corpus, rules), CorpusScores(scorer)

    def score(share_in_context: tuple[Share, Context]) -> tuple[Deviations, Hits, NDArray[np.bool_]]:
        """Return the days that may have a finding, and which of them a rule flags."""
        share, context = share_in_context
        deviations = corpus.compare(share)
        hits = rules.match(deviations, context)
        is_hit = find(deviations.days, key_frame(hits), KEY) >= 0
        wanted = everyone.add(deviations) | is_hit
        wanted &= people is None or deviations.days["person"].is_in(list(people)).to_numpy()
        return deviations.take(np.flatnonzero(wanted)), hits, is_hit[wanted]

    candidates = []
    for theirs in two_at_once(score, shares):
        candidates.append(theirs)
        progress(len(candidates), len(corpus))
    scored, findings, ruled = everyone.of(people), list[dict[str, Any]](), 0
    # Only the candidates are looked up, since each share would otherwise sort every day of the corpus.
    candidate_keys = pl.concat([KEY.to_frame(), *(deviations.days[KEY.names()] for deviations, _, _ in candidates)])
    wanted_scores = scored.filter(find(scored, candidate_keys, KEY) >= 0)
    for share, (deviations, hits, is_hit) in zip(corpus if write else [None] * len(corpus), candidates, strict=True):
        scores = wanted_scores["score"].to_numpy()[find(deviations.days, wanted_scores, KEY)]
        by_model = np.flatnonzero(scores >= scorer.threshold)
        by_rule = np.flatnonzero((scores < scorer.threshold) & is_hit)
        ruled += len(by_rule)
        rows = np.concatenate(
            [some[np.argsort(-scores[some], kind="stable")[:most_findings]] for some in (by_model, by_rule)]
        )
        chosen = deviations.take(rows)
        found = _findings(shares.names, scorer, chosen, scores[rows].tolist(), hits)
        if write and share:
            for finding in _with_evidence(share, chosen, found):
                write(finding)
        findings += found
    addresses = shares.address_findings(people)
    others = [*addresses, *(_shifts(corpus) if people is None else ())]
    if write:
        for finding in others:
            write(finding)
    findings += others
    table = scored.select(
        user=pl.col("person").replace_strict(shares.names, return_dtype=pl.String),
        day=pl.col("day").cast(pl.Date),
        score="score",
        flagged="flagged",
    )
    findings.sort(key=lambda finding: (-finding["score"], finding["id"]))
    return Scan(table.sort("user", "day"), highest(findings, most_findings), ruled, len(addresses))


def _shifts(corpus: Corpus) -> Iterator[dict[str, Any]]:
    for day, finding in shift_findings(corpus.peers).items():
        own = {"id": finding_id(site_subject(corpus.identities), day), "day": to_date(day).isoformat()}
        yield own | finding | {"flagged": False}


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
