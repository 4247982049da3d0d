import hashlib
import zlib

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace
from pydantic import ValidationError

from feditd.federation.aggregation.modes import mode_of
from feditd.federation.aggregation.updates import unit
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.relay import Relay
from feditd.federation.coordinator.state import CoordinatorState, Schedule
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Member
from feditd.federation.protocol.terms import Terms
from feditd.federation.simulation.rounds import LocalLink, Simulation, agree
from feditd.federation.site import client
from feditd.federation.site.state import RoundRecord
from tests.federation.toys import SIZE, Toy, ask, federation, membership, overhear, tamper, toy

MODES = pytest.mark.parametrize("encryption", ["secagg", "ckks", "none"])
ENCRYPTED = pytest.mark.parametrize("encryption", ["secagg", "ckks"])


@pytest.mark.parametrize("encryption", ["secagg", "ckks", "paillier", "none"])
def test_the_model_moves_by_the_capped_weighted_mean(encryption):
    sites = [toy(0, 100, count=100), toy(1, 100, count=500), toy(2, 100, count=10**9), toy(3, 100, count=0)]
    simulation = federation(sites, encryption=encryption)

    simulation.run(2)

    expected = 2 * np.average([site.step for site in sites[:3]], axis=0, weights=[100, 500, 1000])
    for site in simulation.clients:
        assert np.abs(site.weights["w"] - expected).max() < (5 if encryption == "secagg" else 2) * unit(Terms())
    assert len({site.state.digest for site in simulation.clients}) == 1


def test_only_the_sample_trains_and_everyone_gets_the_model():
    simulation = Simulation("toy", [toy(seed) for seed in range(8)], Terms(), sample=3)

    drawn = [tuple(simulation.hold_round().contributors) for _ in range(4)]

    assert {len(sites) for sites in drawn} == {3}
    assert len(set(drawn)) > 1
    assert {site.state.round for site in simulation.clients} == {4}


@ENCRYPTED
def test_nothing_that_the_coordinator_handles_holds_a_key_or_the_model(encryption):
    simulation = federation(encryption=encryption)
    seen = overhear(simulation)
    simulation.run(1)

    handled, memory = messages.encode([seen, simulation.coordinator.state]), simulation.clients[0].state
    assert encryption == "secagg" or memory.group.secret[-5000:-4968] not in handled
    assert memory.group.seeds[1] not in handled
    assert memory.model[:32] not in handled


@pytest.mark.parametrize("encryption", ["ckks", "none"])
def test_without_masks_a_coordinator_with_one_members_key_reads_each_update(encryption):
    simulation = federation(encryption=encryption)
    seen = overhear(simulation)
    simulation.run(1)
    train = next(message for message in seen if isinstance(message, messages.Train))
    update = next(message for message in seen if isinstance(message, messages.Update) and message.site == "site-2")

    single = messages.Open(train, update.receipts, update.payload)
    read = mode_of(simulation.charter, train).open(single, simulation.clients[0].state.group)

    assert np.abs(read * unit(Terms()) - toy(1).step).max() < unit(Terms())


def forged(simulation, payload=None, sign=True, **changes):
    seen = overhear(simulation)

    def change(reply):
        if not isinstance(reply, messages.Update):
            return reply
        train = getattr(seen[-2], "train", seen[-2])
        content = payload(reply.payload) if payload else reply.payload
        receipt = replace(reply.receipts[0], **changes)
        if sign:
            receipt = replace(receipt, payload_hash=hashlib.sha256(content).digest())
            receipt = simulation.keys[reply.site].sign(receipt, simulation.charter.scope(train))
        return messages.Update(reply.site, [receipt], content)

    return change


