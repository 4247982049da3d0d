"""Members that upgrade one at a time, and a vocabulary that grows."""

from dataclasses import dataclass

import numpy as np
import pytest
import safetensors.numpy
from msgspec.structs import replace

from feditd.config import Site
from feditd.detector.model.model import Model
from feditd.detector.model.network import Network
from feditd.federation.coordinator.upgrades import plan_round
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages as m
from feditd.federation.protocol.terms import Terms
from feditd.federation.site.outline import create_charter, describe_outline
from feditd.federation.site.task import Learner
from feditd.service.roles.federation.tasks import choose_task
from tests.federation.release_1 import as_release_1
from tests.federation.toys import SIZE, Toy, ask, back_up, federation, membership, restore, tamper
from tests.harness import SteppedSite

STEP, MORE = 0.05, 40  # each round moves every weight by the first, and each vocabulary adds the second


def task(vocabulary=0, origin=0):
    return Toy(np.full(SIZE + MORE * max(vocabulary - 1, 0), STEP, np.float32), origin=origin)


@dataclass
class Release:
    newest: int
    origin: float = 0

    def sizes(self):
        return {vocabulary: len(task(vocabulary).step) for vocabulary in range(2, self.newest + 1)}

    def task_in(self, vocabulary):
        return task(vocabulary, self.origin)

    def extend(self, weights, vocabulary, target):
        return {"w": np.pad(weights["w"], (0, len(task(target).step) - len(weights["w"])))}

    def starter(self):
        return str(self.origin).encode()

    def can_take_starter(self):
        return True

    def take_starter(self, content):
        self.origin = float(content)
        return self.task_in(0)


class Members:
    def __init__(self, count=4, **terms):
        self.simulation = federation([task() for _ in range(count)], **terms)
        self.sites = {site.name: site for site in self.simulation.clients}

    def upgrade(self, name, newest, origin=0):
        state = self.sites[name].state if name in self.sites else None
        self.sites[name] = membership(
            self.simulation, name, task(origin=origin), state, upgrades=Release(newest, origin)
        )
        return self.sites[name]

    def upgrade_all(self, newest):
        for name in self.sites:
            self.upgrade(name, newest)

    def hold_round(self):
        outcome = self.simulation.hold_round()
        assert not outcome.failure, outcome
        return outcome.contributors

    def learned(self):
        """How many rounds each vocabulary's weights have had, which must be the same at every site."""
        (rounds,) = {tuple(np.rint(site.weights["w"][SIZE - 1 :: MORE] / STEP)) for site in self.sites.values()}
        return rounds


@pytest.mark.parametrize("encryption", ["ckks", "none"])
def test_a_federation_of_release_1_goes_on_while_members_upgrade_and_moves_on_with_the_last(encryption):
    members = Members(encryption=encryption)
    nodes, state = members.simulation.link.nodes, members.simulation.coordinator.state
    nodes |= {name: as_release_1(answer) for name, answer in nodes.items()}
    members.hold_round()

    for done, name in enumerate(list(nodes)[:3], 2):
        members.upgrade(name, 2)
        assert (len(members.hold_round()), members.learned()) == (4, (done,))
    assert [name for name, site in state.sites.items() if "has upgraded" in site.remark] == ["site-4"]

    members.upgrade("site-4", 2)
    assert (len(members.hold_round()), members.learned()) == (4, (5, 1))
    assert not any(site.remark for site in state.sites.values())


def test_upgraded_sites_go_on_under_a_coordinator_of_release_1_and_never_go_back_to_one():
    members = Members(encryption="ckks")
    members.upgrade_all(2)
    link, upgraded = members.simulation.link, dict(members.simulation.link.nodes)
    link.nodes = old = {name: as_release_1(answer) for name, answer in upgraded.items()}
    members.hold_round()
    link.nodes = upgraded
    members.hold_round()
    assert members.learned() == (2, 1)

    state = members.simulation.coordinator.state
    (reply,) = old["site-1"](m.Call(plan_round(state, 3), [], 1))
    assert "upgrade the coordinator" in reply.reason


@pytest.mark.parametrize("encryption", ["secagg", "ckks", "none"])
def test_the_vocabulary_grows_once_every_holder_has_it_even_one_that_is_away(encryption):
    members = Members(encryption=encryption)
    members.hold_round()
    for name, newest in zip(members.sites, (3, 3, 3, 2), strict=True):
        members.upgrade(name, newest)
    members.hold_round()
    del members.simulation.link.nodes["site-4"]
    members.hold_round()
    assert members.sites["site-1"].state.vocabulary == 2

    members.upgrade("site-4", 3)
    members.simulation.coordinator.poll_sites()
    del members.simulation.link.nodes["site-4"]
    members.hold_round()
    members.upgrade("site-4", 3)
    members.hold_round()

    assert members.learned() == (5, 4, 2)


