"""A stepped site whose feeds the test fills and empties."""

from contextlib import contextmanager, suppress

from feditd.alerts.feeds.notices import Notice, announce
from feditd.alerts.feeds.outbox import backlog
from feditd.alerts.privacy.disclosure import allow_identities
from feditd.config import Site
from feditd.errors import UnavailableError
from feditd.service.roles.feed import feed_role, open_delivery
from feditd.service.supervisor import Supervisor
from tests.harness import SteppedSite

SECRET = "a-secret-for-the-tests"


def webhook(receiver, **keys):
    return {"kind": "webhook", "url": receiver.url, "secret": {"env": "FEED_SECRET"}, **keys}


class FeedingSite(SteppedSite):
    def use(self, **feeds):
        self.restart(Site(feeds=feeds, access={"url": "https://soc.example"}))

    def tell(self, *names, **fields):
        """Announce a notice for each name, such as a-1 for the first revision of a."""
        fields = {"kind": "insider", "title": "Leak", "severity": "high", "at": self.now} | fields
        notices = [Notice(id=name[:-2], revision=name[-1], **fields) for name in names]
        with self.runtime.database.write() as connection:
            announce(connection, self.runtime.destinations, notices)

    def deliver(self, attempts=10):
        for name in self.runtime.destinations:
            with open_delivery(self.runtime, name) as feed_delivery:
                for _ in range(attempts):
                    with suppress(UnavailableError):
                        feed_delivery.delivery.step()

    def backlog(self):
        with self.runtime.database.read() as connection:
            return {row.destination: (row.waiting, row.refused, row.fault) for row in backlog(connection)}

    def allow(self, name):
        with self.runtime.database.write() as connection:
            allow_identities(connection, self.site, name, "pat", "to correlate", self.now)

    @contextmanager
    def feeding(self):
        supervisor = Supervisor({"feed": feed_role(self.runtime)})
        supervisor.start()
        try:
            yield supervisor
        finally:
            supervisor.stop()