@MODES
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"payload": lambda p: b"nonsense"}, "malformed|size"),
        ({"payload": lambda p: p[:-9]}, "malformed|size"),
        ({"payload": lambda p: p + p}, "malformed|size"),
        ({"payload": lambda p: zlib.compress(bytes(10**7))}, "malformed|size"),
        ({"payload": lambda p: p[::-1], "sign": False}, "not the one that was signed"),
        ({"weight": 0}, "weight"),
        ({"weight": 101}, "weight"),
        ({"weight": 7, "sign": False}, "not signed"),
        ({"site": "site-2"}, "not signed"),
        ({"round": 0}, "stale"),
        ({"base": b"older"}, "stale"),
    ],
)
def test_the_coordinator_refuses_a_bad_update_and_goes_on_without_it(encryption, fault, reason):
    simulation = federation(encryption=encryption)
    tamper(simulation, "site-1", reply=forged(simulation, **fault))

    outcome = simulation.hold_round()

    assert (outcome.failure, outcome.contributors) == (None, ["site-2", "site-3", "site-4"])
    assert any(word in outcome.refusals["site-1"] for word in reason.split("|"))
    assert simulation.clients[0].state.notice == outcome.refusals["site-1"]


@MODES
def test_a_site_whose_training_gives_nan_sends_nothing(encryption):
    outcome = federation([Toy(np.full(SIZE, np.nan)), *map(toy, range(3))], encryption=encryption).hold_round()

    assert (outcome.failure, outcome.refusals) == (None, {"site-1": "training gave numbers that are not finite"})


@ENCRYPTED
def test_an_unclipped_update_is_refused_by_whoever_can_see_it(monkeypatch, encryption):
    clear, encrypted = (federation([toy(9), *map(toy, range(3))], encryption=e) for e in ("none", encryption))
    good = encrypted.run(1)
    honest = client.prepare
    oversized = iter([True, False, False, False] * 2)
    monkeypatch.setattr(client, "prepare", lambda *a: np.full(SIZE, 30_000) if next(oversized) else honest(*a))

    assert clear.hold_round().refusals == {"site-1": "the update is longer than the terms allow"}
    outcome = encrypted.hold_round()

    assert outcome.failure == "only 0 of 4 sites accepted the sum"
    assert "too long" in outcome.refusals["site-2"]
    assert np.array_equal(encrypted.clients[1].weights["w"], good["w"])


@ENCRYPTED
@pytest.mark.parametrize(
    ("listed", "reason"),
    [(slice(4), "not the listed sites' sum"), (slice(1), "the sum comes from 1 sites")],
)
def test_sites_reject_a_sum_that_singles_one_out(encryption, listed, reason):
    simulation, updates = federation(encryption=encryption), []
    tamper(simulation, "site-1", reply=lambda r: (isinstance(r, messages.Update) and updates.append(r)) or r)

    def single_out(request):
        if isinstance(request, messages.Open):
            return replace(request, payload=updates[0].payload, receipts=request.receipts[listed])
        return request

    for name in simulation.members:
        tamper(simulation, name, request=single_out)
    outcome = simulation.hold_round()

    assert reason in outcome.refusals["site-3"]
    assert {site.state.round for site in simulation.clients} == {0}


def test_a_round_without_a_quorum_changes_nothing():
    simulation = federation(8)
    for name in list(simulation.members)[:5]:
        tamper(simulation, name, reply=lambda r: messages.Done(r.site) if isinstance(r, messages.Update) else r)

    assert simulation.hold_round().failure == "3 of 8 sites contributed, which is no quorum"
    assert simulation.coordinator.state.checkpoint is None


@ENCRYPTED
def test_a_site_neither_trains_twice_for_a_round_nor_goes_back(encryption):
    simulation = federation(encryption=encryption)
    simulation.run(1)
    old = simulation.coordinator.state.checkpoint
    simulation.run(1)
    site = simulation.clients[0]
    train = messages.Train(3, 1, site.state.digest, b"", depth=3)

    replies = [ask(site, r) for r in (train, train, messages.Sync(None, old))]

    assert isinstance(replies[0], messages.Update | messages.Advertisement)
    assert "already contributed" in replies[1].reason
    assert "stale" in replies[2].reason


