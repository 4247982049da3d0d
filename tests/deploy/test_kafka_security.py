"""All three Kafka libraries against a real broker that asks for TLS and a login."""

import asyncio
import secrets
import threading
import time
from contextlib import closing

import faust
import pytest
import trustme
from kafka.net.transport import KafkaSSLTransport

from feditd.config import load_site
from feditd.errors import InputError, UnavailableError
from feditd.service.kafka.broker import Broker
from feditd.service.kafka.consumer import Consumer
from feditd.service.kafka.security import faust_credentials, security_options
from feditd.service.supervisor import Heartbeat
from tests.servers.secure_kafka import PASSWORD, USER, pkcs8

LOGIN = f'sasl = {{ mechanism = "%s", username = "{USER}", password = {{ env = "PASSWORD" }} }}'


@pytest.fixture
def settings(tmp_path, monkeypatch):
    def load(*lines):
        (tmp_path / "site.toml").write_text("\n".join(["[kafka]", f'prefix = "s{secrets.token_hex(4)}"', *lines]))
        return load_site(tmp_path / "site.toml").kafka

    monkeypatch.setenv("PASSWORD", PASSWORD)
    return load


@pytest.mark.parametrize("login", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "certificate"])
def test_every_client_signs_in(secure_kafka, settings, tmp_path, login):
    trust = f'ca_file = "{secure_kafka.folder}/ca.pem"'
    servers, lines = secure_kafka.sasl_servers, [LOGIN % login]
    if login == "certificate":
        (tmp_path / "key").write_bytes(pkcs8((secure_kafka.folder / "client.key").read_bytes(), PASSWORD.encode()))
        servers = secure_kafka.mutual_servers
        lines = [f'certificate_file = "{secure_kafka.folder}/client.pem"', 'key_file = "key"']
        lines += ['key_password = { env = "PASSWORD" }']
    stopping, taken = threading.Event(), []

    async def send_by_faust():
        credentials = faust_credentials(broker.settings)
        app = faust.App("test", broker=f"kafka://{servers}", broker_credentials=credentials, datadir=tmp_path)
        await app.producer.start()
        await app.producer.send_and_wait(broker.frames, None, b"by faust", 0, None, None)
        await app.producer.stop()

    def take(fetched):
        taken.extend(fetched.lines["text"])
        stopping.set()

    with closing(Broker(servers, settings(trust, *lines))) as broker:
        broker.create_topics(1)
        broker.send(broker.frames, [(0, None, b"by kafka-python")])
        asyncio.run(send_by_faust())
        Consumer(broker, [broker.frames], broker.intake_group, take).run(Heartbeat("test", stopping))

        assert taken == ["by kafka-python", "by faust"]
        assert next(broker.read(broker.frames, 0, 1, 2)) == [(1, b"by faust")]


@pytest.mark.parametrize(
    ("fault", "reads_after_s", "said"),
    [("password", 0, "(?i)authentication"), ("password", 0.3, "(?i)authentication"), ("authority", 0, "certificate")],
)
def test_a_refusal_names_its_cause(secure_kafka, settings, tmp_path, monkeypatch, fault, reads_after_s, said):
    monkeypatch.setattr("feditd.service.kafka.broker._TIMEOUT_MS", 8000)
    read = KafkaSSLTransport._sock_recv
    monkeypatch.setattr(KafkaSSLTransport, "_sock_recv", lambda self: time.sleep(reads_after_s) or read(self))
    authority = secure_kafka.folder / "ca.pem"
    if fault == "password":
        monkeypatch.setenv("PASSWORD", "not-the-password")
    else:
        trustme.CA().cert_pem.write_to_path(authority := tmp_path / "stranger.pem")
    broker = Broker(secure_kafka.sasl_servers, settings(f'ca_file = "{authority}"', LOGIN % "SCRAM-SHA-512"))

    with closing(broker), pytest.raises(UnavailableError, match=said):
        broker.create_topics(1)


def test_a_password_goes_over_tls_unless_the_site_says_otherwise(settings):
    assert security_options(settings(LOGIN % "PLAIN"))["security_protocol"] == "SASL_SSL"
    assert security_options(settings(LOGIN % "PLAIN", "tls = false"))["security_protocol"] == "SASL_PLAINTEXT"
    assert security_options(settings())["security_protocol"] == "PLAINTEXT"


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (['ca_file = "absent.pem"'], "absent.pem: No such file"),
        (['ca_file = "site.toml"'], "site.toml: holds no certificate"),
        (['certificate_file = "site.toml"', 'key_file = "absent.key"'], "absent.key: No such file"),
        (['certificate_file = "site.toml"'], "needs a certificate in PEM"),
        (['key_file = "site.toml"'], "needs its certificate_file"),
        (['ca_file = "ca.pem"', "tls = false"], "tls is false"),
        (['sasl = { username = "a", password = "in clear" }'], "say where the secret is"),
        (['sasl = { username = { env = "ABSENT" }, password = { env = "PASSWORD" } }'], "the variable ABSENT"),
    ],
)
def test_bad_settings_are_named(settings, lines, said):
    with pytest.raises(InputError, match=said):
        security_options(settings(*lines))
