"""Findings and scores, by pseudonym."""

from datetime import date
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from feditd.alerts.findings.findings import Finding, Status, findings
from feditd.alerts.findings.scores import scores
from feditd.dates import to_date, to_day
from feditd.service.web.api.fields import Limit, Name, Offset
from feditd.service.web.auth import RequestContext, needs
from feditd.stream.identity.pseudonyms import parse_pseudonym, pseudonym

router = APIRouter(tags=["findings"])

Watcher = Annotated[RequestContext, needs("findings:read")]

_FINDINGS = sa.select(*(column for column in findings.c if column.name != "raised_on"))


class Score(BaseModel):
    person: str
    day: date
    score: float
    flagged: bool
    learning: bool
    model: str


@router.get("/findings")
def list_findings(
    context: Watcher,
    status: Status | None = None,
    person: str | None = None,
    since: date | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Finding]:
    """The most recently changed first."""
    query = _FINDINGS.where(findings.c.status == status) if status else _FINDINGS
    query = query.order_by(findings.c.updated_at.desc(), findings.c.id).limit(limit).offset(offset)
    return [Finding.of(row) for row in _rows(context, query, _look_at(context, person, "findings"), since)]


@router.get("/findings/{id}")
def get_finding(context: Watcher, id: Name) -> Finding:
    for row in _rows(context, _FINDINGS.where(findings.c.id == id)):
        context.audit_look("finding.viewed", row["person"], day=to_date(row["day"]))
        return Finding.of(row)
    raise HTTPException(404, "no such finding")


@router.get("/scores")
def list_scores(
    context: Watcher, person: str | None = None, since: date | None = None, limit: Limit = 1000, offset: Offset = 0
) -> list[Score]:
    """The latest score of each day, by person and date."""
    query = sa.select(scores).order_by(scores.c.person, scores.c.day).limit(limit).offset(offset)
    return [
        Score.model_validate({**row, "person": pseudonym(row["person"]), "day": to_date(row["day"])})
        for row in _rows(context, query, _look_at(context, person, "scores"), since)
    ]


def findings_of(connection: sa.Connection, person: int) -> list[Finding]:
    """The latest day first."""
    query = _FINDINGS.where(findings.c.person == person).order_by(findings.c.day.desc())
    return [Finding.of(row) for row in connection.execute(query).mappings()]


def _look_at(context: RequestContext, person: str | None, shown: str) -> int | None:
    """A list that is narrowed to one person is audited as a view of that person."""
    if not person:
        return None
    number = parse_pseudonym(person)
    context.audit_look("person.viewed", number, shown=shown)
    return number


def _rows(
    context: RequestContext, query: sa.Select[Any], person: int | None = None, since: date | None = None
) -> list[Any]:
    columns = query.selected_columns
    query = query.where(columns.person.not_in(context.caller.own))
    if person is not None:
        query = query.where(columns.person == person)
    if since:
        query = query.where(columns.day >= to_day(since))
    with context.runtime.database.read() as connection:
        return list(connection.execute(query).mappings())
