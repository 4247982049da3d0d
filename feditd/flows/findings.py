"""Hostile flows as findings. A pair of addresses stands where a person would, and is sealed as a name is."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.policy import Policy
from feditd.alerts.incidents.assessment import Row
from feditd.alerts.subjects import ADDRESS_PAIR, FLOWS
from feditd.detector.scoring.reasons import Reason
from feditd.errors import InputError
from feditd.storage.keys import Keys
from feditd.stream.identity.people import People

Pair = tuple[str, str]  # a source and a target

MANY = "many"  # in place of an address, for a crowd of them


@dataclass(frozen=True)
class FlowAlert:
    source: str
    target: str
    day: int
    flows: int  # how many hostile ones this alert adds
    score: float
    threshold: float
    model: str
    reasons: list[Reason]  # without any address
    live: bool = True

    @property
    def pair(self) -> Pair:
        return self.source, self.target


def split_pair(name: str) -> Pair:
    source, target = ADDRESS_PAIR.split_name(name).values()
    return source, target


def identify_pairs(keys: Keys, pairs: Iterable[Pair]) -> dict[Pair, int]:
    secret = keys.secret("flow pairs")
    names = {pair: ADDRESS_PAIR.join_name(*pair).encode() for pair in pairs}
    return {
        pair: int.from_bytes(hashlib.blake2b(name, digest_size=8, key=secret).digest()) >> 1
        for pair, name in names.items()
    }


def enrol_pairs(people: People, keys: Keys, alerts: Sequence[FlowAlert]) -> dict[Pair, int]:
    """Give each pair of addresses an id and a key. Call it before the transaction that records the alerts."""
    subjects = identify_pairs(keys, {alert.pair for alert in alerts})
    people.enrol_temporary({subject: ADDRESS_PAIR.join_name(*pair) for pair, subject in subjects.items()})
    erased = people.erased_or_merged()
    return {pair: subject for pair, subject in subjects.items() if subject not in erased}


def check_exception(people: People, subject: int, suppressed: Collection[str]) -> None:
    """Raises `InputError` for an exception that would hide the flows of any source."""
    if FLOWS.name in suppressed and split_pair(people.name(subject) or "")[0] == MANY:
        raise InputError("flows from many sources cannot be excepted, since that would cover anyone's")


def record_flows(
    connection: sa.Connection, policy: Policy, subjects: Mapping[Pair, int], alerts: Sequence[FlowAlert], now: float
) -> int:
    """Add alerts to their pair's finding for the day, which keeps its highest score. Return how many are new."""
    raised = 0
    for alert in alerts:
        if (subject := subjects.get(alert.pair)) is not None:
            query = sa.select(findings).filter_by(id=finding_id(subject, alert.day)).with_for_update()
            found = connection.execute(query).mappings().first()
            before = dict(found) if found else None
            raised += policy.record(connection, [(before, _change(subject, alert, before))], now)
    return raised


def _change(subject: int, alert: FlowAlert, before: Row | None) -> Row:
    best: Row = {"score": alert.score, "threshold": alert.threshold, "model": alert.model}
    best["reasons"] = [reason.model_dump() for reason in alert.reasons]
    if before and before["score"] >= alert.score:
        best = {name: before[name] for name in best}
    seen = before["seen"] if before else {FLOWS.name: 0}
    # More flows from a crowd may be anyone's, so they never count as seen, and reopen its incident.
    named = {} if alert.source == MANY else {reason["behaviour"]: reason["count"] for reason in best["reasons"]}
    return best | {
        "kind": ADDRESS_PAIR.name,
        "person": subject,
        "day": alert.day,
        "rules": [],
        "seen": seen | named | {FLOWS.name: seen[FLOWS.name] + alert.flows},
        "learning": False,
        "backfill": not alert.live and (before is None or before["backfill"]),
        "raised_on": {"score": alert.score, "model": alert.model},
    }
