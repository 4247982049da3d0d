"""Findings and scores, by pseudonym."""

from datetime import date
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

from feditd.alerts.findings import Finding, Status, findings
from feditd.alerts.scores import scores
from feditd.service.access import Desk, needs
from feditd.service.api.fields import Limit, Name, Offset
from feditd.stream.days import to_date, to_day
from feditd.stream.identity import parse_pseudonym, pseudonym

router = APIRouter(tags=["findings"])

Watcher = Annotated[Desk, needs("findings:read")]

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
    desk: Watcher,
    status: Status | None = None,
    person: str | None = None,
    since: date | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[Finding]:
    """The most recently changed first."""
    query = _FINDINGS.where(findings.c.status == status) if status else _FINDINGS
    query = query.order_by(findings.c.updated_at.desc(), findings.c.id).limit(limit).offset(offset)
    return [Finding.of(row) for row in _rows(desk, query, _look_at(desk, person, "findings"), since)]


@router.get("/findings/{id}")
def get_finding(desk: Watcher, id: Name) -> Finding:
    for row in _rows(desk, _FINDINGS.where(findings.c.id == id)):
        desk.audit_look("finding.viewed", row["person"], day=to_date(row["day"]))
        return Finding.of(row)
    raise HTTPException(404, "no such finding")


@router.get("/scores")
def list_scores(
    desk: Watcher, person: str | None = None, since: date | None = None, limit: Limit = 1000, offset: Offset = 0
) -> list[Score]:
    """The latest score of each day, by person and date."""
    query = sa.select(scores).order_by(scores.c.person, scores.c.day).limit(limit).offset(offset)
    return [
        Score.model_validate({**row, "person": pseudonym(row["person"]), "day": to_date(row["day"])})
        for row in _rows(desk, query, _look_at(desk, person, "scores"), since)
    ]


def findings_of(connection: sa.Connection, person: int) -> list[Finding]:
    """The latest day first."""
    query = _FINDINGS.where(findings.c.person == person).order_by(findings.c.day.desc())
    return [Finding.of(row) for row in connection.execute(query).mappings()]


def _look_at(desk: Desk, person: str | None, shown: str) -> int | None:
    """A list that is narrowed to one person is a look at that person."""
    if not person:
        return None
    number = parse_pseudonym(person)
    desk.audit_look("person.viewed", number, shown=shown)
    return number


def _rows(desk: Desk, query: sa.Select[Any], person: int | None = None, since: date | None = None) -> list[Any]:
    columns = query.selected_columns
    query = query.where(columns.person.not_in(desk.caller.own))
    if person is not None:
        query = query.where(columns.person == person)
    if since:
        query = query.where(columns.day >= to_day(since))
    with desk.runtime.database.read() as connection:
        return list(connection.execute(query).mappings())