def test_a_round_that_fails_does_not_move_the_vocabulary():
    members = Members(3)
    members.hold_round()
    members.upgrade_all(2)
    tamper(members.simulation, "site-1", reply=lambda r: m.Done(r.site) if isinstance(r, m.Revealed) else r)

    assert members.simulation.hold_round().failure
    members.upgrade("site-1", 1)
    members.hold_round()
    assert members.learned() == (2,)


def test_a_coordinator_can_neither_take_the_vocabulary_back_nor_ask_for_one_that_a_site_lacks():
    members = Members()
    members.hold_round()
    state = members.simulation.coordinator.state
    old = state.checkpoint
    members.upgrade_all(2)
    members.hold_round()
    site, train = members.sites["site-1"], plan_round(state, 3)

    assert "does not go back" in ask(site, replace(train, vocabulary=0, size=0)).reason
    assert "does not go back" in ask(site, m.Sync(None, replace(old, round=9, depth=9))).reason
    assert "upgrade feditd" in ask(site, replace(train, vocabulary=3)).reason
    assert "another size" in ask(site, replace(train, size=SIZE)).reason
    assert isinstance(ask(site, train), m.Advertisement)


def test_a_site_with_an_older_release_is_told_to_upgrade_and_holds_nobody_back():
    members = Members()
    members.upgrade_all(2)
    members.hold_round()
    site = members.upgrade("site-4", 1)

    assert (len(members.hold_round()), "upgrade feditd" in site.state.notice) == (3, True)
    members.upgrade("site-4", 2)
    assert (len(members.hold_round()), members.learned()) == (4, (3, 3))


def test_a_member_that_claims_release_1_cannot_hold_up_secure_aggregation():
    members = Members()
    members.simulation.link.nodes["site-4"] = as_release_1(members.sites["site-4"].answer)

    assert len(members.hold_round()) == 3


def test_a_coordinator_restored_from_before_the_vocabulary_grew_carries_on_in_the_new_one():
    members = Members()
    members.hold_round()
    backup = back_up(members.simulation)
    members.upgrade_all(2)
    members.hold_round()
    restore(members.simulation, backup)

    members.hold_round()

    assert members.learned() == (3, 2)


def test_a_newcomer_with_another_starter_is_handed_the_federations_and_keeps_it():
    members = Members(3)
    members.upgrade_all(2)
    members.hold_round()
    members.simulation.keys["newcomer"] = SiteKey(b"newcomer")
    members.upgrade_all(2)
    members.upgrade("newcomer", 2, origin=7)

    assert (len(members.hold_round()), members.learned()) == (4, (2, 2))
    newcomer = members.upgrade("newcomer", 2, origin=7)
    assert ask(newcomer, m.Census({})).identity == members.simulation.charter.identity


def test_a_newcomer_takes_no_starter_on_one_members_word():
    members = Members(3)
    members.upgrade_all(2)
    newcomer, copy = members.upgrade("newcomer", 2, origin=7), ask(members.sites["site-1"], m.CopyStarter())
    other = members.simulation.keys["site-2"].sign(m.StarterCopy("site-2", b"3"), members.simulation.charter.digest)

    for copies in ([copy, copy], [copy, replace(copy, site="site-2")], [copy, other]):
        assert "two sites" in ask(newcomer, m.TakeStarter(copies)).reason
    assert not newcomer.state.starter


def test_a_service_takes_only_the_charters_starter_and_extends_it_as_a_model_is(tmp_path, starter, request):
    site, settings = SteppedSite(tmp_path, starter), Site().model
    request.addfinalizer(site.close)
    older = Network(starter.model.card.spec, settings, seed=3, vocabulary=1).model("starter", 0.5, "a test")
    charter = create_charter("days", Learner(Network.of(older, settings)), Terms())
    upgrades = choose_task("days").part(site.runtime).follow(charter)
    head, frozen = "head.bias", next(name for name in older.weights if "lora_A" in name)
    changes = {head: older.weights[head] + 1}, {frozen: older.weights[frozen] * np.nan}, {"extra": older.weights[head]}

    for content in (b"?", Model.load().to_bytes()[1], *(safetensors.numpy.save(older.weights | c) for c in changes)):
        with pytest.raises(m.ProtocolError, match="not the federation's"):
            upgrades.take_starter(content)
    assert describe_outline(upgrades.take_starter(older.to_bytes()[1])) == charter.identity

    newest, extended = max(upgrades.sizes()), Network(older.card.spec, settings)
    extended.start_from(older)
    carried = upgrades.task_in(newest).learner.load(upgrades.extend(upgrades.task_in(0).start(), 0, newest))
    assert carried.model("global", 0.5, "").version == extended.model("global", 0.5, "").version
