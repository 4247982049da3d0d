"""The HTTP API under /api/v1."""

import hashlib
import hmac
from datetime import date
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from feditd.alerts.findings import Finding, Status, findings
from feditd.alerts.scores import scores
from feditd.errors import InputError
from feditd.service.bodies import read_body
from feditd.service.receiving import Sink, receive
from feditd.service.runtime import Runtime
from feditd.service.status import Status as SiteStatus
from feditd.service.status import read_status
from feditd.stream.days import to_date, to_day
from feditd.stream.identity import parse_pseudonym, pseudonym
from feditd.stream.reading.parser import Parser

_REJECTIONS_LISTED = 100

Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=1 << 40)]


class Rejection(BaseModel):
    line: int
    reason: str


class Receipt(BaseModel):
    accepted: int
    ignored: int
    rejected: int
    rejections: list[Rejection]


class Score(BaseModel):
    person: str
    day: date
    score: float
    flagged: bool
    learning: bool
    model: str


def api_router(runtime: Runtime, sink: Sink) -> APIRouter:
    token = runtime.token().encode()

    def authorise(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
        if not hmac.compare_digest(given.credentials.encode(), token):
            raise HTTPException(401, "the token is wrong", {"WWW-Authenticate": "Bearer"})

    router = APIRouter(prefix="/api/v1", dependencies=[Depends(authorise)])

    def take(body: bytes, format: str | None, key: str | None, backfill: bool) -> Receipt:
        batch = Parser(runtime.site, format).read_body(body)
        # The body is part of the origin, so that a key used twice by mistake loses nothing.
        origin = key and hashlib.blake2b(body, key=hashlib.sha256(key.encode()).digest(), digest_size=16).hexdigest()
        receive(runtime, sink, batch, "http", origin or None, live=not backfill)
        first = batch.rejected.sort("line").head(_REJECTIONS_LISTED)
        if first.height and not batch.events.height + batch.ignored.height:
            raise InputError(first["reason"][0], line=first["line"][0])
        return Receipt(
            accepted=batch.events.height,
            ignored=batch.ignored.height,
            rejected=batch.rejected.height,
            rejections=[Rejection(**row) for row in first.select("line", "reason").to_dicts()],
        )

    @router.post("/events")
    async def post_events(
        request: Request,
        format: str | None = None,
        backfill: bool = False,
        idempotency_key: Annotated[str | None, Header()] = None,
    ) -> Receipt:
        """Take JSON Lines, a JSON array, or CSV with its header. The answer comes once the events are durable."""
        return await run_in_threadpool(take, await read_body(request), format, idempotency_key, backfill)

    def rows(query: sa.Select[Any], table: sa.Table, person: str | None, since: date | None) -> list[dict[str, Any]]:
        if person:
            query = query.where(table.c.person == parse_pseudonym(person))
        if since:
            query = query.where(table.c.day >= to_day(since))
        with runtime.database.read() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]

    @router.get("/findings")
    def list_findings(
        status: Status | None = None,
        person: str | None = None,
        since: date | None = None,
        limit: Limit = 100,
        offset: Offset = 0,
    ) -> list[Finding]:
        """The most recently changed first."""
        query = sa.select(*(column for column in findings.c if column.name != "raised_on"))
        query = query.where(findings.c.status == status) if status else query
        query = query.order_by(findings.c.updated_at.desc(), findings.c.id).limit(limit).offset(offset)
        return [Finding.of(row) for row in rows(query, findings, person, since)]

    @router.get("/findings/{id}")
    def get_finding(id: str) -> Finding:
        for row in rows(sa.select(findings).filter_by(id=id), findings, None, None) if id.isalnum() else []:
            return Finding.of(row)
        raise HTTPException(404, "no such finding")

    @router.get("/scores")
    def list_scores(
        person: str | None = None, since: date | None = None, limit: Limit = 1000, offset: Offset = 0
    ) -> list[Score]:
        """The latest score of each day, by person and date."""
        query = sa.select(scores).order_by(scores.c.person, scores.c.day).limit(limit).offset(offset)
        found = rows(query, scores, person, since)
        return [
            Score.model_validate(row | {"person": pseudonym(row["person"]), "day": to_date(row["day"])})
            for row in found
        ]

    @router.get("/status")
    def get_status() -> SiteStatus:
        return read_status(runtime)

    return router