@pytest.mark.parametrize(
    ("fields", "part"),
    [
        ({"identity": {"backbone": "other", "vocabulary": "1"}}, "backbone"),
        ({"identity": {"backbone": "tiny", "vocabulary": "2"}}, "vocabulary"),
        ({"origin": 1}, "starter"),
    ],
)
def test_a_site_built_otherwise_is_refused_with_the_reason(fields, part):
    simulation = federation([*map(toy, range(3)), toy(3, **fields)])

    assert simulation.hold_round().contributors == ["site-1", "site-2", "site-3"]
    assert simulation.clients[3].state.notice.startswith(f"refused: its {part} is")
    assert simulation.clients[3].state.group is None


def test_a_newcomer_gets_the_key_and_the_model_only_once_everyone_has_verified_it():
    simulation = federation(3)
    model = simulation.run(1)
    late = membership(simulation, "a-late-one", toy(9, count=0))

    assert len(simulation.coordinator.poll_sites()) == 3
    assert late.state.group is None
    assert "federation.peers" in late.state.notice

    for site in simulation.clients:
        membership(simulation, site.name, toy(0), site.state)
    assert len(simulation.coordinator.poll_sites()) == 4
    assert np.array_equal(late.weights["w"], model["w"])


def test_a_coordinator_cannot_have_the_key_dealt_to_itself_or_deal_its_own():
    simulation, intruder = federation(3), SiteKey(b"the coordinator")
    site = simulation.clients[0]
    deal = messages.Deal(1, {"site-1": simulation.keys["site-1"].public, "site-2": intruder.public})
    grant = client.group_key.deal(deal, simulation.charter, "site-2", intruder, None)

    for request in (deal, messages.Sync(grant, None)):
        assert "site-2" in ask(site, request).reason
    assert site.state.group is None


def test_revoking_a_site_renews_the_key():
    simulation = federation()
    simulation.run(1)
    del simulation.members["site-4"]
    simulation.run(1)

    kept, revoked = simulation.clients[0].state, simulation.clients[3].state
    assert (kept.round, kept.group.epoch, revoked.round) == (2, 2, 1)
    assert kept.group.seeds[2] not in revoked.group.seeds.values()
    with pytest.raises(messages.ProtocolError):
        revoked.group.open(simulation.coordinator.state.checkpoint, SIZE)


@pytest.mark.parametrize("saves", range(1, 7))
def test_the_coordinator_goes_on_from_whichever_write_it_died_at(saves):
    simulation, disk = federation(3), []

    def save(state):
        disk.append(messages.encode(state))
        if len(disk) == saves:
            raise SystemExit

    def start(state):
        members = simulation.members
        simulation.coordinator = Coordinator(
            simulation.charter, Schedule(), simulation.link, lambda: members, state, save
        )

    start(CoordinatorState())
    with pytest.raises(SystemExit):
        simulation.run(2)
    start(msgspec.msgpack.decode(disk[-1], type=CoordinatorState))
    model = simulation.run(1)

    agreed = sum(not outcome.failure for outcome in simulation.coordinator.state.rounds)
    assert np.allclose(model["w"], agreed * np.mean([toy(seed).step for seed in range(3)], axis=0), atol=1e-3)


@MODES
def test_sites_behind_a_relay_count_one_by_one_and_give_the_same_model(encryption):
    flat, tiered = federation(3, encryption=encryption), federation(3, encryption=encryption)
    below = LocalLink({name: tiered.link.nodes.pop(name) for name in ("site-1", "site-2")})
    tiered.members |= {name: replace(tiered.members[name], via="relay") for name in below.nodes}
    tiered.members["relay"] = Member(SiteKey(b"relay").public, address="relay.example:9092")
    tiered.link.nodes["relay"] = Relay(tiered.charter, below).answer

    assert np.abs(tiered.run(1)["w"] - flat.run(1)["w"]).max() <= 1.01 * unit(Terms())
    del below.nodes["site-1"]
    assert tiered.hold_round().failure.startswith("2 of 2 sites")
    del tiered.members["site-1"], tiered.members["site-2"]
    tiered.coordinator.poll_sites()
    assert below.admitted == {}


