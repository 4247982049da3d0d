import json
import ssl
import threading

import pytest
import trustme

from feditd.alerts.feeds.http import BusyError, signed_headers
from feditd.alerts.feeds.outbox import enqueue, outbox
from feditd.alerts.privacy.disclosure import withdraw_identities
from feditd.config import load_site
from feditd.errors import InputError
from feditd.service.roles.feed import feed_role, open_delivery
from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.storage.audit import audit
from tests.alerts.feeds.sites import SECRET, webhook
from tests.logs import event, night_leak, office_weeks
from tests.servers import wait_for


def test_attack_arrives_signed_as_ocsf_and_without_a_name(site, receiver, starter, ocsf):
    site.scorer_worker = ScorerWorker(site.runtime, starter, site.runtime.destinations)
    site.send(office_weeks("ana.silva"), live=False)
    site.send(night_leak("ana.silva"))
    site.settle()

    site.deliver()

    ((_, headers, body),) = receiver.requests
    ocsf.validate(json.loads(body))
    assert signed_headers(SECRET, headers["webhook-id"], body, site.now).items() <= dict(headers).items()
    assert json.loads(body)["finding_info"]["src_url"].startswith("https://soc.example/")
    assert b"silva" not in body


@pytest.mark.parametrize("status", [301, 401, 403, 404, 408, 429, 500, 503])
def test_receiver_that_is_down_or_set_up_wrongly_loses_nothing(site, receiver, status):
    receiver.answer, receiver.headers = lambda body: status, {"Location": f"{receiver.url}/elsewhere"}
    site.tell("a-1", "a-2", "b-1")
    site.deliver()
    assert site.backlog()["siem"][:2] == (3, 0)
    assert str(status) in site.backlog()["siem"][2]

    receiver.answer = lambda body: 200
    site.restart()
    site.deliver()

    assert (receiver.messages, site.backlog()) == (["a-1", "a-2", "b-1"], {})


@pytest.mark.parametrize("site", ["sqlite", "postgres"], indirect=True)
def test_refused_message_holds_up_no_other_and_can_be_sent_again(site, receiver, cli):
    stores = "--data", site.stores.data, *(["--database", site.stores.database] if site.stores.database else [])
    receiver.answer = lambda body: 422 if b'"a-1"' in body else 200
    site.tell("a-1", "b-1")
    site.deliver()
    assert receiver.messages == ["b-1"]
    assert "siem: 0 waiting, 1 refused; the receiver answered 422" in cli("feed", "status", *stores)[1]

    receiver.answer = lambda body: 200
    cli("feed", "retry", "siem", *stores)
    site.deliver()

    assert (receiver.messages, site.backlog()) == (["b-1", "a-1"], {})
    assert [(row.actor, row.action) for row in site.rows(audit)] == [("cli", "feed.retried")]


def test_message_that_breaks_the_receiver_holds_up_only_its_own_revisions(site, receiver):
    receiver.answer = lambda body: 500 if b'"a-1"' in body else 200
    site.tell("a-1", "a-2", "b-1")

    site.deliver()

    assert (receiver.messages, site.backlog()["siem"][:2]) == (["b-1"], (2, 0))


def test_damaged_message_is_set_aside_until_it_is_discarded(site, receiver, cli):
    with site.runtime.database.write() as connection:
        enqueue(connection, ["siem"], [("x", b"\xff")])
    site.tell("a-1")
    site.deliver()
    site.tell("b-1")

    cli("feed", "discard", "siem", "--data", site.stores.data)

    assert (receiver.messages, [row.key for row in site.rows(outbox)]) == (["a-1"], ["b"])
    assert [row.action for row in site.rows(audit)] == ["feed.discarded"]


def test_receiver_that_hangs_holds_up_no_other_and_leaves_the_service_ready(site, receiver, new_receiver):
    stuck, released = new_receiver(), threading.Event()
    stuck.answer = lambda body: 200 if released.wait(120) else 500
    site.use(first=webhook(stuck), second=webhook(receiver))
    site.tell("a-1", "b-1")

    with site.feeding() as supervisor:
        wait_for(lambda: len(receiver.requests) == 2 and not supervisor.faults())
        assert site.backlog()["first"][0] == 2
        released.set()
        wait_for(lambda: not site.backlog())

    assert set(stuck.messages) == {"a-1", "b-1"}


def test_role_tries_again_by_itself(site, receiver):
    answers = iter([503, 200])
    receiver.answer = lambda body: next(answers)
    site.tell("a-1")

    with site.feeding():
        wait_for(lambda: receiver.messages == ["a-1"])


def test_receiver_can_say_when_to_come_back(site, receiver):
    receiver.answer, receiver.headers = lambda body: 429, {"Retry-After": "30"}
    site.tell("a-1")

    with open_delivery(site.runtime, "siem") as feed_delivery, pytest.raises(BusyError) as raised:
        feed_delivery.delivery.step()

    assert raised.value.wait_s == 30


