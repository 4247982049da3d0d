"""A service's part in rounds, with calls in place of the network."""

import json

import numpy as np
import pytest

from feditd.config import Site
from feditd.config.runtime import ModelSettings
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.detector.training.simulated import examples_of
from feditd.errors import StaleOwnerError
from feditd.federation.aggregation.updates import flatten
from feditd.federation.coordinator.coordinator import Coordinator, CoordinatorState, Schedule
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.protocol.links import Member
from feditd.federation.protocol.terms import Terms, choose_terms
from feditd.federation.simulation.rounds import LocalLink
from feditd.federation.site.membership import own_key
from feditd.federation.site.outline import create_charter
from feditd.federation.site.rounds import read_overviews
from feditd.federation.site.task import Learner
from feditd.learning.model_store import Shadow
from feditd.service.roles.federation.role import FederationConnection, membership_of
from feditd.service.roles.federation.tasks import choose_task
from feditd.storage.audit import audit
from feditd.storage.database import settings
from tests.federation.sites import labelled_site
from tests.logs import office_weeks


class Federation:
    """Two sites with labels, and one without."""

    def __init__(self, folder, starter, database=None, **terms):
        charter = create_charter("days", choose_task("days").outline(Site()), choose_terms(cohort=2, steps=1, **terms))
        self.store, self.link = CoordinatorStore.create(folder / "office", "127.0.0.1:8471", charter), LocalLink()
        self.sites = {
            name: labelled_site(folder / name, starter, labels, database=database if name == "a" else None)
            for name, labels in (("a", 3), ("b", 2), ("unlabelled", 0))
        }
        self.peers = {name: own_key(site.runtime.keys).public for name, site in self.sites.items()}
        self.federating = {}
        for name, site in self.sites.items():
            membership_of(site.runtime, "days").join(self.store.invite(name, Member(self.peers[name])))
            self.restart(name)
        self.coordinator = Coordinator(
            charter, Schedule(), self.link, self.store.members, CoordinatorState(), self.store.save
        )

    def restart(self, name, **keys):
        (site := self.sites[name]).restart(Site(federation={"peers": self.peers, **keys}))
        self.federating[name] = FederationConnection(site.runtime, "days")
        self.link.nodes[name] = self.federating[name].connect(membership_of(site.runtime, "days").invitation())

    def hold_round(self):
        return self.coordinator.hold_round(self.coordinator.poll_sites())

    def overview(self, name):
        self.federating[name].follow_adoptions()
        with self.sites[name].runtime.database.read() as connection:
            return read_overviews(connection)[0]


@pytest.fixture
def federate(tmp_path, starter):
    made = []
    yield lambda **given: made.append(Federation(tmp_path, starter, **given)) or made[0]
    for site in made[0].sites.values():
        site.close()


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_site_sees_what_left_it_and_what_became_of_the_model(federate, request, starter, database):
    federation = federate(database=request.getfixturevalue("postgres").new_database() if database != "sqlite" else None)
    site = federation.sites["a"]
    for _ in range(3):
        assert federation.hold_round().contributors == ["a", "b"]
    third, second, first = federation.overview("a").rounds
    registry = site.runtime.registry
    assert (registry.active_version(), registry.entry(third.model).layer) == (starter.model.version, "global")

    for entry, passed in ((second, False), (third, True)):
        card = starter.model.card.model_copy(update={"layer": "personal", "trained_on": entry.model})
        registry.submit(personal := Model(card, starter.model.weights), "trainer", base=entry.model)
        verdict = {"passed": passed, "checks": []}
        registry.record_verdict(personal.version, starter.model.version, verdict, Shadow(after=0))
    registry.promote(personal.version, "sam")

    assert [entry.adoption for entry in federation.overview("a").rounds] == ["adopted", "refused", "skipped"]
    assert (first.mode, first.outcome, first.sites, first.weight, first.bytes_sent > 10**5) == (
        "secagg",
        "agreed",
        2,
        1,
        True,
    )
    reason = f"Model {personal.version}, made from it, scores this site's days."
    records = [(row.action, json.loads(row.detail)) for row in site.rows(audit) if row.subject == "round 3"]
    assert sum(detail.get("bytes_sent", 0) for _, detail in records) == third.bytes_sent
    assert records[-1] == ("round.adoption", {"model": third.model, "adoption": "adopted", "reason": reason})
    receiver = federation.overview("unlabelled").rounds[0]
    assert (receiver.model, receiver.weight) == (third.model, None)
    assert (third.summary, receiver.summary) == (
        "A model was agreed from 2 sites' updates. This site sent one.",
        "A model was agreed from 2 sites' updates. This site only received it.",
    )


def test_a_site_without_labels_takes_part_once_it_has_history(federate):
    federation = federate(encryption="none")
    assert federation.hold_round().contributors == ["a", "b"]

    federation.sites["unlabelled"].send([one for n in range(8) for one in office_weeks(f"staff{n}", weeks=6)])
    federation.sites["unlabelled"].settle()

    assert federation.hold_round().contributors == ["a", "b", "unlabelled"]


def test_the_group_key_is_sealed_at_rest_and_spent_privacy_outlasts_restarting_and_rejoining(federate):
    federation = federate(noise=2)
    federation.hold_round()
    site = federation.sites["a"]
    membership = membership_of(site.runtime, "days")
    assert not any(membership.load_state().group.seeds[1] in row.value for row in site.rows(settings))

    invitation = membership.invitation()
    membership.leave()
    with pytest.raises(StaleOwnerError):
        federation.hold_round()
    membership.join(invitation)
    federation.restart("a", epsilon=3)

    assert "privacy budget of 3" in federation.coordinator.poll_sites()["a"].abstains
    assert federation.overview("a").epsilon == pytest.approx(2.2, abs=0.1)


def test_training_starts_from_the_weights_given_and_fedprox_keeps_it_near_them(starter, company):
    learner, examples = Learner(Network.of(starter.model, ModelSettings())), examples_of(company)
    start = learner.start()

    free, held, again = (learner.train(start, examples, Terms(steps=8, proximal=mu), 0) for mu in (0, 100, 0))

    assert free.keys() == start.keys() != starter.model.weights.keys()
    assert np.array_equal(flatten(free), flatten(again))
    assert np.linalg.norm(flatten(held) - flatten(start)) < np.linalg.norm(flatten(free) - flatten(start)) / 2