def test_every_site_hears_why_a_round_failed_and_one_that_was_away_hears_when_it_is_back():
    simulation, logs = federation(5, cohort=4), {f"site-{number}": [] for number in range(1, 6)}
    sites = {name: membership(simulation, name, toy(0), log=log) for name, log in logs.items()}
    simulation.run(1)
    del simulation.link.nodes["site-5"]
    membership(simulation, "site-4", Toy(np.full(SIZE, np.nan)), sites["site-4"].state, logs["site-4"])
    cause = simulation.hold_round().failure

    assert logs["site-1"][-1] == RoundRecord(2, "failed", cause)
    assert cause == "3 of 4 sites trained, and the terms ask for 4"
    assert [e for e in logs["site-4"] if e][-1] == RoundRecord(
        2, "rejected", "training gave numbers that are not finite"
    )

    membership(simulation, "site-4", toy(0), sites["site-4"].state)
    simulation.run(2)
    simulation.link.nodes["site-5"] = sites["site-5"].answer
    for _ in range(2):
        simulation.coordinator.poll_sites()

    ends = [(entry.round, entry.outcome, entry.detail) for entry in logs["site-5"] if entry and entry.round > 1]
    assert ends == [(2, "failed", cause), (3, "missed", ""), (4, "agreed", "")]


def test_a_site_whose_update_was_left_out_of_an_agreed_round_hears_why():
    simulation, log = federation(), []
    membership(simulation, "site-1", toy(0), log=log)
    tamper(simulation, "site-1", reply=forged(simulation, weight=101))

    simulation.run(1)

    (agreed,) = (entry for entry in log if entry and entry.outcome == "agreed")
    assert agreed.detail == "this site's update was left out: the weight of site-1 is 101, and not 1 to 100"


def test_the_privacy_budget_holds_across_a_restart():
    simulation, log = federation(noise=2), []
    site = membership(simulation, "site-1", toy(0, count=5), log=log, epsilon=3.5)
    simulation.run(1)
    site = membership(simulation, "site-1", toy(0, count=5), site.state, log=log, epsilon=3.5)
    simulation.run(3)

    sent = [entry for entry in log if entry and entry.outcome == "sent"]
    assert [(entry.round, round(entry.epsilon, 1), entry.weight) for entry in sent] == [(1, 2.2, 100), (2, 3.2, 100)]
    assert site.state.round == 4
    assert "privacy budget" in simulation.coordinator.state.sites["site-1"].remark


@pytest.mark.parametrize("rule", ["trimmed-mean", "median", "multi-krum", "robust-rate"])
def test_robust_rules_withstand_two_of_ten_and_exclude_encryption(rule):
    sites = [*map(toy, range(8)), *(Toy(-9 * toy(seed).step) for seed in (8, 9))]

    assert federation(sites, encryption="none").run(1)["w"].mean() < 0
    if rule != "robust-rate":
        assert federation(sites, encryption="none", rule=rule).run(1)["w"].mean() > 0.04
    with pytest.raises(ValidationError, match="excludes encryption"):
        Terms(rule=rule)


def test_the_robust_rate_reverses_what_only_the_hostile_agree_on():
    signs = np.where(np.arange(10) % 2, 0.01, -0.01)
    sites = [Toy(np.array([0.1, 0.5 if number < 2 else sign], np.float32)) for number, sign in enumerate(signs)]

    assert federation(sites, encryption="none", rule="robust-rate").run(1)["w"] == pytest.approx([0.1, -0.1], abs=1e-3)


def test_sites_agree_on_statistics():
    agreed = agree([{"mean": np.array([1.0, 10])}, {"mean": np.array([5.0, 30])}], [300, 100], bound=50)

    assert agreed["mean"] == pytest.approx([2, 15], abs=0.1)
