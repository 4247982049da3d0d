"""The report for management."""

from datetime import date, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query

from feditd.alerts.findings.rules import Rules
from feditd.alerts.investigation.report import (
    IncidentFigures,
    RuleYield,
    Technique,
    coverage,
    incident_figures,
    rule_yields,
)
from feditd.alerts.rules.coverage import Logged
from feditd.errors import InputError
from feditd.service.monitoring.arrivals import read_arrivals, read_arriving_fields
from feditd.service.web.api.fields import Dates, Reader
from feditd.stream.state.shard import last_heard
from feditd.stream.vocabulary.behaviours import SOURCES

router = APIRouter(tags=["incidents"])

_USUAL = timedelta(29)
_EARLIEST, _LONGEST = date(1971, 1, 1), timedelta(30 * 366)


class Report(IncidentFigures):
    since: date
    until: date
    rules: list[RuleYield]
    sources: list[str]  # the kinds of activity in the last 30 days of logs, whatever the report's dates
    coverage: list[Technique]  # by those logs


@router.get("/report")
def get_report(context: Reader, wanted: Annotated[Dates, Query()]) -> Report:
    """For the last 30 days, unless dates are given. It names nobody, and leaves out the caller's own case."""
    runtime, site, hidden = context.runtime, context.runtime.site, context.caller.own
    until = wanted.until or datetime.fromtimestamp(context.now, ZoneInfo(site.timezone)).date()
    since = wanted.since or max(until, _EARLIEST) - _USUAL
    if not timedelta(0) <= until - since <= _LONGEST or since.year < 1970 or until.year > 3000:
        raise InputError(f"since: a report covers from a day to 30 years, not {since} to {until}")
    with runtime.database.read() as connection:
        figures = incident_figures(connection, since, until, site.timezone, hidden)
        yields, arrivals = rule_yields(connection, since, until, hidden), read_arrivals(connection, context.now)
        fields = read_arriving_fields(connection, context.now)
    heard = last_heard(runtime.shards, context.now)
    sources = [name for name in SOURCES if name in heard and heard[name] >= max(heard.values()) - _USUAL.days]
    logged = Logged(sources, {arrival.product for arrival in arrivals}, fields, site.directory is not None)
    covered = coverage(Rules(site.rules).rules, logged)
    return Report(**dict(figures), since=since, until=until, rules=yields, sources=sources, coverage=covered)
