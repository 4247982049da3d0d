"""A coordinator that was restored from an old copy, and attempts to roll the sites back."""

import numpy as np
import pytest
from msgspec.structs import replace

from feditd.federation.crypto.endorsements import endorse
from feditd.federation.protocol import messages as m
from tests.federation.toys import ask, back_up, federation, membership, restore, tamper, toy

MODES = pytest.mark.parametrize("encryption", ["secagg", "ckks", "none"])


def away(simulation, *names):
    return {name: simulation.link.nodes.pop(name) for name in names}


def rounds_learned(weights):
    return round(float(weights["w"].mean()) / 0.05)


@MODES
@pytest.mark.parametrize("rounds_before", [0, 1])
def test_a_restored_coordinator_takes_the_model_from_its_sites_and_brings_up_one_that_lagged(encryption, rounds_before):
    simulation = federation(encryption=encryption)
    simulation.run(rounds_before)
    backup = back_up(simulation)
    simulation.run(1)
    lagging = away(simulation, "site-4")
    simulation.run(2)
    restore(simulation, backup)
    simulation.link.nodes |= lagging

    outcome = simulation.hold_round()

    assert (outcome.round, outcome.failure, len(outcome.contributors)) == (rounds_before + 4, None, 4)
    assert {rounds_learned(site.weights) for site in simulation.clients} == {rounds_before + 4}


@MODES
def test_a_restore_does_not_let_a_revoked_site_back_in_until_it_is_invited_again(encryption):
    simulation = federation(encryption=encryption)
    simulation.run(1)
    backup = back_up(simulation)
    invitation, revoked = simulation.members.pop("site-4"), simulation.clients[3]
    simulation.run(2)
    restore(simulation, backup)

    assert simulation.hold_round().contributors == list(simulation.members) == ["site-1", "site-2", "site-3"]
    assert (revoked.state.round, revoked.state.group.epoch) == (1, 1)

    simulation.members["site-4"] = invitation
    assert len(simulation.hold_round().contributors) == 4
    assert rounds_learned(revoked.weights) == 5


def test_while_one_site_alone_knows_of_a_revocation_its_key_is_dealt_to_nobody():
    simulation = federation(5)
    simulation.run(1)
    backup = back_up(simulation)
    del simulation.members["site-5"]
    simulation.run(1)
    state, others = restore(simulation, backup), away(simulation, "site-2", "site-3", "site-4")

    assert not simulation.coordinator.poll_sites()
    assert (simulation.clients[4].state.round, "newer" in state.sites["site-1"].remark) == (1, True)
    simulation.link.nodes |= others
    assert simulation.hold_round().contributors == ["site-1", "site-2", "site-3", "site-4"]


def test_the_model_is_recovered_from_the_only_site_that_received_it():
    simulation = federation(3)
    simulation.run(1)
    backup, honest = back_up(simulation), dict(simulation.link.nodes)
    for name in ("site-2", "site-3"):
        tamper(simulation, name, request=lambda r: m.Sync(None, None) if isinstance(r, m.Sync) else r)
    simulation.run(1)
    simulation.link.nodes = honest
    restore(simulation, backup)

    assert rounds_learned(simulation.run(1)) == 3


def test_a_key_that_reached_only_one_site_is_replaced():
    simulation = federation(3)
    simulation.run(1)
    holders = simulation.coordinator.state.holders
    ask(simulation.clients[0], m.Sync(ask(simulation.clients[1], m.Deal(2, holders)).grant, None))

    simulation.coordinator.poll_sites()

    assert rounds_learned(simulation.run(1)) == 2


def test_sites_hear_of_a_round_that_the_restored_coordinator_has_no_record_of():
    simulation, log = federation(3), []
    membership(simulation, "site-1", toy(0), log=log)
    simulation.run(1)
    backup, honest = back_up(simulation), dict(simulation.link.nodes)

    def crash(request):
        if isinstance(request, m.Open):
            raise SystemExit
        return request

    tamper(simulation, "site-1", request=crash)
    with pytest.raises(SystemExit):
        simulation.run(1)
    simulation.link.nodes = honest
    restore(simulation, backup)

    assert simulation.hold_round().round == 3
    assert [(e.round, "no record" in e.detail) for e in log if e and e.outcome == "failed"] == [(2, True)]


