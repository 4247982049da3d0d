"""The queue: every critical incident, then as many of the riskiest others as the day's budget has left."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel, BeforeValidator, Field

from feditd.alerts.incidents.incidents import incidents
from feditd.alerts.incidents.risk import SEVERITIES, risk_at
from feditd.alerts.subjects import KINDS, KindName, prefixes
from feditd.config import Site
from feditd.config.feeds import Severity
from feditd.dates import to_date
from feditd.stream.identity.pseudonyms import ids_starting_with

Resolution = Literal["confirmed", "benign", "inconclusive", "faded", "merged"]

_c = incidents.c
_NUMBER = re.compile(r"(?:inc-?|#)?([0-9]{8})")
_DECIDED = ("confirmed", "benign", "inconclusive")


class Incident(BaseModel):
    id: int
    kind: KindName
    subject: str
    addresses: str | None = None  # the subject's name where that needs no approval, such as "SOURCE > TARGET"
    title: str
    status: Literal["open", "closed"]
    resolution: str | None
    assignee: str | None
    severity: Severity
    risk: int
    watchlists: dict[str, float]  # each with what it multiplies the points by
    findings: int
    referred: bool
    last_day: date
    opened_at: datetime
    closed_at: datetime | None

    @staticmethod
    def of(row: sa.Row[Any], now: float) -> "Incident":
        derived = {"subject": KINDS[row.kind].pseudonym(row.person), "risk": risk_at(row.rank, now)}
        derived["referred"] = row.referred_at is not None
        times = {name: (at := row._mapping[name]) and datetime.fromtimestamp(at, UTC) for name in _TIMES}
        return Incident.model_validate({**row._mapping, **derived, **times, "last_day": to_date(row.last_day)})


_TIMES = ("opened_at", "closed_at")


_DateOrBlank = Annotated[date | None, BeforeValidator(lambda given: given or None)]


class Filter(BaseModel):
    view: Literal["queue", "mine", "open", "closed", "all"] = "queue"
    severity: Severity | Literal[""] = ""
    kind: KindName | Literal[""] = ""
    q: str = Field(default="", max_length=200, pattern=r"^[^\x00]*$", description="Words, a pseudonym or a number.")
    resolution: Resolution | Literal[""] = ""
    closed_since: _DateOrBlank = Field(default=None, description="In the site's time zone. Both dates are inclusive.")
    closed_until: _DateOrBlank = None
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=1 << 30)

    @property
    def names_a_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.q.lower().split()))


class Queue(BaseModel):
    incidents: list[Incident]
    more: bool  # whether there is a next page
    open: dict[Severity, int]
    budget: int
    budget_left: int


def read_queue(
    connection: sa.Connection, site: Site, wanted: Filter, reader: str, hidden: Collection[int], now: float
) -> Queue:
    """List incidents as if the `hidden` people had none."""
    visible = _c.id.not_in(connection.scalars(sa.select(_c.id).where(_c.person.in_(hidden))).all())
    waiting = (_c.status == "open") & (_c.rank > 0) & visible
    zone = ZoneInfo(site.timezone)
    midnight = datetime.combine(datetime.fromtimestamp(now, zone), time(), zone).timestamp()
    done = sa.select(sa.func.count()).where(_c.closed_at >= midnight, _c.resolution.in_(_DECIDED), visible)
    left = max(site.incidents.daily_budget - (connection.scalar(done.where(_c.severity != "critical")) or 0), 0)

    query = sa.select(incidents).where(visible, *_conditions(wanted, zone))
    if wanted.view == "queue":
        best = sa.select(_c.id).where(waiting, _c.severity != "critical").order_by(_c.rank.desc()).limit(left)
        critical = sa.select(_c.id).where(waiting, _c.severity == "critical")
        query = query.where(_c.id.in_(critical.union_all(sa.select(best.subquery()))))
        query = query.order_by(_c.severity != "critical")
    elif wanted.view == "closed":
        query = query.where(_c.closed_at.is_not(None)).order_by(_c.closed_at.desc())
    elif wanted.view != "all":
        # A search may have to read every row, which is far quicker in the table's order than in that of rank.
        query = query.where(_c.closed_at.is_(None) if wanted.q else _c.status == "open")
        query = query.where(_c.assignee == reader) if wanted.view == "mine" else query
    rows = connection.execute(query.order_by(_c.rank.desc(), _c.id).limit(wanted.limit + 1).offset(wanted.offset)).all()
    counts = connection.execute(sa.select(_c.severity, sa.func.count()).where(waiting).group_by(_c.severity))
    return Queue(
        incidents=[Incident.of(row, now) for row in rows[: wanted.limit]],
        more=len(rows) > wanted.limit,
        open=dict.fromkeys(reversed(SEVERITIES), 0) | dict(counts.all()),
        budget=site.incidents.daily_budget,
        budget_left=left,
    )


def _conditions(wanted: Filter, zone: ZoneInfo) -> list[sa.ColumnElement[bool]]:
    conditions = [_c[name] == value for name in ("severity", "kind", "resolution") if (value := getattr(wanted, name))]
    if wanted.closed_since:
        conditions.append(_c.closed_at >= datetime.combine(wanted.closed_since, time.min, zone).timestamp())
    if wanted.closed_until:
        conditions.append(_c.closed_at <= datetime.combine(wanted.closed_until, time.max, zone).timestamp())
    for word in wanted.q.lower().split()[:8]:
        if ids := ids_starting_with(word, prefixes()):
            conditions.append(_c.person.between(*ids))
        elif found := _NUMBER.fullmatch(word):
            conditions.append(_c.id == int(found[1]))
        else:
            conditions.append(_c.words.contains(word, autoescape=True) | (_c.assignee == word))
    return conditions