def test_splunk_gets_an_envelope_and_chat_only_what_is_grave(site, receiver, new_receiver, monkeypatch, ocsf):
    chat = new_receiver()
    monkeypatch.setenv("CHAT", f"{chat.url}/T0/B0/secret")
    splunk = {"kind": "splunk", "url": receiver.url, "token": {"env": "FEED_SECRET"}, "index": "soc"}
    site.use(splunk=splunk, **{kind: {"kind": kind, "url": {"env": "CHAT"}} for kind in ("slack", "teams")})
    site.tell("a-1", severity="medium")
    site.tell("b-1", severity="critical")

    site.deliver()

    path, headers, _ = receiver.requests[0]
    assert (path, headers["Authorization"]) == ("/services/collector/event", f"Splunk {SECRET}")
    assert [(body["index"], body["time"], ocsf.is_valid(body["event"])) for body in receiver.bodies] == [
        ("soc", site.now, True)
    ] * 2
    assert ["blocks" in body for body in chat.bodies] == [True, False]
    assert site.backlog() == {}


def test_webhook_shows_its_certificate_to_a_receiver_that_wants_one(site, new_receiver, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("feditd.example").private_key_and_cert_chain_pem.write_to_path(tmp_path / "client.pem")
    receiver = new_receiver(context)
    keys = webhook(receiver, ca_file=tmp_path / "ca.pem")
    site.use(anonymous=keys, known=keys | {"certificate_file": tmp_path / "client.pem"})
    site.tell("a-1")

    site.deliver(attempts=1)

    assert (receiver.messages, list(site.backlog())) == (["a-1"], ["anonymous"])


def test_only_the_allowed_destination_gets_names_and_each_is_audited_once(site, receiver, new_receiver):
    other, answers = new_receiver(), iter([503, 503, 200, 200])
    receiver.answer = lambda body: next(answers)
    site.use(siem=webhook(receiver), other=webhook(other))
    site.send([event("ana.silva", "2026-03-02 09:00")])
    site.allow("siem")
    site.tell("a-1", person=site.person("ana.silva"))
    assert "silva" not in repr(site.rows(outbox))
    site.deliver()

    site.tell("b-1", person=site.person("ana.silva"))
    with site.runtime.database.write() as connection:
        withdraw_identities(connection)
    site.deliver()

    assert [body["evidences"][0]["user"].get("name") for body in receiver.bodies] == ["ana.silva", None]
    assert [b"silva" in body for _, _, body in other.requests] == [False, False]
    assert [(row.action, json.loads(row.detail)["message"]) for row in site.rows(audit)] == [("identity.sent", "a-1")]


def test_hostile_flows_carry_their_addresses(site, receiver):
    site.runtime.people.enrol({7: "10.0.0.1 > 2001:db8::1"})
    site.tell("a-1", kind="network", person=7)

    site.deliver()

    assert [seen["value"] for seen in receiver.bodies[0]["observables"]] == ["10.0.0.1", "2001:db8::1"]


def test_names_do_not_follow_a_feed_that_is_pointed_elsewhere(site, new_receiver):
    site.send([event("ana.silva", "2026-03-02 09:00")])
    site.allow("siem")

    site.use(siem=webhook(elsewhere := new_receiver()))
    site.tell("a-1", person=site.person("ana.silva"))
    site.deliver()

    assert [b"silva" in body for _, _, body in elsewhere.requests] == [False]


@pytest.mark.parametrize("name", ["chat", "clear", "unknown"])
def test_some_destinations_can_never_have_names(site, name):
    # Nothing is sent here: the role does not run.
    site.use(
        chat={"kind": "slack", "url": {"env": "CHAT"}},
        clear={"kind": "syslog", "host": "siem.invalid", "transport": "tcp"},
    )

    with pytest.raises(InputError):
        site.allow(name)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('a = { kind = "webhook", url = "http://siem.invalid", secret.env = "S" }', "must start with https://"),
        ('a = { kind = "webhook", url = "https://siem.invalid", secret = "hunter2" }', "say where the secret is"),
        ('a = { kind = "syslog", host = "localhost", key_file = "k" }', "needs its certificate_file"),
        ('a = { kind = "syslog", host = "localhost", transport = "tcp", certificate_file = "c" }', "needs transport"),
        ('a = { kind = "pigeon" }', "'webhook', 'splunk'"),
        ('kafka = { kind = "syslog", host = "localhost" }', "findings topic"),
    ],
)
def test_site_file_names_what_is_wrong_with_a_feed(tmp_path, keys, said):
    (tmp_path / "site.toml").write_text(f"[feeds]\n{keys}\n")

    with pytest.raises(InputError, match=said) as raised:
        load_site(tmp_path / "site.toml")

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("secret", ["", "short", "whsec_not base64", "two\nlines of a long secret"])
def test_unusable_secret_stops_the_start(site, monkeypatch, secret):
    monkeypatch.setenv("FEED_SECRET", secret)

    with pytest.raises(InputError, match=r"feeds\.siem"):
        feed_role(site.runtime)


@pytest.mark.parametrize("saved", [b"%b", b"%b\n", b"\xef\xbb\xbf%b\r\n"])
def test_command_tries_a_feed_with_a_secret_from_a_file(tmp_path, receiver, cli, saved):
    (tmp_path / "token").write_bytes(saved % SECRET.encode())
    (tmp_path / "site.toml").write_text(
        f'feeds.a = {{ kind = "splunk", url = "{receiver.url}", token.file = "token" }}'
    )

    assert cli("feed", "test", "a", "--site", tmp_path / "site.toml")[0] == 0
    assert receiver.requests[0][1]["Authorization"] == f"Splunk {SECRET}"
    receiver.answer = lambda body: 403
    assert cli("feed", "test", "a", "--site", tmp_path / "site.toml")[::2] == (
        1,
        "error: the receiver answered 403 Forbidden\n",
    )
