"""The service as one caller may see it. Routes look up every person and incident through it."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from fastapi import HTTPException

from feditd.alerts.incidents.incidents import add_history, incidents, kind_of
from feditd.alerts.privacy.approvals import is_revealed
from feditd.alerts.subjects import KINDS, SubjectKind, account_kind, is_subject, parse_subject
from feditd.service.runtime import Runtime
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.service.web.auth.permissions import Caller
from feditd.storage import audit
from feditd.storage.encryption import Seal
from feditd.stream.identity.pseudonyms import pseudonym

# A program that polls, or a page that reloads after each form, would otherwise fill the audit log.
_SAME_LOOK_S = 300


@dataclass(frozen=True)
class OpenedIncident:
    row: sa.Row[Any]  # of `incidents`
    seal: Seal

    @property
    def kind(self) -> SubjectKind:
        return KINDS[self.row.kind]

    @property
    def subject(self) -> str:
        return self.kind.pseudonym(self.row.person)


@dataclass(frozen=True)
class RequestContext:
    """To its caller, their own person and incident look exactly like ones that do not exist."""

    runtime: Runtime
    caller: Caller
    now: float

    def person(self, text: str) -> tuple[int, Seal]:
        """Find someone by their pseudonym."""
        person = parse_subject(text)
        return person, self._seal(person, "no such person")

    def named(self, text: str) -> tuple[int, Seal]:
        """Find someone by their pseudonym or, for a privacy officer, by their account, which is audited."""
        if is_subject(text) or "privacy:manage" not in self.caller.permissions:
            return self.person(text)
        self.caller.require_names()
        person = self.runtime.identities.person(text)
        seal = self._seal(person, "no event has named that account")
        with self.runtime.database.write() as connection:
            self.audit(connection, "person.looked_up", pseudonym(person))
        return person, seal

    def ids_of(self, person: int) -> list[int]:
        """Return who someone is now, and then everyone who was merged into them."""
        erased_or_merged = self.runtime.people.erased_or_merged()
        person = erased_or_merged.get(person) or person
        return [person, *(other for other, merge_target in erased_or_merged.items() if merge_target == person)]

    def incident(self, number: int) -> OpenedIncident:
        with self.runtime.database.read() as connection:
            row = connection.execute(sa.select(incidents).filter_by(id=number)).first()
        if row is None:
            raise HTTPException(404, "no such incident")
        return OpenedIncident(row, self._seal(row.person, "no such incident"))

    def reveal(self, person: int, shown: str) -> str | None:
        """Return the person's account if a reveal to the caller is in force, and audit that it was `shown`."""
        cancel_invalid_requests(self.runtime)
        with self.runtime.database.read() as connection:
            if not is_revealed(connection, person, self.caller.name, self.now):
                return None
        with self.runtime.database.write() as connection:
            self.audit(connection, "reveal.used", pseudonym(person), shown=shown)
        return self.runtime.people.name(person)

    def audit(self, connection: sa.Connection, action: str, subject: str = "", **detail: object) -> None:
        audit.record(connection, self.now, self.caller.name, action, subject, **detail)

    def audit_look(self, action: str, person: int, **detail: object) -> None:
        """Audit that the caller is shown something of a person, unless they saw the same a few minutes ago."""
        with self.runtime.database.read() as connection:
            subject = kind_of(connection, person).pseudonym(person)
            if audit.recorded_since(connection, self.now - _SAME_LOOK_S, self.caller.name, action, subject, **detail):
                return
        with self.runtime.database.write() as connection:
            self.audit(connection, action, subject, **detail)

    def log(
        self,
        connection: sa.Connection,
        opened: OpenedIncident,
        action: str,
        what: str,
        text: str = "",
        **detail: object,
    ) -> None:
        """Put an action into the incident's history, with what the caller typed, and into the audit log, without."""
        self.log_person(
            connection, opened.row.person, opened.seal, action, what, text, incident=opened.row.id, **detail
        )

    def log_person(
        self,
        connection: sa.Connection,
        person: int,
        seal: Seal | None,
        action: str,
        what: str,
        text: str = "",
        **detail: object,
    ) -> None:
        """As `log`, for someone who may have no incident. Only `text` needs the `seal`."""
        row = connection.execute(sa.select(incidents.c.id, incidents.c.kind).filter_by(person=person)).first()
        if row:
            sealed = seal.seal(text.encode()) if seal and text else None
            add_history(connection, row.id, self.now, self.caller.name, what, sealed)
        self.audit(connection, action, (KINDS[row.kind] if row else account_kind(person)).pseudonym(person), **detail)

    def _seal(self, person: int, missing: str) -> Seal:
        seal = self.runtime.people.seals([person]).get(person)
        if seal is None or person in self.caller.own:
            raise HTTPException(404, missing)
        return seal
