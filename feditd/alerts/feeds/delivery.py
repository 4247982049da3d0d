"""Sends one destination its notices from the outbox, and decides which names it may see in them."""

from collections.abc import Callable

from pydantic import ValidationError

from feditd.alerts.feeds.destinations import Receiver
from feditd.alerts.feeds.notices import Dispatch, Notice
from feditd.alerts.feeds.outbox import Delivery, Message, UndeliverableError
from feditd.alerts.feeds.recipients import first_told, told
from feditd.alerts.incidents.risk import SEVERITIES
from feditd.alerts.privacy.disclosure import read_allowance
from feditd.config import Site
from feditd.config.feeds import Severity
from feditd.storage import audit
from feditd.storage.database import Database, insert
from feditd.stream.identity.people import People


class FeedDelivery:
    def __init__(
        self, name: str, receiver: Receiver, site: Site, database: Database, people: People, clock: Callable[[], float]
    ) -> None:
        self.delivery = Delivery(database, name, self._send, receiver.at_once)
        self._name = name
        self._receiver = receiver
        self._site = site
        self._database = database
        self._people = people
        self._clock = clock
        self._least: Severity = site.feeds[name].least_severity if name in site.feeds else "low"
        self._audited: set[str] = set()  # but not yet delivered, so that retries do not fill the audit log

    def _send(self, messages: list[Message]) -> None:
        try:
            notices = [Notice.model_validate_json(body) for _, body in messages]
        except ValidationError:
            raise UndeliverableError("the stored message is damaged") from None
        erased = {person for person, merge_target in self._people.erased_or_merged().items() if merge_target is None}
        notices = [notice for notice in notices if notice.person not in erased]
        firsts = self._first_revisions(notices)
        if notices := [n for n in notices if self._is_severe_enough(n) or n.revision > firsts.get(n.id, n.revision)]:
            identities = self._names([n for n in notices if not n.subject_kind.needs_approval])
            identities |= self._allowed_names([n for n in notices if n.subject_kind.needs_approval])
            self._receiver.send(
                [Dispatch(n, self._url(n), identities.get(n.message_id), firsts[n.id]) for n in notices]
            )
            self._audited -= identities.keys()

    def _is_severe_enough(self, notice: Notice) -> bool:
        return notice.status == "raised" and SEVERITIES.index(notice.severity) >= SEVERITIES.index(self._least)

    def _first_revisions(self, notices: list[Notice]) -> dict[str, int]:
        """Return the revision of each finding that this destination is first sent, if it is sent any.

        That is stored before sending, since a message whose attempt fails may have arrived, or be retried later.
        """
        with self._database.read() as connection:
            firsts = first_told(connection, self._name, self._least, [notice.id for notice in notices])
        rows = []
        for n in notices:
            if self._is_severe_enough(n) and n.id not in firsts:
                firsts[n.id] = n.revision
                rows.append({"finding": n.id, "person": n.person, "revision": n.revision, "severity": n.severity})
        if rows:
            with self._database.write() as connection:
                statement = insert(connection, told).values(destination=self._name).on_conflict_do_nothing()
                connection.execute(statement, rows)
        return firsts

    def _allowed_names(self, notices: list[Notice]) -> dict[str, str]:
        """Unseal names for the destination that may have them. Each is in the audit log before it leaves."""
        with self._database.read() as connection:
            allowance = read_allowance(connection)
        if not (allowance and allowance.destination == self._name and allowance.holds(self._site)):
            return {}
        names = self._names(notices)
        if fresh := [n for n in notices if n.message_id in names and n.message_id not in self._audited]:
            with self._database.write() as connection:
                for notice in fresh:
                    detail = {"destination": self._name, "message": notice.message_id, "allowed_by": allowance.officer}
                    audit.record(connection, self._clock(), "feed", "identity.sent", notice.subject or "", **detail)
            self._audited |= names.keys()
        return names

    def _names(self, notices: list[Notice]) -> dict[str, str]:
        subjects = {notice.person for notice in notices if notice.person is not None}
        names = self._people.names(subjects) if subjects else {}
        return {n.message_id: names[n.person] for n in notices if n.person is not None and n.person in names}

    def _url(self, notice: Notice) -> str | None:
        console = self._site.access.url
        return str(console).rstrip("/") + notice.link if console and notice.link else None
