import ipaddress
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from feditd.alerts.feeds.notices import Dispatch, Notice
from feditd.alerts.feeds.syslog import Syslog
from feditd.config.feeds import SyslogFeed
from feditd.errors import InputError, UnavailableError
from tests.conftest import run_server
from tests.servers import wait_for
from tests.servers.rsyslog import KEY_PASSWORD, Rsyslog

DISPATCHES = [Dispatch(Notice(id=name, kind="insider", title="Fuite\nprévue", severity="high", at=0)) for name in "ab"]
MESSAGE = rb"<131>1 1970-01-01T00:00:00.000\+00:00 \S+ feditd - - - CEF:0\|feditd\|[^\n]* externalId=(\w) [^\n]*"


@pytest.fixture
def certificate(tmp_path):
    key, now = ed25519.Ed25519PrivateKey.generate(), datetime.now(UTC)
    name, host = x509.Name.from_rfc4514_string("CN=test"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = draft.add_extension(x509.SubjectAlternativeName([host]), critical=False).sign(key, None)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "server.pem").write_bytes(signed.public_bytes(pem) + secret)
    return tmp_path / "server.pem"


def send(server, **keys):
    Syslog(SyslogFeed(kind="syslog", host="127.0.0.1", port=server.getsockname()[1], **keys)).send(DISPATCHES)


def exchange(read, certificate=None, **keys):
    """Send to a server that handles one connection with `read`, and return what that returns."""

    def serve():
        connection, _ = server.accept()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            connection = context.wrap_socket(connection, server_side=True)
        with connection:
            return read(connection)

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)
        received = pool.submit(serve)
        send(server, **keys)
        return received.result()


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(4096), b""))


def test_tcp_has_a_line_for_each_message():
    lines = exchange(read_all, transport="tcp").splitlines()

    assert [re.fullmatch(MESSAGE, line)[1] for line in lines] == [b"a", b"b"]


def test_tls_counts_each_message_in_bytes(certificate):
    rest, names = exchange(read_all, certificate, ca_file=certificate), []
    while rest:
        size, _, rest = rest.partition(b" ")
        names.append(re.fullmatch(MESSAGE, rest[: int(size)])[1])
        rest = rest[int(size) :]

    assert names == [b"a", b"b"]


def test_unknown_certificate_is_not_trusted(certificate):
    with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
        exchange(read_all, certificate)


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_receiver_that_hangs_up_without_reading_has_not_received(certificate, transport):
    def glance(connection):
        socket.socket.recv(connection, 1, socket.MSG_PEEK)

    with pytest.raises(UnavailableError):
        exchange(glance, certificate if transport == "tls" else None, transport=transport, ca_file=certificate)


@pytest.mark.parametrize("transport", ["tcp", "tls"])
def test_receiver_that_turns_the_sender_away_politely_has_not_received(certificate, transport, monkeypatch):
    monkeypatch.setattr("feditd.alerts.feeds.streams._REFUSAL_S", 60)

    def turn_away(connection):
        socket.socket.shutdown(connection, socket.SHUT_WR)
        while socket.socket.recv(connection, 4096):
            pass

    with pytest.raises(UnavailableError, match="closed the connection"):
        exchange(turn_away, certificate if transport == "tls" else None, transport=transport, ca_file=certificate)


@pytest.fixture(scope="module", params=["TLSv1.2", "TLSv1.3"])
def rsyslog(request):
    yield from run_server(Rsyslog(request.param))


def feed_to(rsyslog, client=None, **keys):
    if client:
        keys |= {"certificate_file": rsyslog.folder / f"{client}.pem", "key_file": rsyslog.folder / f"{client}.key"}
    return Syslog(
        SyslogFeed(kind="syslog", host="127.0.0.1", port=rsyslog.port, ca_file=rsyslog.folder / "ca.pem", **keys)
    )


@pytest.mark.parametrize("client", [None, "foreigner"])
@pytest.mark.parametrize("late", [False, True], ids=["at once", "after the last message"])
def test_nothing_that_rsyslog_refuses_counts_as_delivered(rsyslog, client, late, monkeypatch):
    monkeypatch.setattr("feditd.alerts.feeds.streams._REFUSAL_S", -60 if late else 60)
    feed = feed_to(rsyslog, client)

    for _ in range(40):
        with pytest.raises(UnavailableError, match=None if late else "alert"):
            feed.send(DISPATCHES)


def test_rsyslog_receives_from_a_client_with_a_certificate(rsyslog, monkeypatch):
    monkeypatch.setenv("KEY_PASSWORD", KEY_PASSWORD)

    feed_to(rsyslog, "client", key_password={"env": "KEY_PASSWORD"}).send(DISPATCHES * 50)

    wait_for(lambda: len(rsyslog.received()) == 100)
    assert [re.search(r"externalId=(\w)", line)[1] for line in rsyslog.received()] == ["a", "b"] * 50
    with pytest.raises(InputError, match=r"client\.pem.*password"):
        feed_to(rsyslog, "client")


def test_udp_has_a_datagram_for_each_message():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(60)
        send(server, transport="udp")

        assert [re.fullmatch(MESSAGE, server.recv(4096))[1] for _ in DISPATCHES] == [b"a", b"b"]
