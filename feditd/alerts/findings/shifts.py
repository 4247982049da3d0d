"""One notice for a change that many people make together, in place of a finding about each of them."""

import math
from typing import Any

import numpy as np

from feditd.alerts.findings.addresses import UNSCORED
from feditd.alerts.findings.rules import RuleHit
from feditd.alerts.subjects import SITE
from feditd.detector.scoring.reasons import Reason
from feditd.stream.baselines.peers import Peers
from feditd.stream.identity.resolver import Identities
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SOURCE_OF

SITE_NAME = "the whole site"
_QUIET_DAYS = 28  # a shift that follows another sooner is the same one
_RULE = RuleHit(name="site_wide_change", title="Many people changed their habits together", severity="low")


def site_subject(identities: Identities) -> int:
    return identities.hash_value(SITE_NAME)


def shift_findings(peers: Peers) -> dict[int, dict[str, Any]]:
    """Return a finding for each date on which shifts begin. A source that starts to report is no change of habits."""
    reasons: dict[int, list[Reason]] = {}
    for at, number in np.argwhere(peers.shifts).tolist():
        day, behaviour = int(peers.dates[at]), BEHAVIOURS[number]
        earlier = peers.shifts[np.searchsorted(peers.dates, day - _QUIET_DAYS) : at, number]
        if not earlier.any() and peers.reporting(peers.dates[at - 1 : at])[0, SOURCE_OF[number]]:
            people, level = peers.shown(day, number)
            text = (
                f"{people:,} people {behaviour.words}, about {math.expm1(level):,.0f} times each; far more than before"
            )
            reason = Reason(behaviour=behaviour.name, text=text, weight=0, count=people, usual=None, technique=None)
            reasons.setdefault(day, []).append(reason)
    fixed = UNSCORED | {"kind": SITE.name, "rules": [_RULE.model_dump()]}
    return {day: fixed | {"reasons": [reason.model_dump() for reason in its]} for day, its in reasons.items()}
