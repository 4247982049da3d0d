"""The figures of a report for management. None of them is about a person or a team."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, computed_field

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.rules import Rule
from feditd.alerts.incidents.incidents import closings, incidents
from feditd.alerts.incidents.risk import SEVERITIES
from feditd.alerts.rules.coverage import Logged, why_never
from feditd.dates import DAY_S, to_date, to_day
from feditd.storage.database import read_frame
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

MODEL = "the model"
_VERDICTS = ("confirmed", "benign", "inconclusive")
_WEEK_S = 7 * DAY_S
_CLOSED = pl.Schema({"severity": pl.String, "resolution": pl.String, "opened_at": pl.Float64, "closed_at": pl.Float64})


class Week(BaseModel):
    since: date
    opened: int
    closed: int


class TimeToClose(BaseModel):
    closed: int  # with a verdict
    median_hours: float
    p90_hours: float


class RuleYield(BaseModel):
    name: str  # `MODEL` for the findings that no rule raised
    title: str
    findings: int
    benign: int  # their incident was closed so
    excepted: int
    confirmed: int


class Technique(BaseModel):
    technique: str
    rules: list[str]  # the titles of those that the logs can fire
    behaviours: list[str]  # that the logs show, and the model weighs
    unseen: list[str]  # the other rules and behaviours
    missing: list[str]  # what those need

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_covered(self) -> bool:
        return bool(self.rules or self.behaviours)


class IncidentFigures(BaseModel):
    """An incident counts each time that it is opened or closed."""

    opened: dict[str, int]  # by severity
    referred: int
    outcomes: dict[str, int]
    open_at_end: int
    time_to_close: dict[str, TimeToClose]  # by severity, and of `all`
    weeks: list[Week]


def incident_figures(
    connection: sa.Connection, since: date, until: date, zone: str, hidden: Collection[int]
) -> IncidentFigures:
    start = datetime.combine(since, time.min, ZoneInfo(zone)).timestamp()
    end = datetime.combine(until, time.max, ZoneInfo(zone)).timestamp()
    c, visible = incidents.c, incidents.c.person.not_in(hidden)
    past = sa.select(*closings.c[*_CLOSED]).where(closings.c.person.not_in(hidden))
    rounds = read_frame(connection, past.where(closings.c.closed_at >= start, closings.c.opened_at <= end), _CLOSED)
    began = sa.func.coalesce(c.reopened_at, c.opened_at)
    still_open = sa.select(c.severity, began).where(c.closed_at.is_(None), visible, began.between(start, end))
    opened = read_frame(connection, still_open, pl.Schema({"severity": pl.String, "opened_at": pl.Float64}))
    opened = opened.vstack(rounds.filter(pl.col("opened_at") >= start)[opened.columns])
    counts = (
        sa.func.count().filter(c.closed_at.is_(None), began <= end),
        sa.func.count().filter(c.referred_at.between(start, end)),
    )
    waiting, referred = connection.execute(sa.select(*counts).where(visible)).one()

    closed = rounds.filter(pl.col("closed_at") <= end)
    hours = (pl.col("closed_at") - pl.col("opened_at")) / 3600
    decided = closed.filter(pl.col("resolution").is_in(_VERDICTS))
    times = pl.concat([decided, decided.with_columns(severity=pl.lit("all"))]).group_by("severity")
    taken = times.agg(closed=pl.len(), median_hours=hours.median(), p90_hours=hours.quantile(0.9, "linear"))
    by_severity = taken.rows_by_key("severity", named=True, unique=True)
    weeks = (to_day(until) - to_day(since)) // 7 + 1
    began_in, ended_in = (
        _counted(((at - start) // _WEEK_S).clip(0, weeks - 1)) for at in (opened["opened_at"], closed["closed_at"])
    )
    return IncidentFigures(
        opened=dict.fromkeys(reversed(SEVERITIES), 0) | _counted(opened["severity"]),
        referred=referred,
        outcomes=dict.fromkeys(_VERDICTS, 0) | _counted(closed["resolution"]),
        open_at_end=waiting + rounds.height - closed.height,
        time_to_close={
            name: TimeToClose(**by_severity[name]) for name in (*reversed(SEVERITIES), "all") if name in by_severity
        },
        weeks=[
            Week(since=to_date(to_day(since) + 7 * at), opened=began_in.get(at, 0), closed=ended_in.get(at, 0))
            for at in range(weeks)
        ],
    )


def rule_yields(connection: sa.Connection, since: date, until: date, hidden: Collection[int]) -> list[RuleYield]:
    """Count the findings of those dates for each rule that holds in them. The noisiest comes first."""
    c = findings.c
    confirmed = sa.exists().where(
        closings.c.person == c.person, closings.c.resolution == "confirmed", closings.c.closed_at >= c.raised_at
    )
    outcome = sa.case((c.dismissed, "benign"), (c.status == "excepted", "excepted"), (confirmed, "confirmed"), else_="")
    dated = c.day.between(to_day(since), to_day(until)), c.status != "cleared", c.person.not_in(hidden)
    each = sa.select(sa.cast(c.rules, sa.Text).label("rules"), outcome.label("outcome")).where(*dated).subquery()
    counts, titles = defaultdict[str, Counter[str]](Counter), {}
    for held, result, count in connection.execute(sa.select(each, sa.func.count()).group_by(*each.c)):
        for rule in msgspec.json.decode(held) or [{"name": MODEL, "title": "The model alone"}]:
            counts[rule["name"]].update({"findings": count, result: count})
            titles[rule["name"]] = rule["title"]
    found = [
        RuleYield(
            name=name, title=titles[name], **{key: its[key] for key in ("findings", "benign", "excepted", "confirmed")}
        )
        for name, its in counts.items()
    ]
    return sorted(found, key=lambda one: (-one.benign - one.excepted, -one.findings, one.name))


def coverage(rules: Sequence[Rule], logged: Logged) -> list[Technique]:
    """Return each technique of ATT&CK that a rule or a behaviour is about, with what such logs leave of those."""
    about = [(rule.hit.technique, "rules", rule.hit.title, why_never(rule, logged)) for rule in rules]
    about += [(one.technique, "behaviours", one.words, logged.lacks(one.name)) for one in BEHAVIOURS]
    found = defaultdict[str, dict[str, set[str]]](
        lambda: {key: set() for key in ("rules", "behaviours", "unseen", "missing")}
    )
    for technique, kind, words, lacking in about:
        if technique:
            found[technique]["unseen" if lacking else kind].add(words)
            found[technique]["missing"].update([lacking] if lacking else [])
    return [
        Technique(technique=technique, **{kind: sorted(texts) for kind, texts in found[technique].items()})
        for technique in sorted(found)
    ]


def _counted(values: pl.Series) -> dict[Any, int]:
    return dict(values.value_counts().sort(values.name).rows())
