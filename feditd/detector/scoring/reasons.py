"""Reasons in plain words: what was observed, against what is usual for the person."""

import math
from typing import Any

from pydantic import BaseModel

from feditd.stream.baselines.features import LEARNING_DAYS
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

_FIRST_TIME = {"machine": "on a machine", "address": "from an address", "subject": "with a site, recipient or program"}
_CLEAR_RISE = 0.25


class Reason(BaseModel):
    """Holds no name, host or address, so it may go wherever a pseudonym may."""

    behaviour: str
    text: str
    weight: float  # its share of what raised the score
    count: int  # on this day; 0 for a rise over the weeks before it
    usual: float | None  # on the days when the person does it
    technique: str | None  # in MITRE ATT&CK


def seen_today(seen: dict[str, Any], weight: float) -> Reason:
    """Describe a row of `Deviations.behaviours`."""
    behaviour, count = BEHAVIOURS[seen["behaviour"]], seen["count"]
    first, last = _clock(seen["first"]), _clock(seen["last"])
    observed = behaviour.words.capitalize() + {1: "", 2: " twice"}.get(count, f" {count:,} times")
    observed += f" at {first}" if first == last else f" between {first} and {last}"
    if seen["off_hours"]:
        observed += (
            ", outside their usual hours" if seen["off_hours"] == count else ", partly outside their usual hours"
        )
    learning, before = seen["known"] < LEARNING_DAYS, seen["since_first"] > 0
    if behaviour.remembers and not learning:
        if behaviour.remembers == "machine" and seen["not_own"] and seen["marks"] > 1:
            observed += f", on {seen['marks']} machines, not all their own"
        elif seen["first_time"] and before:
            observed += f", {_FIRST_TIME[behaviour.remembers]} new to them"
        elif behaviour.remembers == "machine" and seen["not_own"] and seen["share"] > 0.5:
            observed += ", on a machine that is not their own"

    # While a habit is growing, the recent days would make it look usual.
    settled = seen["rise_20"] > _CLEAR_RISE
    share, level = (seen["settled_share"], seen["settled_usual"]) if settled else (seen["share"], seen["usual"])
    usual = round(math.expm1(level), 1) if share > 0 and before and not learning else None
    if seen["history"] < LEARNING_DAYS:
        against = "their habits are still being learned"
    elif learning:
        against = f"this kind of log covers {seen['known']:.0f} of their {seen['history']:.0f} days, too few to compare"
    elif not before:
        against = f"never before in {seen['known']:.0f} days"
    elif usual is None:
        against = f"they began this {seen['since_first']:.0f} active days ago"
    else:
        against = (
            f"{'until lately' if settled else 'usually'} {usual:,.0f} a day, on {max(share, 0.01):.0%} of their days"
        )
    return Reason(
        behaviour=behaviour.name,
        text=f"{observed}; {against}",
        weight=weight,
        count=count,
        usual=usual,
        technique=behaviour.technique,
    )


def lead_up(name: str, weight: float) -> Reason:
    behaviour = BEHAVIOURS[NUMBER[name]]
    text = f"{behaviour.words.capitalize()} more in the weeks before this day than they used to"
    return Reason(behaviour=name, text=text, weight=weight, count=0, usual=None, technique=behaviour.technique)


def _clock(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}"
