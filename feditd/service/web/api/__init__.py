"""The HTTP API under /api/v1. The console's pages read through these same functions, and its forms call them."""

from fastapi import APIRouter

from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink
from feditd.service.web.api import (
    accounts,
    approvals,
    audit,
    events,
    exports,
    findings,
    flows,
    health,
    incidents,
    models,
    people,
    person_events,
    pivot_requests,
    pivots,
    privacy,
    referrals,
    report,
    trials,
    tuning,
)
from feditd.service.web.auth import needs

PREFIX = "/api/v1"


def api_router(runtime: Runtime, sink: Sink) -> APIRouter:
    router = APIRouter(prefix=PREFIX)
    router.include_router(events.events_router(runtime, sink))
    router.include_router(flows.flow_router(runtime), tags=["intake"], dependencies=[needs("events:write")])
    cases = findings, incidents, people, person_events, approvals, exports, tuning
    investigation = referrals, pivots, pivot_requests, trials, report
    for part in (*cases, *investigation, models, health, privacy, audit, accounts):
        router.include_router(part.router)
    return router
