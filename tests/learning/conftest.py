import pytest

from feditd.alerts.findings.labels import set_label, undo_label
from feditd.dates import to_day
from feditd.detector.evaluation.gate import GateResult, judge
from feditd.detector.model.model import Model
from feditd.learning.trainer import Trainer
from tests.harness import SteppedSite


def lenient(*arguments):
    checks = judge(*arguments).checks
    return GateResult(passed=all(check.passed is not False for check in checks), checks=checks)


class LearningSite(SteppedSite):
    @property
    def registry(self):
        return self.runtime.registry

    def states(self):
        return {entry.version: entry.state for entry in self.registry.entries()}

    def label(self, account, day, verdict, reason="as the logs show"):
        person = self.person(account)
        seal = self.runtime.people.seals([person])[person]
        with self.runtime.database.write() as connection:
            set_label(connection, seal, person, to_day(day), verdict, reason, "sam", self.now)

    def undo(self, account, day):
        with self.runtime.database.write() as connection:
            return undo_label(connection, self.person(account), to_day(day), "sam", self.now)

    def work(self):
        """Do every job of the trainer that is due, and return their kinds."""
        self.settle()
        trainer = Trainer(self.runtime.shards, self.registry, self.site)
        return [job.kind for job in iter(trainer.step, None)]


@pytest.fixture
def site(request, tmp_path, starter, monkeypatch):
    """Its few days could never satisfy the gate, so the trainer goes by the checks that can run."""
    monkeypatch.setattr("feditd.learning.trainer.judge", lenient)
    on_postgres = getattr(request, "param", None) == "postgres"
    database = request.getfixturevalue("postgres").new_database() if on_postgres else None
    site = LearningSite(tmp_path / "data", starter, database=database)
    site.registry.adopt(starter.model)
    yield site
    site.close()


@pytest.fixture
def variant(starter):
    """Make a model that differs from the starter in its card, and perhaps in its weights."""

    def make(weights=None, **card):
        model = starter.model
        card = model.card.model_copy(update={"layer": "personal", **card})
        return Model(card, weights or model.weights)

    return make
