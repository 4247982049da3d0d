"""Findings: days whose score reached the threshold. One whose score falls again is updated, never dropped."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.outbox import enqueue
from feditd.detector.reasons import Reason
from feditd.storage.database import insert, metadata
from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.days import to_date
from feditd.stream.deviations import Deviations
from feditd.stream.identity import pseudonym
from feditd.stream.people import in_chunks

findings = sa.Table(
    "findings",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("day", sa.Integer, nullable=False, index=True),
    sa.Column("status", sa.String, nullable=False),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("threshold", sa.Double, nullable=False),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("reasons", sa.JSON, nullable=False),
    sa.Column("learning", sa.Boolean, nullable=False),
    sa.Column("backfill", sa.Boolean, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False, index=True),
    sa.Column("raised_on", sa.JSON, nullable=False),  # the score and the model's inputs when it was first raised
)
incidents = sa.Table(
    "incidents",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("opened_at", sa.Double, nullable=False),
)

Status = Literal["raised", "cleared"]


class Finding(BaseModel):
    id: str
    person: str
    day: date
    status: Status
    score: float
    threshold: float
    model: str
    reasons: list[Reason]
    learning: bool  # the person had too little history for a baseline of their own
    backfill: bool
    revision: int  # rises with each change that is announced
    raised_at: datetime
    updated_at: datetime

    @staticmethod
    def of(row: dict[str, Any]) -> "Finding":
        times = {name: datetime.fromtimestamp(row[name], UTC) for name in ("raised_at", "updated_at")}
        return Finding.model_validate(row | times | {"person": pseudonym(row["person"]), "day": to_date(row["day"])})


def finding_id(person: int, day: int) -> str:
    """The same day always gives the same id, however often its events are delivered."""
    return hashlib.sha256(f"{person}:{day}".encode()).hexdigest()[:32]


def record_findings(
    connection: sa.Connection,
    scored: pl.DataFrame,
    flagged: Deviations,
    reasons: list[list[Reason]],
    destinations: Sequence[str],
    now: float,
) -> int:
    """Raise, update or clear the findings of `scored` days, and return how many are new.

    `flagged` holds the flagged ones in order, and `reasons` theirs. A change of status or of the behaviours named is
    announced to `destinations`, unless the whole day was backfilled.
    """
    stored = _stored(connection, scored)
    messages, raised = [], 0
    scored = scored.with_columns(place=pl.col("flagged").cum_sum().cast(pl.Int64) - 1)
    for day in scored.filter(pl.col("flagged") | pl.col("person").is_in([p for p, _ in stored])).iter_rows(named=True):
        before = stored.get((day["person"], day["day"]))
        if before is None and not day["flagged"]:
            continue
        row = (before or _first(day, flagged, now)) | {
            name: day[name] for name in ("score", "threshold", "model", "learning")
        }
        row |= {"status": "raised" if day["flagged"] else "cleared", "backfill": not day["live"]}
        if day["flagged"]:
            row["reasons"] = [reason.model_dump() for reason in reasons[day["place"]]]
        if before is None or _gist(row) != _gist(before):
            row |= {"revision": row["revision"] + 1, "updated_at": now}
            if day["live"]:
                messages.append((row["id"], Finding.of(row).model_dump_json().encode()))
        if before is None:
            raised += 1
            connection.execute(sa.insert(findings), row)
            connection.execute(
                insert(connection, incidents).on_conflict_do_nothing(), {"person": row["person"], "opened_at": now}
            )
        elif row != before:
            connection.execute(sa.update(findings).filter_by(id=row["id"]), row)
    enqueue(connection, destinations, messages)
    return raised


def _stored(connection: sa.Connection, scored: pl.DataFrame) -> dict[tuple[int, int], dict[str, Any]]:
    query = sa.select(findings).where(findings.c.day.between(scored["day"].min(), scored["day"].max()))
    return {
        (row.person, row.day): dict(row._mapping)
        for people in in_chunks(scored["person"].unique().to_list())
        for row in connection.execute(query.where(findings.c.person.in_(people)))
    }


def _first(day: dict[str, Any], flagged: Deviations, now: float) -> dict[str, Any]:
    seen = flagged.behaviours.filter(row=day["place"]).drop("row").to_dicts()
    inputs = {
        "score": day["score"],
        "model": day["model"],
        "day": flagged.days.drop("person").row(day["place"], named=True),
        "behaviours": {BEHAVIOURS[row.pop("behaviour")].name: row for row in seen},
    }
    key = {"person": day["person"], "day": day["day"]}
    return {"id": finding_id(**key), **key, "revision": 0, "raised_at": now, "raised_on": inputs}


def _gist(row: dict[str, Any]) -> tuple[object, ...]:
    return row["status"], row["backfill"], {reason["behaviour"] for reason in row["reasons"]}
