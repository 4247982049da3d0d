"""Secure aggregation: what it survives, and what a coordinator with one member can and cannot learn."""

from collections import defaultdict

import numpy as np
import pytest
from Crypto.Util.number import isPrime
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from feditd.detector.model.model import Model
from feditd.federation.aggregation.modes import Masked
from feditd.federation.aggregation.ring import STEP, Ring
from feditd.federation.aggregation.updates import LARGEST, unit
from feditd.federation.coordinator.upgrades import plan_round
from feditd.federation.crypto import shamir
from feditd.federation.crypto.masks import Mask, Roster, expand, threshold
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages as m
from feditd.federation.protocol.terms import MOST_SITES_IN_A_ROUND, Terms
from tests.federation.toys import SIZE, Toy, ask, federation, membership, overhear, tamper, toy

SEEDED = settings(max_examples=40, deadline=None, derandomize=True)
STEPS = [m.Train, m.ShareKeys, m.MaskUpdate, m.Confirm, m.Unmask, m.Open, m.Keep, m.Sync]
CLOSE = 8 * unit(Terms())
MEMBER = "site-1"  # works with the coordinator


def mean_step(names):
    return np.mean([toy(int(name.removeprefix("site-")) - 1).step for name in names], axis=0)


def drop_out(simulation, names, step):
    """From this step on, the sites answer nothing."""
    gone = set()
    for name in names:

        def answer(call, name=name, honest=simulation.link.nodes[name]):
            if isinstance(call.request, step):
                gone.add(name)
            return [] if name in gone else honest(call)

        simulation.link.nodes[name] = answer


class Attack:
    """A coordinator that takes a round's steps by hand, and holds all of one member's secrets."""

    def __init__(self, count):
        self.simulation = federation(count)
        self.simulation.coordinator.poll_sites()
        self.sites = {site.name: site for site in self.simulation.clients}
        self.train = plan_round(self.simulation.coordinator.state, 1)
        self.scope = self.simulation.charter.scope(self.train)
        self.advertised = {name: ask(site, self.train) for name, site in self.sites.items()}
        self.roster = Roster(list(self.advertised.values()), 3, self.scope)
        self.sealed = {}

    def share(self, name, advertisements=None):
        reply = ask(self.sites[name], m.ShareKeys(1, list(advertisements or self.advertised.values())))
        self.sealed[name] = getattr(reply, "sealed", {})
        return reply

    def mask(self, name, senders=None):
        shares = {sender: self.sealed[sender][name] for sender in senders or self.sealed if sender != name}
        train = replace(self.train, total_weight=self.roster.total_weight)
        return ask(self.sites[name], m.MaskUpdate(train, {name: shares}))

    def collect(self):
        for name in self.sites:
            self.share(name)
        return {name: self.mask(name) for name in self.sites}

    def confirm(self, names, survivors):
        """Return the signatures that the sites give, and the member's, which signs anything."""
        replies = [ask(self.sites[name], m.Confirm(1, sorted(survivors))) for name in names if name != MEMBER]
        own = self.simulation.keys[MEMBER].sign(self.roster.survivors(MEMBER, survivors), self.scope)
        return {r.site: r.signature for r in [*replies, own] if not isinstance(r, m.Refusal)}

    def unmask(self, name, signatures):
        return ask(self.sites[name], m.Unmask(1, signatures))


@SEEDED
@given(st.binary(min_size=32, max_size=32), st.integers(2, 40), st.randoms(use_true_random=False))
def test_any_threshold_of_shares_gives_the_secret_and_one_fewer_does_not(secret, count, rng):
    needed = rng.randint(2, count)
    shares, positions = shamir.split(secret, needed, count), rng.sample(range(count), needed)

    assert shamir.combiner(positions)([shares[at] for at in positions]) == secret
    assert shamir.combiner(positions[1:])([shares[at] for at in positions[1:]]) != secret
    assert not set(shares) & set(shamir.split(secret, needed, count))


