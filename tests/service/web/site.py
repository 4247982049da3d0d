"""A stepped site with its web application, and people signed in to it."""

from datetime import date

import sqlalchemy as sa
from fastapi.testclient import TestClient

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.ids import finding_id
from feditd.alerts.findings.policy import Policy
from feditd.dates import to_day
from feditd.detector.scoring.reasons import Reason
from feditd.service.roles.housekeeping.role import Housekeeper
from feditd.service.supervisor import Supervisor
from feditd.service.web.app import web_app
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.credentials import issue
from feditd.service.web.auth.sign_in import SESSION_COOKIE, csrf_token
from feditd.stream.identity.pseudonyms import pseudonym
from tests.harness import SteppedSite
from tests.logs import night_leak, office_weeks

DAY_S = 86_400
PASSWORD = "correct horse battery"
SCORES = {"low": 0.51, "medium": 0.8, "high": 0.999, None: 0.1}
WHY = {"reason": "ticket 4711"}


class Client(TestClient):
    """Paths without a leading slash are the API's."""

    def request(self, method, url, **arguments):
        url = url if str(url).startswith(("/", "http")) else f"/api/v1/{url}"
        return super().request(method, url, **arguments)

    def read(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def do(self, method, path, **body):
        response = self.request(method, path, json=body)
        assert response.is_success, response.text
        return response

    def listed(self, **params):
        return self.read("incidents", **params)["incidents"]


class ConsoleSite(SteppedSite):
    def restart(self, site=None):
        super().restart(site)
        self.app = web_app(self.runtime, self.sink, Supervisor({}), api=True)
        self.housekeeper = Housekeeper(self.runtime)

    def visitor(self, **headers):
        return Client(self.app, headers=headers, follow_redirects=False)

    def hire(self, name, *roles, **given):
        add_account(self.runtime, "test", name, roles or ["analyst"], **given)
        return self.session(name)

    def session(self, name):
        with self.runtime.database.write() as connection:
            secret = issue(connection, "session", name, self.now + 9999 * DAY_S)
        client = self.visitor(**{"X-CSRF-Token": csrf_token(self.runtime, secret)})
        client.cookies.set(SESSION_COOKIE, secret)
        return client

    def token(self, session, *scopes):
        made = session.do("POST", "tokens", name="a token", scopes=scopes).json()
        return self.visitor(Authorization=f"Bearer {made['token']}")

    def sign_in(self, name, password):
        client = self.visitor()
        client.headers["X-CSRF-Token"] = client.do("POST", "session", name=name, password=password).json()["csrf_token"]
        return client

    def pseudonym(self, account):
        return pseudonym(self.person(account))

    def leak(self, account):
        """Real events, on whose last day the default rules fire whatever the model says."""
        self.send(office_weeks(account), live=False)
        self.send(night_leak(account))
        self.settle()
        return self.incident_of(account)

    def flag(self, account, day="2026-03-02", severity="medium", *, live=True, beside=None, **counts):
        """Record a finding as the scorer would. Without a severity, the day's score has fallen.

        `counts` are its reasons, and `beside` the day's other behaviours.
        """
        person, number, counts = self.person(account), to_day(date.fromisoformat(day)), counts or {"upload": 3}
        self.runtime.people.enrol({person: account})
        row = {"kind": "person", "person": person, "day": number, "learning": False, "backfill": not live}
        row |= {"score": SCORES.get(severity, 0.999), "threshold": 0.5, "model": "test"}
        if severity:
            reasons = [
                Reason(behaviour=name, text=name, weight=1 / len(counts), count=count, usual=None, technique=None)
                for name, count in counts.items()
            ]
            rules = [{"name": "night_copy", "title": "A rule", "severity": "high"}] * (severity == "critical")
            row |= {"reasons": [r.model_dump() for r in reasons], "rules": rules, "raised_on": {}}
            row["seen"] = counts | (beside or {})
        self.now += 1
        with self.runtime.database.write() as connection:
            before = connection.execute(sa.select(findings).filter_by(id=finding_id(person, number))).mappings().first()
            Policy(self.site, ["test"]).record(connection, [(before and dict(before), row)], self.now)
        return self.incident_of(account)

    def incident_of(self, account):
        numbers = {row.incident for row in self.rows(findings) if row.person == self.person(account)} - {None}
        return numbers.pop() if numbers else None

    def sweep(self, days=0):
        self.now += days * DAY_S + 3600
        self.housekeeper.step()
