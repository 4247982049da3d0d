"""Notices: what the SOC is told, before it is put into any receiver's format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from feditd.alerts.feeds.outbox import enqueue, outbox
from feditd.alerts.feeds.recipients import told
from feditd.alerts.subjects import NoticeKind, SubjectKind, kinds_by_notice
from feditd.config.feeds import Severity
from feditd.storage.database import in_chunks


class Notice(BaseModel):
    """It is stored in the outbox unencrypted, so it holds no person's name, host or address."""

    id: str  # of the finding; the same in each of its revisions
    revision: int = 1
    kind: NoticeKind
    title: str
    severity: Severity
    status: Literal["raised", "cleared", "excepted"] = "raised"
    at: float
    person: int | None = None  # the subject, of any kind
    day: date | None = None
    score: float | None = None
    threshold: float | None = None
    model: str | None = None
    rule: str | None = None
    reasons: Sequence[str] = ()
    techniques: Sequence[str] = ()  # in MITRE ATT&CK
    link: str | None = None  # a path in the console
    count: int = 1  # the subject's total, if its kind has one

    @property
    def message_id(self) -> str:
        """The same in every attempt at delivery, so that a receiver can drop repeats."""
        return f"{self.id}-{self.revision}"

    @property
    def subject_kind(self) -> SubjectKind:
        return kinds_by_notice()[self.kind]

    @property
    def by_rules_alone(self) -> bool:
        return self.kind == self.subject_kind.rule_notice

    @property
    def subject(self) -> str | None:
        """The pseudonym."""
        return None if self.person is None else self.subject_kind.pseudonym(self.person)


@dataclass(frozen=True)
class Dispatch:
    """A notice on its way to one destination. `identity` is the subject's unsealed name."""

    notice: Notice
    url: str | None = None
    identity: str | None = field(default=None, repr=False)
    first_revision: int = 1  # of those that this destination was sent

    @property
    def is_first(self) -> bool:
        return self.notice.revision <= self.first_revision

    @property
    def name_parts(self) -> dict[str, str]:
        """The subject's account or addresses, if this destination may see them."""
        return {} if self.identity is None else self.notice.subject_kind.split_name(self.identity)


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
