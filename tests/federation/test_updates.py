import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from feditd.errors import InputError
from feditd.federation.aggregation.noise import epsilon, secure_noise
from feditd.federation.aggregation.updates import longest, prepare, unit
from feditd.federation.crypto.schemes import SCHEMES
from feditd.federation.crypto.site_keys import PublicKey, SiteKey
from feditd.federation.protocol import messages
from feditd.federation.protocol.terms import MOST_SITES_IN_A_ROUND, Terms

quick = settings(max_examples=20)
LARGEST_SUMMAND = 2**30 + 100 * 2**15


@functools.cache
def key_of(scheme):
    return SCHEMES[scheme].generate()


@pytest.mark.parametrize(("name", "size"), [("ckks", 5000), ("paillier", 80)])
@pytest.mark.parametrize("sign", [1, -1, None])
def test_the_decrypted_sum_is_exact_for_the_largest_round(name, size, sign):
    scheme, (secret, public) = SCHEMES[name], key_of(name)
    rows = np.random.default_rng(0).integers(-LARGEST_SUMMAND, LARGEST_SUMMAND, (2, size))
    rows = np.full_like(rows, sign * LARGEST_SUMMAND) if sign else rows
    times = MOST_SITES_IN_A_ROUND // 2

    total = scheme.add(public, [scheme.encrypt(secret, row) for row in rows] * times, size)

    assert np.array_equal(scheme.decrypt(secret, total, size), rows.sum(axis=0) * times)


@pytest.mark.parametrize("name", SCHEMES)
def test_equal_values_encrypt_differently(name):
    assert len({SCHEMES[name].encrypt(key_of(name)[0], np.zeros(3, np.int64)) for _ in range(2)}) == 2


@settings(quick, max_examples=150)
@given(st.integers(0, 160), st.integers(1, 255))
def test_a_damaged_ciphertext_is_refused_or_added_and_never_crashes(at, flip):
    scheme, (secret, public) = SCHEMES["ckks"], key_of("ckks")
    good = scheme.encrypt(secret, np.arange(10))
    damaged = good[:at] + bytes([good[at] ^ flip]) + good[at + 1 :]
    try:
        scheme.add(public, [damaged], 10)
    except messages.ProtocolError:
        return
    assert len(scheme.decrypt(secret, scheme.add(public, [damaged, good], 10), 10)) == 10


@quick
@given(st.floats(1e-6, 1e6), st.sampled_from([0, 0.5]), st.sampled_from([0, 0.1, 5]), st.integers(1, 3000))
def test_an_honest_update_always_passes_the_length_check(scale, dropout, noise, size):
    terms = Terms(dropout=dropout, noise=noise)
    after = np.random.default_rng(size).normal(0, scale, size).astype(np.float32)

    assert np.linalg.norm(prepare({"w": after * 0}, {"w": after}, terms, 0)) <= longest(terms, size)


def test_dropout_sends_zeros_and_keeps_the_mean():
    terms, after = Terms(dropout=0.75), np.full(200_000, 0.005, np.float32)

    update = prepare({"w": after * 0}, {"w": after}, terms, 0) * unit(terms)

    assert ((update == 0).mean(), update.mean()) == pytest.approx((0.75, 0.005), rel=0.05)


def test_noise_is_normal_at_twice_the_clip_and_no_seed_repeats_it():
    terms, zero = Terms(noise=1.5, clip=2), {"w": np.zeros(100_000, np.float32)}
    first, second = (prepare(zero, zero, terms, 0) * unit(terms) for _ in range(2))

    assert first.std() == pytest.approx(6, rel=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03
    assert stats.kstest(secure_noise(100_000), "norm").statistic < 0.012


@pytest.mark.parametrize("multipliers", [[1], [5] * 10, [2, 8, 8], [100]])
def test_epsilon_is_never_below_the_exact_gaussian_curve(multipliers):
    mu, spent = np.sqrt(sum(m**-2 for m in multipliers)), epsilon(multipliers, 1e-5)

    def delta(e):
        return stats.norm.cdf(mu / 2 - e / mu) - np.exp(e) * stats.norm.cdf(-mu / 2 - e / mu)

    assert delta(spent) <= 1e-5 < delta(0.8 * spent)


@quick
@given(st.binary(max_size=60))
def test_any_bytes_decode_or_are_refused(content):
    with pytest.raises(messages.ProtocolError):
        messages.decode_call(content)


@quick
@given(st.integers(0, 115))
def test_a_mistyped_site_key_is_refused(at):
    text = SiteKey(b"seed").public

    with pytest.raises(InputError, match="not a site key"):
        PublicKey(text[:at] + ("A" if text[at] != "A" else "B") + text[at + 1 :])
