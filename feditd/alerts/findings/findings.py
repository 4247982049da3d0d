"""Findings: days that the model or a rule flagged. One that no longer holds is updated, never dropped."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.findings.rules import RuleHit
from feditd.alerts.subjects import KINDS, KindName
from feditd.config.feeds import Severity
from feditd.dates import to_date
from feditd.detector.scoring.reasons import Reason
from feditd.storage.database import metadata

findings = sa.Table(
    "findings",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),  # the subject, of any kind
    sa.Column("day", sa.Integer, nullable=False, index=True),
    sa.Column("incident", sa.BigInteger),
    sa.Column("status", sa.String, nullable=False),
    sa.Column("severity", sa.String, nullable=False),
    sa.Column("title", sa.String, nullable=False),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("threshold", sa.Double, nullable=False),
    sa.Column("model", sa.String, nullable=False),
    sa.Column("reasons", sa.JSON, nullable=False),
    sa.Column("rules", sa.JSON, nullable=False),
    sa.Column("seen", sa.JSON, nullable=False),  # the count of each behaviour of the day
    sa.Column("learning", sa.Boolean, nullable=False),
    sa.Column("backfill", sa.Boolean, nullable=False),
    sa.Column("dismissed", sa.Boolean, nullable=False),  # its incident was closed as harmless
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("raised_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False, index=True),
    sa.Column("raised_on", sa.JSON, nullable=False),  # the score and the model's inputs when it was first raised
    sa.Column("details", sa.JSON, nullable=False, server_default="{}"),  # each behaviour's unusual events and top size
    sa.Column("lapsed", sa.JSON, nullable=False, server_default="[]"),  # what went on after its exception
    sa.Column("known", sa.JSON(none_as_null=True)),  # see new_evidence.py; null stands for all that this row holds
    sa.Column("reviewed", sa.JSON(none_as_null=True)),  # `seen` when its incident was last closed
)

COUNTED = (findings.c.status == "raised") & ~findings.c.dismissed  # towards an incident's risk

Status = Literal["raised", "cleared", "excepted"]


class Finding(BaseModel):
    id: str
    kind: KindName
    subject: str  # its pseudonym
    person: str | None  # the same, if the subject has a page of its own
    day: date
    incident: int | None  # none while an exception has always covered it
    status: Status
    severity: Severity
    title: str
    score: float
    threshold: float
    model: str
    reasons: list[Reason]
    rules: list[RuleHit]
    since_verdict: dict[str, int]  # how many events of each behaviour came after its incident was last closed
    learning: bool  # the person had too little history for a baseline of their own
    backfill: bool
    revision: int  # rises with each change that is announced
    raised_at: datetime
    updated_at: datetime

    @staticmethod
    def of(row: Mapping[Any, Any]) -> "Finding":
        times = {name: datetime.fromtimestamp(row[name], UTC) for name in ("raised_at", "updated_at")}
        kind = KINDS[row["kind"]]
        subject = kind.pseudonym(row["person"])
        named = {"subject": subject, "person": subject if kind.has_days else None}
        reviewed = row["reviewed"] or row["seen"]
        since = {name: added for name, count in row["seen"].items() if (added := count - reviewed.get(name, 0)) > 0}
        return Finding.model_validate({**row, **times, **named, "day": to_date(row["day"]), "since_verdict": since})
