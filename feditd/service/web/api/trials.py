"""Trying a rule or a sensitivity against the archive, before it goes into the site file."""

import threading
from datetime import date
from typing import Annotated

import polars as pl
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field, StringConstraints

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.labels import current_labels
from feditd.alerts.findings.scores import scores
from feditd.alerts.investigation.trial_rules import naming_columns, read_rule
from feditd.alerts.subjects import ADDRESS
from feditd.config.runtime import ModelSettings
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.service.trials import Outcome, try_rule, try_sensitivity
from feditd.service.web.api.fields import BLANK_IS_ABSENT, Body, Dates, Reader, Why, Writer
from feditd.service.web.api.pivot_requests import PivotRequest, record_request, require_approval
from feditd.service.web.auth import RequestContext
from feditd.storage.database import read_frame
from feditd.stream.days.days import KEY
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.state.shard import latest_date

router = APIRouter(prefix="/trials", tags=["exceptions, watchlists and rules"])

_USUAL_DAYS, _MOST_DAYS = 30, 366
_RUNNING = threading.Lock()  # a trial can keep a core busy for seconds
_WAIT_S = 30
_FOUND = pl.Schema(KEY | {"incident": pl.Int64()})

RuleText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16_000)]


class TypedRule(Body):
    rule: RuleText = Field(description="In the site file's TOML, with or without its `[rules.NAME]`.")
    reason: Annotated[Why | None, BLANK_IS_ABSENT] = None


class Listing(Dates):
    """Without dates, a trial takes the site's last 30."""

    limit: int = Field(default=100, ge=1, le=10_000)
    offset: int = Field(default=0, ge=0, le=1 << 40)


class TryingRule(Listing, TypedRule):
    pass


class TryingSensitivity(Listing, Body):
    false_findings_per_1000: Annotated[float, ModelSettings.model_fields["false_findings_per_1000"]]


class Week(BaseModel):
    since: date
    until: date
    findings: int


class Hit(BaseModel):
    subject: str
    day: date
    is_new: bool  # the day has no finding now
    incident: int | None
    label: str | None


class Trial(BaseModel):
    since: date
    until: date
    days: int  # of all people, that were scored
    untried: int  # those of them whose events have expired, or that feditd 0.1.0 scored
    findings: int
    per_week: float
    subjects: int
    new: int
    lost: int  # days that the model flags now, and would not at that sensitivity
    labels: dict[str, int]
    weeks: list[Week]
    hits: list[Hit]  # the latest first


@router.post("/sensitivity")
def trial_of_sensitivity(context: Reader, given: TryingSensitivity) -> Trial:
    """The days that the model would have flagged with that value of the site key."""
    first, last = _dates(context, given)
    outcome = try_sensitivity(context.runtime, given.false_findings_per_1000, first, last)
    with context.runtime.database.write() as connection:
        context.audit(
            connection, "trial.run", sensitivity=given.false_findings_per_1000, first=to_date(first), last=to_date(last)
        )
    return _described(context, outcome, first, last, given)


@router.post("/rule")
def run_trial(context: Reader, given: TryingRule) -> Trial:
    """A rule that tests a name, such as `host`, or the directory could single someone out. It needs a reason, and
    the answer is 403 until a privacy officer has approved it, as for a typed pivot.
    """
    return trial_of_rule(context, request_trial(context, given), given)


@router.post("/requests", status_code=201)
def request_trial(context: Writer, given: TypedRule) -> PivotRequest:
    """Check and record a rule without trying it. Its `state` is `pending` if it needs a second person."""
    configured = context.runtime.site.rules
    naming = naming_columns(rule := read_rule(given.rule, configured), configured)
    if naming and not given.reason:
        raise InputError(f"reason: a rule that tests {min(naming)} could single someone out, so it needs one")
    handle = str(context.runtime.events.hasher.one("file", rule.settings.model_dump_json()))
    return record_request(context, "rule", given.rule, given.reason or "", handle, is_personal=bool(naming))


def trial_of_rule(context: RequestContext, request: PivotRequest, wanted: Listing) -> Trial:
    configured = context.runtime.site.rules
    rule = read_rule(request.value, configured)
    if naming := naming_columns(rule, configured):
        require_approval(context, request, f"a rule that tests {min(naming)} could single someone out")
    first, last = _dates(context, wanted)
    if not _RUNNING.acquire(timeout=_WAIT_S):
        raise HTTPException(429, "another trial is running; try again in a minute")
    try:
        outcome = try_rule(context.runtime, rule, first, last)
    except pl.exceptions.PolarsError:  # its message may quote an event
        raise InputError("rule: it fails on some archived events, such as by using a field as a pattern") from None
    finally:
        _RUNNING.release()
    with context.runtime.database.write() as connection:
        context.audit(connection, "trial.run", request=request.id, first=to_date(first), last=to_date(last))
    return _described(context, outcome, first, last, wanted, ADDRESS.prefix if rule.is_on_addresses else None)


def _dates(context: RequestContext, wanted: Dates) -> tuple[int, int]:
    """Dates before the first score or after the site's latest would thin out the findings a week."""
    first, last = wanted.days
    with context.runtime.database.read() as connection:
        earliest = connection.scalar(sa.select(sa.func.min(scores.c.day))) or 0
    last = min(last, latest_date(context.runtime.shards, context.now))
    first = max(first if wanted.since else last - _USUAL_DAYS + 1, earliest)
    if first > last or not earliest:
        raise InputError("no day of those dates has been scored")
    if last - first >= _MOST_DAYS:
        raise InputError(f"a trial takes at most {_MOST_DAYS} days")
    return first, last


def _described(
    context: RequestContext, outcome: Outcome, first: int, last: int, wanted: Listing, prefix: str | None = None
) -> Trial:
    hidden, c = [*context.caller.own, *context.runtime.people.erased_or_merged()], findings.c
    hits = outcome.hits.filter(~pl.col("person").is_in(hidden))
    with context.runtime.database.read() as connection:
        dated = sa.select(c.person, c.day, c.incident).where(c.day.between(first, last), c.status != "cleared")
        found, labels = read_frame(connection, dated, _FOUND), current_labels(connection)
        days = connection.scalar(sa.select(sa.func.count()).where(scores.c.day.between(first, last))) or 0
    hits = hits.join(found.with_columns(is_new=False), on=[*KEY], how="left").with_columns(
        pl.col("is_new").fill_null(True)
    )
    hits = hits.join(labels, on=[*KEY], how="left").sort("day", "person", descending=True)
    by_week = dict(((last - hits["day"]) // 7).value_counts().rows())
    return Trial(
        since=to_date(first),
        until=to_date(last),
        days=days,
        untried=outcome.untried,
        findings=hits.height,
        per_week=round(hits.height * 7 / (last - first + 1), 1),
        subjects=hits["person"].n_unique(),
        new=hits.filter("is_new").height,
        lost=outcome.lost.filter(~pl.col("person").is_in(hidden)).height,
        labels=dict(hits["verdict"].drop_nulls().value_counts().sort("verdict").rows()),
        weeks=[
            Week(since=to_date(max(end - 6, first)), until=to_date(end), findings=by_week.get((last - end) // 7, 0))
            for end in reversed(range(last, first - 1, -7))
        ],
        hits=[
            Hit(subject=pseudonym(person, prefix), day=to_date(day), is_new=is_new, incident=incident, label=label)
            for person, day, incident, is_new, label in hits[wanted.offset : wanted.offset + wanted.limit].iter_rows()
        ],
    )
