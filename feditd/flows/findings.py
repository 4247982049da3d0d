"""From flagged flows to one finding for each source, target and day. The pair of addresses is the subject."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.policy import Policy
from feditd.alerts.incidents.assessment import Row
from feditd.alerts.subjects import ADDRESS_PAIR, FLOWS
from feditd.config import Site
from feditd.dates import DAY_S
from feditd.detector.scoring.reasons import Reason
from feditd.errors import InputError
from feditd.flows.model.model import FlowModel
from feditd.storage.keys import Keys
from feditd.stream.identity.people import People
from feditd.stream.parsing.timestamps import Times

Pair = tuple[str, str]  # a source and a target

MANY = "many"  # in place of an address, for a crowd of them
_PORTS_NAMED, _FEATURES_NAMED = 5, 3
_PAIRS_EXPLAINED = 200  # in one batch, since each takes a pass of the network for every feature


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


def flow_alerts(hostile: pl.DataFrame, model: FlowModel, threshold: float) -> list[FlowAlert]:
    """`hostile` has flagged flows with their `day`, their `score`, and `live`, which is false for backfill."""
    hostile = hostile.sort("score", descending=True)
    port = pl.col("port").cast(pl.Float64, strict=False).cast(pl.UInt16, strict=False).drop_nulls()
    pairs = (
        hostile.with_row_index("worst")
        .group_by("source", "target", "day", maintain_order=True)
        .agg(pl.first("worst", "score"), pl.any("live"), flows=pl.len(), ports=port.unique().sort())
    )
    alerts = []
    for rank, pair in enumerate(pairs.iter_rows(named=True)):
        worst = hostile[pair.pop("worst")]
        telling = model.telling_features(worst, _FEATURES_NAMED) if rank < _PAIRS_EXPLAINED else []
        text = _describe(pair.pop("ports"), {name: worst[name].item() for name in telling})
        # One behaviour for all, since a finding notifies again whenever it gains another.
        reason = Reason(
            behaviour="like_known_attacks", text=text, weight=1, count=pair["flows"], usual=None, technique=None
        )
        alerts.append(FlowAlert(**pair, threshold=threshold, model=model.version, reasons=[reason]))
    return alerts


def local_days(texts: pl.Series, site: Site, now: float) -> pl.Series:
    """Each flow's local date. One whose time is absent, unclear or in the future counts as today's."""
    times = Times(site.date_order, learn=False).read(texts.fill_null(""))
    believed = pl.col("time") <= now + DAY_S
    moment = pl.from_epoch(pl.when(believed).then("time").otherwise(int(now)))
    local = moment.dt.replace_time_zone("UTC").dt.convert_time_zone(site.timezone).dt.date()
    day = pl.when(believed & ~pl.col("zoned")).then(moment.dt.date()).otherwise(local)
    return times.select(day.cast(pl.Int32)).to_series()


def _describe(ports: list[int], features: dict[str, float]) -> str:
    text = "Traffic like known attacks"
    if ports:
        text += f", to port{'s' * (len(ports) > 1)} {', '.join(map(str, ports[:_PORTS_NAMED]))}"
        text += f" and {len(ports) - _PORTS_NAMED:,} more" if len(ports) > _PORTS_NAMED else ""
    if features:
        text += "; most telling: " + ", ".join(f"{name} = {value:.6g}" for name, value in features.items())
    return text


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
