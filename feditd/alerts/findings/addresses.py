"""Findings about an address that failed against many accounts."""

from collections.abc import Sequence
from typing import Any

from feditd.alerts.findings.rules import Rule
from feditd.alerts.subjects import ADDRESS
from feditd.detector.scoring.reasons import Reason

# No model scores an address, so its findings are those of a score that reaches no threshold.
UNSCORED = {"score": 0.0, "threshold": 1.0, "model": "rules", "learning": False}


def address_finding(totals: dict[str, Any], rules: Sequence[Rule]) -> dict[str, Any]:
    """Return what a scan and the service both say of a row of an address's totals."""
    failures, failed, passed = (totals[name] for name in ("failures", "accounts_failed", "accounts_passed"))
    texts = [("failed_logon", failed, f"Failed to log on to {_accounts(failed)}, {failures:,} times in all", "T1110")]
    texts += [("logon", passed, f"Got into {_accounts(passed)}", "T1078")] * bool(passed)
    reasons = (
        Reason(behaviour=behaviour, text=text, weight=0, count=count, usual=None, technique=technique)
        for behaviour, count, text, technique in texts
    )
    return UNSCORED | {
        "kind": ADDRESS.name,
        "rules": [rule.hit.model_dump() for rule in rules],
        "reasons": [reason.model_dump() for reason in reasons],
    }


def _accounts(count: int) -> str:
    return "1 account" if count == 1 else f"{count:,} accounts"
