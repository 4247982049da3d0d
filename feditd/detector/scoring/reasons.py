"""Reasons in plain words: what was observed, against what is usual for the person."""

import math
from typing import Any

from pydantic import BaseModel

from feditd.detector.scoring.object_reasons import object_remarks
from feditd.stream.baselines.features import LEARNING_DAYS
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

_FIRST_TIME = {"machine": "on a machine", "address": "from an address", "subject": "with a site, recipient or program"}
_CLEAR_RISE = 0.25
_CLEARLY_MORE = 0.6  # in levels
_RARE_SHARE = 0.2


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
    if seen["shifted"] and learning:
        against = f"many here have begun to do this, about {math.expm1(seen['group_usual']):,.0f} times a day"
    elif seen["history"] < LEARNING_DAYS:
        against = "their habits are still being learned" + _against_group(seen)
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
        text="; ".join([observed, *_remarks(seen), against]),
        weight=weight,
        count=count,
        usual=usual,
        technique=behaviour.technique,
    )


def is_unusual(seen: dict[str, Any]) -> bool:
    """Whether anything about a row of `Deviations.behaviours` differs from their habits, or a newcomer's group's."""
    level = math.log1p(seen["count"])
    if seen["known"] < LEARNING_DAYS:
        odd = (
            seen["group_share"] < _RARE_SHARE or seen["group_off_hours"] or level - seen["group_usual"] > _CLEARLY_MORE
        )
    else:
        usual = min(seen["usual"], seen["settled_usual"] if seen["settled_share"] else seen["usual"])
        odd = min(seen["share"], seen["settled_share"]) < _RARE_SHARE or level - usual > min(
            _CLEARLY_MORE, 2 * seen["spread"] + 0.1
        )
        odd = (
            odd
            or seen["off_hours"]
            or seen["first_time"]
            or (BEHAVIOURS[seen["behaviour"]].remembers == "machine" and seen["not_own"])
        )
    return bool(odd or _remarks(seen))


def _remarks(seen: dict[str, Any]) -> list[str]:
    plural = BEHAVIOURS[seen["behaviour"]].touches
    return object_remarks(seen, plural) if plural else []


def _against_group(seen: dict[str, Any]) -> str:
    if not seen["group_days"]:
        return ""
    group = "their team" if seen["has_team"] else "the site"
    if not seen["group_share"]:
        return f", and nobody else in {group} did this lately"
    hours = ", and seldom at such an hour" if seen["group_off_hours"] else ""
    usual, share = math.expm1(seen["group_usual"]), max(seen["group_share"], 0.01)
    return f", and others in {group} do it {usual:,.0f} times a day, on {share:.0%} of their days{hours}"


def lead_up(name: str, weight: float) -> Reason:
    behaviour = BEHAVIOURS[NUMBER[name]]
    text = f"{behaviour.words.capitalize()} more in the weeks before this day than they used to"
    return Reason(behaviour=name, text=text, weight=weight, count=0, usual=None, technique=behaviour.technique)


def _clock(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}"