def old_model_under_a_new_number(simulation, model):
    """What one member can make with the group key and its own signature."""
    member = simulation.clients[0]
    forged = replace(member.state.group.seal(99, model["w"], member.state.group.epoch), depth=99)
    own = endorse(forged, member.name, simulation.keys[member.name], simulation.charter)
    return replace(forged, endorsements=member.state.endorsements | {member.name: own, "nobody": own})


@MODES
def test_a_coordinator_with_one_member_cannot_hand_sites_an_old_model_or_one_of_its_own(encryption):
    simulation = federation(encryption=encryption)
    old, checkpoint = simulation.run(1), simulation.coordinator.state.checkpoint
    simulation.run(2)
    site, forged = simulation.clients[1], old_model_under_a_new_number(simulation, old)

    for attempt in (checkpoint, replace(checkpoint, depth=9), forged, replace(forged, depth=0)):
        assert isinstance(ask(site, m.Sync(None, attempt)), m.Refusal)
    assert rounds_learned(site.weights) == 3


def test_a_newcomer_takes_no_model_on_one_members_word():
    simulation = federation()
    forged = old_model_under_a_new_number(simulation, simulation.run(1))
    newcomer = membership(simulation, "site-2", toy(1))

    for attempt in (forged, replace(forged, depth=0)):
        assert isinstance(ask(newcomer, m.Sync(simulation.coordinator.state.grant, attempt)), m.Refusal)
    assert newcomer.state.round == 0


def test_one_member_cannot_mislead_the_coordinator_about_the_model_the_key_or_the_round():
    simulation = federation()
    old = simulation.run(1)
    simulation.run(1)
    forged, most = old_model_under_a_new_number(simulation, old), 2**31 - 1

    def lie(reply):
        if isinstance(reply, m.Hello):
            claims = {"epoch": most, "key": b"?", "holders": ["site-1"], "contributed": most}
            return replace(reply, round=99, depth=99, model=forged.digest, **claims)
        return m.Recalled("site-1", forged) if isinstance(reply, m.Recalled) else reply

    tamper(simulation, "site-1", reply=lie)
    outcome = simulation.hold_round()

    assert (outcome.round, outcome.failure, len(simulation.members)) == (3, None, 4)
    assert (rounds_learned(simulation.clients[1].weights), simulation.coordinator.state.epoch) == (3, 2)


def test_rounds_among_sites_that_were_kept_behind_do_not_replace_a_model_that_has_had_more():
    simulation = federation(6)
    simulation.run(1)
    backup, behind = back_up(simulation), away(simulation, "site-4", "site-5", "site-6")
    simulation.run(3)
    ahead, state = away(simulation, "site-1", "site-2", "site-3"), restore(simulation, backup)
    simulation.link.nodes |= behind
    state.rounds[-1] = replace(state.rounds[-1], round=50)
    simulation.run(1)

    assert "stale" in ask(simulation.clients[0], m.Sync(None, state.checkpoint)).reason
    simulation.link.nodes |= ahead
    assert len(simulation.hold_round().contributors) == 6
    assert {rounds_learned(site.weights) for site in simulation.clients} == {5}


def test_a_newcomer_gets_a_model_whose_signers_have_left():
    simulation = federation(5)
    simulation.coordinator.poll_sites()
    absent = away(simulation, "site-4", "site-5")
    model = simulation.run(1)
    simulation.link.nodes |= absent
    simulation.coordinator.poll_sites()
    for name in ("site-1", "site-2", "site-3"):
        del simulation.members[name], simulation.keys[name]
    newcomer = membership(simulation, "site-6", toy(5))
    for site in simulation.clients[3:]:
        membership(simulation, site.name, toy(0), site.state)

    assert len(simulation.coordinator.poll_sites()) == 3
    assert np.array_equal(newcomer.weights["w"], model["w"])
