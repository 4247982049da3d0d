"""Whether a finding holds evidence that nobody has been shown.

It is compared with what was known at its last verdict or its last new evidence, never with its previous scoring, so
evidence that arrives a little at a time adds up.
"""

from collections.abc import Collection

from feditd.alerts.findings.suppressions import rule_key, suppresses_all
from feditd.alerts.incidents.assessment import Row
from feditd.alerts.incidents.risk import POINTS
from feditd.alerts.subjects import KINDS
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

# A behaviour that was already a reason is new evidence once it grows by half, taken as between these numbers of events.
_FEW_EVENTS, _MANY_EVENTS = 4, 100
_TIMES_USUAL = 2  # the rest of an ordinary day stays below this
_TIMES_LARGER, _SMALL_BYTES = 10, 1_000_000


def snapshot(row: Row, *, by_verdict: bool) -> Row:
    return {
        "seen": row["seen"],
        "details": row["details"],
        "named": sorted(_named(row)),
        "rules": sorted(rule_key(rule["name"]) for rule in row["rules"]),
        "points": POINTS[row["severity"]] if row["status"] == "raised" else 0,
        "by_verdict": by_verdict,
    }


def with_expected(known: Row, row: Row, suppressed: Collection[str]) -> Row:
    """Add what `row` shows of the `suppressed` behaviours, so that it is not new once their exception ends."""
    everything = suppresses_all(KINDS[row["kind"]], suppressed)
    added = {
        part: known[part] | {name: value for name, value in row[part].items() if everything or name in suppressed}
        for part in ("seen", "details")
    }
    rules = {key for rule in row["rules"] if (key := rule_key(rule["name"])) in suppressed}
    return known | added | {"rules": sorted({*known["rules"], *rules})}


def is_new(known: Row, row: Row) -> bool:
    """Another score for the same events is not new, and neither are a few more, unless they raise the severity."""
    if any(rule_key(rule["name"]) not in known["rules"] for rule in row["rules"]):
        return True
    more_severe = POINTS[row["severity"]] > known["points"]
    for name, usual in _named(row).items():
        if name not in known["seen"]:
            return True
        added = row["seen"][name] - known["seen"][name]
        if added > 0 and (
            more_severe or _is_another_grave_act(known, row, name) or _stands_out(known, row, name, added, usual)
        ):
            return True
    return False


def _is_another_grave_act(known: Row, row: Row, name: str) -> bool:
    """A verdict on one grant of a role says nothing of the next one."""
    is_grave = any(POINTS[rule["severity"]] >= POINTS["high"] for rule in row["rules"])
    return known["by_verdict"] and is_grave and name in NUMBER and BEHAVIOURS[NUMBER[name]].source == "admin"


def _stands_out(known: Row, row: Row, name: str, added: int, usual: float) -> bool:
    slack = min(max(known["seen"][name] / 2, _FEW_EVENTS), _MANY_EVENTS) if name in known["named"] else 0
    if added > max(slack, _TIMES_USUAL * usual):
        return True
    then, now = known["details"].get(name), row["details"].get(name)
    if not (then and now):
        return False
    larger: bool = now["size"] > max(_TIMES_LARGER * then["size"], _SMALL_BYTES)
    return larger or min(added, now["unusual"] - then["unusual"]) > slack


def _named(row: Row) -> dict[str, float]:
    """The day's behaviours that are among its reasons, each with its usual count."""
    named = {reason["behaviour"]: reason["usual"] or 0 for reason in row["reasons"] if reason["count"]}
    return named | ({total.name: 0} if (total := KINDS[row["kind"]].total) else {})