def test_shares_are_in_a_field_and_masks_are_the_key_stream_of_aes_256():
    assert isPrime(shamir.PRIME)
    assert expand(bytes(32), 4).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_the_threshold_allows_for_one_member_and_from_four_sites_for_a_third_dropping_out():
    for sites in range(3, MOST_SITES_IN_A_ROUND + 1):
        assert 2 * threshold(sites, 3) > sites + 1
        assert sites - threshold(sites, 3) == (sites // 3 if sites > 3 else 0)
    assert threshold(10, 9) == 9


@SEEDED
@given(st.integers(1, 5000), st.sampled_from(["spike", "flat", "random"]), st.integers(0, 1000))
def test_an_update_of_the_greatest_length_fits_the_ring_whatever_its_shape(size, shape, seed):
    rng = np.random.default_rng(seed)
    vector = {"spike": np.arange(size) == seed % size, "flat": np.ones(size), "random": rng.normal(size=size)}[shape]
    vector, ring = vector * LARGEST / np.linalg.norm(vector), Ring(size, LARGEST, seed)

    back = ring.decode(ring.unpack(ring.pack(ring.encode(vector, seed))))

    assert np.linalg.norm(back - vector) <= STEP * np.sqrt(size)


def test_ten_sites_and_ten_rounds_of_the_starters_size_send_at_most_40_mb():
    size = sum(part.size for name, part in Model.load().weights.items() if "lora_A" not in name)
    sites = [Toy(np.random.default_rng(seed).normal(0, 0.01, size).astype(np.float32)) for seed in range(10)]
    simulation = federation(sites)

    model = simulation.run(1)  # which also deals the group key, and so sends the most

    assert 10 * simulation.traffic <= 40e6
    assert np.std(model["w"] - np.mean([site.step for site in sites], axis=0)) < unit(Terms())


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("count", [4, 6, 10])
def test_a_round_survives_a_third_of_the_sites_dropping_out_at_any_step(count, step):
    simulation = federation(count)
    names, honest = list(simulation.members), dict(simulation.link.nodes)
    present = simulation.coordinator.poll_sites()
    drop_out(simulation, gone := names[1::3][: count // 3], step)

    outcome = simulation.coordinator.hold_round(present)
    simulation.link.nodes = honest
    simulation.coordinator.poll_sites()

    in_time = STEPS.index(step) > STEPS.index(m.MaskUpdate)
    assert (outcome.failure, set(outcome.contributors)) == (None, set(names) - set(() if in_time else gone))
    for site in simulation.clients:
        assert np.abs(site.weights["w"] - mean_step(outcome.contributors)).max() < CLOSE


def test_a_third_may_fail_to_train_and_a_third_of_the_rest_may_leave_at_different_steps():
    simulation = federation(18)
    names, present = list(simulation.members), simulation.coordinator.poll_sites()
    drop_out(simulation, names[12:], m.Train)
    for name, step in zip(names[8:12], STEPS[1:5], strict=True):
        drop_out(simulation, [name], step)

    outcome = simulation.coordinator.hold_round(present)

    assert set(outcome.contributors) == {*names[:8], *names[10:12]}
    assert np.abs(simulation.clients[0].weights["w"] - mean_step(outcome.contributors)).max() < CLOSE


@pytest.mark.parametrize("step", STEPS[1:5])
def test_when_more_drop_out_the_round_fails_and_the_next_goes_on_without_them(step):
    simulation = federation(10)
    drop_out(simulation, list(simulation.members)[6:], step)

    assert simulation.hold_round().failure.endswith("and secure aggregation needs 7")
    assert {site.state.round for site in simulation.clients} == {0}
    assert np.abs(simulation.run(1)["w"] - mean_step(list(simulation.members)[:6])).max() < CLOSE


@pytest.mark.parametrize("step", STEPS[1:5])
def test_a_site_that_restarts_within_a_round_has_dropped_out_and_cannot_be_asked_again(step):
    simulation = federation()
    site, restarted = simulation.clients[3], []

    def answer(call):
        if isinstance(call.request, step):
            restarted.append(membership(simulation, site.name, toy(3), site.state))
        return (restarted or [site])[0].answer(call)

    simulation.link.nodes[site.name] = answer
    train = plan_round(simulation.coordinator.poll_sites() and simulation.coordinator.state, 1)
    outcome = simulation.hold_round()

    assert (outcome.failure, "it restarted" in outcome.refusals[site.name]) == (None, True)
    assert restarted[0].state.round == 1
    assert "already contributed" in ask(membership(simulation, site.name, toy(3), site.state), train).reason


def opened_by_member(simulation, train, payload, receipts):
    """What the member's group key makes of a payload, as steps of the weights."""
    ring, group = Masked(simulation.charter, train).ring, simulation.clients[0].state.group
    padded = ring.unpack(payload) - sum(group.pad(receipt, ring.length) for receipt in receipts)
    padded[SIZE:] = 0
    return ring.decode(padded) * unit(Terms()) * train.total_weight / sum(receipt.weight for receipt in receipts)


def test_a_coordinator_with_a_members_keys_reads_the_sum_and_no_update():
    simulation = federation(5)
    seen = overhear(simulation)
    simulation.run(1)
    total = next(message for message in seen if isinstance(message, m.Open))
    ring, order = Masked(simulation.charter, total.train).ring, sorted(simulation.members)
    revealed = {message.site: message.shares for message in seen if isinstance(message, m.Revealed)}

    assert (
        np.abs(opened_by_member(simulation, total.train, total.payload, total.receipts) - mean_step(order)).max()
        < CLOSE
    )
    for update in (message for message in seen if isinstance(message, m.Update)):
        own_seed = shamir.combiner(range(5))([revealed[holder][update.site] for holder in order])
        best = opened_by_member(
            simulation, total.train, ring.add_masks(update.payload, [Mask(-1, own_seed)]), update.receipts
        )
        assert np.std(best - mean_step([update.site])) > 100 * np.abs(mean_step([update.site])).mean()


def test_a_coordinator_alone_cannot_read_the_sum_that_it_unmasks():
    simulation = federation()
    seen = overhear(simulation)
    simulation.run(1)
    total = next(message for message in seen if isinstance(message, m.Open))
    ring = Masked(simulation.charter, total.train).ring

    guess = ring.decode(np.pad(ring.unpack(total.payload)[:SIZE], (0, ring.length - SIZE))) * unit(Terms())

    assert np.std(guess - mean_step(simulation.members)) > 1


@pytest.mark.parametrize("count", [4, 5, 7])
def test_no_split_of_the_sites_gives_both_secrets_of_one_that_is_falsely_said_to_have_dropped_out(count):
    victim, given_up = f"site-{count}", []
    for told_alive in range(count):
        attack = Attack(count)
        attack.collect()
        names = list(attack.sites)
        honest, shares = names[:0:-1], defaultdict(lambda: 1)  # the member has one share of each secret
        for group, survivors in ((honest[:told_alive], names), (honest[told_alive:], names[:-1])):
            signatures = attack.confirm(group, survivors)
            for name in group:
                shares[victim in survivors] += isinstance(attack.unmask(name, signatures), m.Revealed)
        given_up.append({secret for secret, held in shares.items() if held >= attack.roster.threshold})
        assert min(shares[True], shares[False]) == 1

    assert (given_up[0], given_up[-1]) == ({False}, {True})


@pytest.mark.parametrize("count", [4, 6])
def test_a_victim_cannot_be_masked_only_with_sites_that_are_then_said_to_have_dropped_out(count):
    attack = Attack(count)
    member, victim, *others = attack.sites
    for name in attack.sites:
        attack.share(name)
    dropped, rest = others[: attack.roster.threshold - 2], others[attack.roster.threshold - 2 :]

    assert isinstance(attack.mask(victim, [member, *dropped]), m.Update)
    assert all(isinstance(attack.mask(name), m.Update) for name in others)
    signatures = attack.confirm([victim, *others], [member, victim, *rest])
    assert all(isinstance(attack.unmask(name, signatures), m.Refusal) for name in [victim, *others])


def test_a_site_signs_one_list_of_survivors_and_reveals_once():
    attack = Attack(5)
    attack.collect()
    names = list(attack.sites)
    signatures = attack.confirm(names, names)

    assert "repeated" in ask(attack.sites["site-2"], m.Confirm(1, names[:-1])).reason
    assert isinstance(attack.unmask("site-2", signatures), m.Refusal)
    assert isinstance(attack.unmask("site-3", signatures), m.Revealed)
    assert isinstance(attack.unmask("site-3", signatures), m.Refusal)
    assert "needs 4" in attack.unmask("site-4", dict(list(signatures.items())[:3])).reason
    assert "not signed" in attack.unmask("site-5", dict.fromkeys(names, signatures[MEMBER])).reason


def test_a_site_refuses_too_few_partners_at_every_step():
    attack = Attack(7)
    assert "needs 3" in attack.share("site-7", [attack.advertised[n] for n in (MEMBER, "site-7")]).reason
    del attack.sealed["site-7"]
    for name in list(attack.sites)[:6]:
        attack.share(name)

    assert "needs 5" in attack.mask("site-2", [MEMBER, "site-3", "site-4"]).reason
    assert isinstance(attack.mask("site-3"), m.Update)
    assert "needs 5" in ask(attack.sites["site-3"], m.Confirm(1, [MEMBER, "site-2", "site-3", "site-4"])).reason


@pytest.mark.parametrize("forgery", ["stranger", "swapped key", "other model", "other round", "copied key", "no own"])
def test_a_site_shares_its_keys_only_with_sites_that_it_verified_and_that_train_from_its_model(forgery):
    attack = Attack(4)
    keys, scope_of, true = attack.simulation.keys, attack.simulation.charter.scope, attack.advertised["site-3"]
    forged = {
        "stranger": [SiteKey(b"made up").sign(replace(true, site="site-9"), attack.scope)],
        "swapped key": [replace(true, mask_key=bytes(range(32)))],
        "other model": [keys["site-3"].sign(true, scope_of(replace(attack.train, base=b"other")))],
        "other round": [keys["site-3"].sign(true, scope_of(replace(attack.train, round=2)))],
        "copied key": [keys["site-3"].sign(replace(true, mask_key=attack.advertised["site-2"].mask_key), attack.scope)],
        "no own": [true],
    }[forgery]
    listed = [attack.advertised[name] for name in (MEMBER, "site-4", "site-2")][: 2 if forgery == "no own" else 3]

    assert isinstance(attack.share("site-2", [*listed, *forged]), m.Refusal)
    assert isinstance(attack.share("site-2"), m.Refusal)
    assert isinstance(attack.share("site-4"), m.KeyShares)


def test_sites_that_were_shown_different_lists_of_keys_do_not_mask_with_each_other():
    attack = Attack(5)
    for name in list(attack.sites)[:3]:
        attack.share(name)
    attack.share("site-4", list(attack.advertised.values())[:4])

    assert "another list of keys" in attack.mask("site-2").reason


def test_a_site_sends_no_update_without_masks_whatever_it_is_asked():
    simulation = federation(3)
    simulation.coordinator.poll_sites()
    site, train = simulation.clients[0], plan_round(simulation.coordinator.state, 1)

    assert "0.1.0's protocol" in ask(site, replace(train, depth=0)).reason
    assert isinstance(ask(site, train), m.Advertisement)
    assert "out of order" in ask(site, m.MaskUpdate(replace(train, total_weight=100), {})).reason


def test_nothing_from_one_round_is_of_use_in_the_next():
    simulation = federation()
    seen = overhear(simulation)
    simulation.run(2)
    first, second = (message for message in seen if isinstance(message, m.Advertisement) and message.site == "site-2")
    old = {type(message): message for message in reversed(seen)}

    assert not {first.mask_key, first.cipher_key} & {second.mask_key, second.cipher_key}
    for step in (m.ShareKeys, m.MaskUpdate, m.Confirm, m.Unmask, m.Open):
        assert isinstance(ask(simulation.clients[1], old[step]), m.Refusal)


@pytest.mark.parametrize("cohort", [3, 5])
def test_rounds_with_and_without_a_site_show_what_it_usually_sends_unless_the_cohort_is_everyone(cohort):
    simulation = federation(5, cohort=cohort)
    with_all = simulation.run(1)["w"]
    del simulation.link.nodes["site-5"]

    failure = simulation.hold_round().failure
    without = simulation.clients[0].weights["w"] - with_all

    assert bool(failure) == (cohort == 5)
    assert np.allclose(5 * with_all - 4 * without, toy(4).step, atol=9 * CLOSE) == (cohort == 3)


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        (m.Advertisement, lambda r: replace(r, weight=1), "not signed"),
        (m.KeyShares, lambda r: replace(r, sealed={}), "not for the sites"),
        (m.KeyShares, lambda r: replace(r, sealed=dict.fromkeys(r.sealed, b"?")), "malformed"),
        (m.Confirmed, lambda r: replace(r, signature=b"?"), "not signed"),
        (m.Revealed, lambda r: replace(r, shares=dict.fromkeys(r.shares, b"?")), "malformed"),
    ],
)
def test_a_malformed_answer_at_any_step_drops_only_its_sender(kind, change, reason):
    simulation = federation()
    tamper(simulation, "site-1", reply=lambda r: change(r) if isinstance(r, kind) else r)

    outcome = simulation.hold_round()

    assert (outcome.failure, list(outcome.refusals)) == (None, ["site-1"])
    assert reason in outcome.refusals["site-1"]


@pytest.mark.parametrize("fields", [{"mask_key": bytes(32)}, {"cipher_key": b"short"}, {"weight": 0}, {"weight": 101}])
def test_a_signed_advertisement_that_would_stop_the_others_is_left_out(fields):
    simulation = federation()
    seen = overhear(simulation)

    def change(reply):
        if not isinstance(reply, m.Advertisement):
            return reply
        return simulation.keys["site-1"].sign(replace(reply, **fields), simulation.charter.scope(seen[-2]))

    tamper(simulation, "site-1", reply=change)

    assert simulation.hold_round().contributors == ["site-2", "site-3", "site-4"]


def test_false_shares_spoil_the_round_and_never_the_model():
    simulation = federation(3)
    false = lambda r: replace(r, shares=dict.fromkeys(r.shares, b"\xff" * shamir.SHARE_BYTES))  # noqa: E731
    tamper(simulation, "site-1", reply=lambda r: false(r) if isinstance(r, m.Revealed) else r)

    assert "masks do not cancel" in simulation.hold_round().refusals["site-2"]
    assert {site.state.round for site in simulation.clients} == {0}


def test_the_mean_stays_true_when_the_heaviest_site_drops_out():
    simulation = federation([toy(0), *(toy(seed, count=100) for seed in (1, 2, 3))])
    drop_out(simulation, ["site-1"], m.MaskUpdate)

    error = simulation.run(1)["w"] - mean_step(["site-2", "site-3", "site-4"])

    assert np.abs(error).max() < 4 * CLOSE
