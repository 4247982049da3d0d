"""Whether the site sees what it should: sources, clocks, rejected lines, people still learning, feeds."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter
from pydantic import BaseModel

from feditd.alerts.feeds.outbox import Backlog, backlog, retry_refused
from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.scores import scores
from feditd.service.admin.rejects import rejects
from feditd.service.monitoring.arrivals import Arrival, read_arrivals
from feditd.service.monitoring.pulls import Pull, read_pulls
from feditd.service.monitoring.set_aside import SetAside, read_set_aside
from feditd.service.monitoring.sources import Clock, read_wrong_clocks
from feditd.service.monitoring.status import Status, read_status
from feditd.service.web.api.fields import Name
from feditd.service.web.auth import RequestContext, needs
from feditd.stream.state.shard import latest_date

router = APIRouter(tags=["health"])

Operator = Annotated[RequestContext, needs("status:read")]

_ACTIVE_DAYS = 14
_STOPPED_AFTER_S = 3600


class Rejected(BaseModel):
    origin: str
    cause: str
    lines: int
    last_at: datetime
    stopped: bool  # no such line came in the last hour


class Health(BaseModel):
    status: Status
    people: int  # active in the last two weeks of data
    learning: int
    unmatched: int | None  # of those, how many the directory does not list; none without a directory
    arrivals: list[Arrival]
    pulls: list[Pull]
    wrong_clocks: list[Clock]
    rejected: list[Rejected]
    set_aside: list[SetAside]
    feeds: list[Backlog]


@router.get("/status")
def get_status(context: Operator) -> Status:
    return read_status(context.runtime, _own_findings(context))


@router.get("/health")
def get_health(context: Operator) -> Health:
    runtime, c, r = context.runtime, scores.c, rejects.c
    stopped = sa.func.max(r.at) < context.now - _STOPPED_AFTER_S
    causes = sa.select(r.origin, r.cause, sa.func.sum(r["count"]).label("lines"), sa.func.max(r.at), stopped)
    causes = causes.group_by(r.origin, r.cause).order_by(stopped, sa.desc("lines"), r.cause).limit(50)
    hidden = _own_findings(context)
    latest = latest_date(runtime.shards, context.now)
    recent = sa.select(c.person, sa.func.count().filter(~c.learning)).where(
        c.day > latest - _ACTIVE_DAYS, c.day <= latest, c.person.not_in(context.caller.own)
    )
    with runtime.database.read() as connection:
        learned = dict(connection.execute(recent.group_by(c.person)).all())
        rejected = connection.execute(causes).all()
        waiting = {feed.destination: feed for feed in backlog(connection, hidden)}
        arrived = read_arrivals(connection, context.now)
    idle = {
        to: Backlog(destination=to, waiting=0, refused=0, oldest_at=None, fault=None) for to in runtime.destinations
    }
    listed = runtime.identities.listed()
    return Health(
        status=read_status(runtime, hidden),
        people=len(learned),
        learning=sum(not days for days in learned.values()),
        unmatched=None if listed is None else len(learned.keys() - listed),
        arrivals=arrived,
        pulls=read_pulls(runtime),
        wrong_clocks=read_wrong_clocks(runtime),
        set_aside=read_set_aside(runtime),
        rejected=[
            Rejected(origin=origin, cause=cause, lines=lines, last_at=datetime.fromtimestamp(at, UTC), stopped=over)
            for origin, cause, lines, at, over in rejected
        ],
        feeds=list((idle | waiting).values()),
    )


@router.post("/feeds/{destination}/retry", status_code=204)
def retry_feed(context: Annotated[RequestContext, needs("feeds:manage")], destination: Name) -> None:
    """Send again the messages that a receiver refused."""
    with context.runtime.database.write() as connection:
        context.audit(connection, "feed.retried", destination, messages=retry_refused(connection, destination))


def _own_findings(context: RequestContext) -> list[str]:
    """A count that included these would tell the caller that they have a case."""
    with context.runtime.database.read() as connection:
        return list(connection.scalars(sa.select(findings.c.id).where(findings.c.person.in_(context.caller.own))))
