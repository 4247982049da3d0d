"""Damaged messages and invitations."""

import json
import random
import ssl
from contextlib import suppress

import msgspec
import pytest

from feditd.errors import InputError
from feditd.federation.crypto.site_keys import PublicKey, SiteKey
from feditd.federation.protocol import messages as m
from feditd.federation.protocol.invitations import Invitation, RelayEndpoint, read_document
from feditd.federation.protocol.terms import Charter, Terms
from tests.federation.toys import back_up, federation, restore
from tests.fuzz.damage import damaged_bytes, damaged_tree, fuzz

PEM = """\
-----BEGIN CERTIFICATE-----
MIIB3TCCAWOgAwIBAgIUea9m8Xu4iQeFyVzUok8IQCg82vIwCgYIKoZIzj0EAwMw
HDEaMBgGA1UEAwwRZmVkaXRkIGZlZGVyYXRpb24wHhcNMjYxMjMxMDY1NTA3WhcN
MzYxMjI5MDY1NTA3WjAcMRowGAYDVQQDDBFmZWRpdGQgZmVkZXJhdGlvbjB2MBAG
ByqGSM49AgEGBSuBBAAiA2IABCg8HXNlzkeI8p+OvyNO3/6tb+mX++pf+i1YzJ36
exxQiwVSb1W567IEDwW0j7bQ4ZR1yZBh5BuIulLv24wWkEcaYdhn7XmXKdnJLNAd
vSJWMNhO3jKnj55kZkzaxRLvjKNmMGQwEgYDVR0TAQH/BAgwBgEB/wIBADAOBgNV
HQ8BAf8EBAMCAYYwHQYDVR0OBBYEFA397cqOvWKi2Jkop4JSTU7Eu8AUMB8GA1Ud
IwQYMBaAFA397cqOvWKi2Jkop4JSTU7Eu8AUMAoGCCqGSM49BAMDA2gAMGUCMQDR
YZp7zDFmVTg+IWUvM9jz5wPiwUMReE28VT+M65QKeRYaXEjhgPrmDHV073Im7ikC
MERM+OdBgLNaT32wKm4hcfRd1FYS4rANIhahhFNHTG6zNJMR5gwj0IbMYUbAbV8Z
Sg==
-----END CERTIFICATE-----
"""
RECEIPT = m.Receipt("a", 1, 1, b"base", 100, b"hash", b"signed")
GRANT = m.Grant(1, "a", {"a": "key"}, {"a": b"sealed"}, b"commitment", b"public")
REQUESTS = [m.Sync(GRANT, m.ModelCheckpoint(1, 1, b"d", b"s")), m.Open(m.Train(1, 1, b"b", b"p"), [RECEIPT], b"sum")]
REQUESTS += [m.Census({"a": "key"}), m.SiteNotice({"a": "why"}), m.Deal(1, {"a": "key"}), m.Keep(1)]
REPLIES = [m.Hello("a", b"c", {"k": "v"}, ["b"], 1, b"m", ""), m.Dealt("a", GRANT), m.Update("a", [RECEIPT], b"p")]


@pytest.mark.parametrize(
    ("decode", "sound"),
    [(m.decode_call, [m.Call(request, ["a"], 5) for request in REQUESTS]), (m.decode_replies, [REPLIES])],
)
def test_a_damaged_message_is_refused_or_can_be_passed_on(decode, sound):
    def make(rng):
        data = m.encode(rng.choice(sound))
        return (
            damaged_bytes(rng, data)
            if rng.random() < 0.5
            else m.encode(damaged_tree(rng, msgspec.msgpack.decode(data)))
        )

    def check(data):
        try:
            message = decode(data)
        except m.ProtocolError:
            return
        assert decode(m.encode(message)) == message

    fuzz(400, make, check)


def test_no_damaged_message_of_a_restore_or_a_round_stops_a_party_or_divides_the_sites():
    def check(seed):
        rng, simulation = random.Random(seed), federation()
        backup = back_up(simulation)
        simulation.run(1)
        restore(simulation, backup)
        honest = simulation.link.exchange

        def damage(contents):
            if not contents or rng.random() > 0.15:
                return contents
            node = rng.choice(sorted(contents))
            return contents | {node: m.encode(damaged_tree(rng, msgspec.msgpack.decode(contents[node])))}

        simulation.link.exchange = lambda calls, deadline_s: damage(honest(damage(calls), deadline_s))
        simulation.hold_round()
        simulation.link.exchange = honest
        for _ in range(2):
            simulation.coordinator.poll_sites()
        simulation.run(1)
        assert len({site.state.digest for site in simulation.clients}) == 1

    fuzz(12, lambda rng: rng.randrange(2**32), check)


def test_a_certificate_of_no_known_version_is_refused():
    damaged = ssl.PEM_cert_to_DER_cert(PEM).replace(b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x02\x01\x07")

    with pytest.raises(ValueError, match="is not a certificate"):
        RelayEndpoint(address="relay.example:8471", certificate=ssl.DER_cert_to_PEM_cert(damaged))


def test_a_damaged_invitation_is_read_or_refused_by_name(tmp_path):
    path = tmp_path / "invitation.json"
    sound = Invitation(
        name="a",
        key=SiteKey(b"seed").public,
        address="federation.example:8471",
        authority=PEM,
        charter=Charter(id="1", task="days", identity={"k": "v"}, size=9, terms=Terms()),
        relay=RelayEndpoint(address="[2001:db8::1]:8471", certificate=PEM),
    ).model_dump_json()

    def make(rng):
        if rng.random() < 0.5:
            return damaged_bytes(rng, sound.encode())
        return json.dumps(damaged_tree(rng, json.loads(sound))).encode()

    def check(content):
        path.write_bytes(content)
        try:
            invitation = read_document(Invitation, path)
        except InputError as error:
            assert str(error).startswith(str(path))  # noqa: PT017
            assert "\n" not in str(error)  # noqa: PT017
            return
        assert len(invitation.charter.digest) == 32
        with suppress(InputError):
            PublicKey(invitation.key)

    fuzz(150, make, check)
