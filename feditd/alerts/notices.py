"""Notices: what the SOC is told, before it is put into any receiver's format."""

from collections.abc import Sequence
from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict

from feditd.alerts.outbox import enqueue
from feditd.site.feeds import Severity


class Endpoint(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    port: int | None = None
    ip: str | None = None
    sealed_ip: bytes | None = None  # under the site's "feed" seal; opened only where identities may go


class Notice(BaseModel):
    """Rests in the outbox as it is, so it holds no person's name, host or address."""

    id: str  # of the finding; the same in each of its revisions
    revision: int = 1
    kind: Literal["insider", "rule", "network"]
    title: str
    severity: Severity
    status: Literal["raised", "cleared"] = "raised"
    at: float
    person: int | None = None
    day: date | None = None
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    rule: str | None = None
    reasons: Sequence[str] = ()
    techniques: Sequence[str] = ()  # in MITRE ATT&CK
    link: str | None = None  # a path in the console
    source: Endpoint | None = None
    target: Endpoint | None = None
    count: int = 1

    @property
    def message_id(self) -> str:
        """The same in every attempt at delivery, so that a receiver can drop repeats."""
        return f"{self.id}-{self.revision}"


def announce(connection: sa.Connection, destinations: Sequence[str], notices: Sequence[Notice]) -> None:
    """Queue notices for every destination. They are sent if, and only if, this transaction commits."""
    enqueue(connection, destinations, [(notice.id, notice.model_dump_json().encode()) for notice in notices])
