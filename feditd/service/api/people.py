"""People: their risk over time, their days with the original events, and the labels on those."""

from datetime import date
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Path
from pydantic import BaseModel

from feditd.alerts.day_view import DayView, view_day
from feditd.alerts.finding_ids import finding_id
from feditd.alerts.findings import COUNTED, Finding, findings
from feditd.alerts.holds import is_held
from feditd.alerts.incidents import incidents
from feditd.alerts.labels import Label, Verdict, label_history, set_label, undo_label
from feditd.alerts.masking import mask
from feditd.alerts.queue import Incident
from feditd.alerts.risk import points_on, to_risk
from feditd.alerts.scores import scores
from feditd.alerts.watchlists import watchlists_of
from feditd.service.access import Desk
from feditd.service.api.fields import Reader, Reasoned, Writer
from feditd.service.api.findings import findings_of
from feditd.storage.seals import Seal
from feditd.stream.days import to_date, to_day
from feditd.stream.evidence import describe
from feditd.stream.identity import pseudonym, shard_of
from feditd.stream.records import open_evidence

router = APIRouter(prefix="/people/{person}", tags=["people"])

Day = Annotated[date, Path(ge=date(1970, 1, 1))]

_DAYS_CHARTED = 180


class Point(BaseModel):
    day: date
    risk: int
    score: float | None  # none on a day without activity
    flagged: bool


class Person(BaseModel):
    person: str
    incident: Incident | None
    watchlists: dict[str, float]
    on_hold: bool
    learning: bool
    days: list[Point]
    findings: list[Finding]
    labels: list[Label]


class DayFile(DayView):
    events: list[dict[str, Any]]  # the first few of each behaviour
    masked: bool


class Identity(BaseModel):
    account: str
    name: str | None  # these three are the directory's
    team: str | None
    manager: str | None


class Labelling(Reasoned):
    verdict: Verdict


@router.get("")
def get_person(desk: Reader, person: str) -> Person:
    desk.audit_look("person.viewed", desk.person(person)[0])
    return read_person(desk, person)


def read_person(desk: Desk, person: str) -> Person:
    """The caller audits the look."""
    number, seal = desk.person(person)
    with desk.runtime.database.read() as connection:
        incident = connection.execute(sa.select(incidents).filter_by(person=number)).first()
        lists = watchlists_of(connection, desk.runtime.site, [number], desk.now)[number]
        latest = sa.select(scores).filter_by(person=number).where(scores.c.day <= desk.now // 86_400 + 1)
        scored = {row.day: row for row in connection.execute(latest.order_by(scores.c.day.desc()).limit(_DAYS_CHARTED))}
        theirs = sa.select(findings.c.day, findings.c.severity).where(findings.c.person == number, COUNTED)
        counted = [(day, severity) for day, severity in connection.execute(theirs)]
        last, factor = max(scored, default=-1), max(lists.values(), default=1)
        return Person(
            person=person[0].upper() + pseudonym(number)[1:],
            incident=Incident.of(incident, desk.now) if incident else None,
            watchlists=lists,
            on_hold=is_held(connection, number),
            learning=bool(scored) and scored[last].learning,
            days=[
                Point(
                    day=to_date(day),
                    risk=to_risk(points_on(day, counted) * factor),
                    score=scored[day].score if day in scored else None,
                    flagged=day in scored and scored[day].flagged,
                )
                for day in range(max(min(scored, default=0), last - _DAYS_CHARTED + 1), last + 1)
            ],
            findings=findings_of(connection, number),
            labels=label_history(connection, seal, number),
        )


@router.get("/identity")
def get_identity(desk: Reader, person: str) -> Identity:
    """Needs an approved reveal of the caller's own. Each use is audited."""
    if (identity := identify(desk, desk.person(person)[0], "account")) is None:
        raise HTTPException(403, "no reveal of this person to you is in force")
    return identity


@router.get("/days/{day}")
def get_day(desk: Reader, person: str, day: Day) -> DayFile:
    """Hosts, addresses, paths and mailboxes in the events are masked, unless the person is revealed to the caller."""
    number, seal = desk.person(person)
    desk.audit_look("day.viewed", number, day=day)
    return read_day(desk, number, seal, to_day(day), revealed=desk.reveal(number, "events") is not None)


@router.put("/days/{day}/label", status_code=204)
def label_day(desk: Writer, person: str, day: Day, given: Labelling) -> None:
    """The trainer learns from labels, and a malicious day leaves the person's baseline."""
    number, seal = desk.person(person)
    with desk.runtime.database.write() as connection:
        set_label(connection, seal, number, to_day(day), given.verdict, given.reason, desk.caller.name, desk.now)
        what = f"labelled {day} {given.verdict}"
        desk.log_person(connection, number, seal, "label.set", what, given.reason, day=day, verdict=given.verdict)


@router.delete("/days/{day}/label", status_code=204)
def undo_day_label(desk: Writer, person: str, day: Day) -> None:
    """The label before it, if there was one, holds again."""
    number, seal = desk.person(person)
    with desk.runtime.database.write() as connection:
        undo_label(connection, number, to_day(day), desk.caller.name, desk.now)
        desk.log_person(connection, number, seal, "label.undone", f"undid the label of {day}", day=day)


def identify(desk: Desk, person: int, shown: str) -> Identity | None:
    if (account := desk.reveal(person, shown)) is None:
        return None
    entry = desk.runtime.identities.entry(person, to_date(int(desk.now // 86_400)))
    return Identity(account=account, **{fact: getattr(entry, fact, None) for fact in ("name", "team", "manager")})


def read_day(desk: Desk, person: int, seal: Seal, day: int, *, revealed: bool) -> DayFile:
    runtime = desk.runtime
    shard = runtime.shards[shard_of(person, len(runtime.shards))]
    with runtime.database.read() as connection:
        reasons = connection.scalar(sa.select(findings.c.reasons).filter_by(id=finding_id(person, day))) or []
    view = view_day(shard, person, day, [reason["behaviour"] for reason in reasons])
    events = describe(open_evidence(seal, shard.fetch("evidence", [(person, day)])[0]))
    if not revealed:
        name, secret = runtime.people.name(person) or "", runtime.keys.secret("masks")
        events = [mask(event, name, secret) for event in events]
    return DayFile(**dict(view), events=events, masked=not revealed)
