"""Notices: what the SOC is told, before it is put into any receiver's format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from feditd.alerts.feeds.outbox import enqueue, outbox
from feditd.alerts.feeds.recipients import told
from feditd.alerts.subjects import NoticeKind
from feditd.config.feeds import Severity
from feditd.storage.database import in_chunks
from feditd.stream.identity.pseudonyms import pseudonym


class Notice(BaseModel):
    """Rests in the outbox as it is, so it holds no person's name, host or address."""

    id: str  # of the finding; the same in each of its revisions
    revision: int = 1
    kind: NoticeKind
    title: str
    severity: Severity
    status: Literal["raised", "cleared", "excepted"] = "raised"
    at: float
    person: int | None = None  # or, for hostile flows, the pair of addresses that stands in for one
    day: date | None = None
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    rule: str | None = None
    reasons: Sequence[str] = ()
    techniques: Sequence[str] = ()  # in MITRE ATT&CK
    link: str | None = None  # a path in the console
    count: int = 1  # of flows

    @property
    def message_id(self) -> str:
        """The same in every attempt at delivery, so that a receiver can drop repeats."""
        return f"{self.id}-{self.revision}"

    @property
    def subject(self) -> str | None:
        """The pseudonym."""
        if self.person is None:
            return None
        return ("N" if self.kind == "network" else "P") + pseudonym(self.person)[1:]


@dataclass(frozen=True)
class Dispatch:
    """A notice on its way to one destination. `identity` is the unsealed account, or pair of addresses."""

    notice: Notice
    url: str | None = None
    identity: str | None = field(default=None, repr=False)
    first_revision: int = 1  # of those that this destination was sent

    @property
    def is_first(self) -> bool:
        return self.notice.revision <= self.first_revision

    @property
    def account(self) -> str | None:
        return None if self.notice.kind == "network" else self.identity

    @property
    def addresses(self) -> tuple[str, str] | None:
        """The source and the target of hostile flows."""
        if self.notice.kind != "network" or self.identity is None:
            return None
        source, _, target = self.identity.partition(" > ")
        return source, target


def announce(connection: sa.Connection, destinations: Sequence[str], notices: Sequence[Notice]) -> None:
    """Queue notices for every destination. They are sent if, and only if, this transaction commits."""
    enqueue(connection, destinations, [(notice.id, notice.model_dump_json().encode()) for notice in notices])


def forget_messages(connection: sa.Connection, people: Collection[int]) -> None:
    """Delete every message about these people, waiting or refused, and the record of what was sent about them."""
    erased = set(people)
    if not erased:
        return
    theirs = [id for id, body in connection.execute(sa.select(outbox.c.id, outbox.c.body)) if _person(body) in erased]
    for column, values in ((outbox.c.id, theirs), (told.c.person, sorted(erased))):
        for some in in_chunks(values):
            connection.execute(sa.delete(column.table).where(column.in_(some)))


def _person(body: bytes) -> int | None:
    try:
        return Notice.model_validate_json(body).person
    except ValidationError:
        return None
