"""Splunk's collector, as forwarders call it."""

import gzip
import json

import pytest

from feditd.errors import UnavailableError
from feditd.service.admin.rejects import read_rejected
from tests.logs import event
from tests.stream.event_logs import event_xml
from tests.stream.samples import TIME

DAY = "2026-03-02"
LOGON = event("ana", TIME)
ACCEPTED = "Accepted publickey for ana from 192.0.2.10 port 50000 ssh2"
SSH = f"2026-03-02T09:30:00Z web-1 sshd[7]: {ACCEPTED}"
EVENT = "/services/collector/event"


@pytest.fixture
def forwarder(console):
    return console.visitor(Authorization=f"Splunk {console.runtime.token()}")


def logons(console):
    return console.day("ana", DAY).get("logon", 0)


def test_events_of_any_format_with_or_without_anything_between_them(console, forwarder):
    events = [LOGON, json.dumps(LOGON), SSH, event_xml("ana"), {"user": "ana", "action": "logon", "target": '}{"'}]
    events.append({"appname": "sshd", "facility": "auth", "message": ACCEPTED})
    envelopes = [{"time": TIME + 0.5, "host": "h", "sourcetype": "s", "fields": {}, "event": one} for one in events]
    for between, indent in (("", None), ("\n", None), (" ", 2)):
        answer = forwarder.post(EVENT, content=between.join(json.dumps(one, indent=indent) for one in envelopes))
        assert answer.json() == {"text": "Success", "code": 0, "accepted": 6, "ignored": 0, "rejected": 0}

    assert logons(console) == 16  # the Windows event has an id


def test_a_large_compressed_batch_on_one_line(console, forwarder):
    body = gzip.compress(json.dumps({"event": LOGON | {"target": "x" * 1000}}).encode() * 2000)
    forwarder.post("/services/collector", content=body, headers={"Content-Encoding": "gzip"}).raise_for_status()

    assert logons(console) == 2000


def test_raw_lines_are_acknowledged_on_a_channel(console, forwarder):
    answer = forwarder.post("/services/collector/raw?channel=c1&sourcetype=syslog", content=f"{SSH}\n{SSH}").json()
    acks = forwarder.post("/services/collector/ack?channel=c1", json={"acks": [answer["ackId"]]}).json()

    assert (logons(console), acks) == (2, {"acks": {str(answer["ackId"]): True}})


def test_an_event_that_cannot_be_read_is_kept_and_refuses_no_batch(console, forwarder):
    answer = forwarder.post(EVENT, json={"event": "Hello you"})

    assert (answer.status_code, answer.json()["rejected"]) == (200, 1)
    assert [(line["origin"], line["text"]) for line in read_rejected(console.runtime)] == [("hec", "Hello you")]


def test_a_broken_envelope_is_named_and_those_before_it_count(console, forwarder):
    answer = forwarder.post(EVENT, content=json.dumps({"event": SSH}) + '{"event": "cut o')

    assert (answer.status_code, answer.json()["invalid-event-number"], logons(console)) == (400, 1, 1)


def test_refusals_have_splunks_codes(console, forwarder, monkeypatch):
    def said(client, body=json.dumps({"event": LOGON}), **more):  # noqa: B008
        answer = client.post(EVENT, content=body, **more)
        return answer.status_code, answer.json()["code"]

    def fail(frames):
        raise UnavailableError("the disk is full")

    reader = console.token(console.hire("sam"), "findings:read")
    assert said(console.visitor()) == (401, 2)
    assert said(console.visitor(Authorization="Splunk wrong")) == said(reader) == (403, 4)
    assert said(console.visitor(Authorization="Basic ???")) == (403, 4)
    assert [said(forwarder, body) for body in (" ", "Hello you", "x" * (17 << 20))] == [(400, 5), (400, 6), (413, 6)]
    assert logons(console) == 0
    assert said(console.visitor(), auth=("x", console.runtime.token())) == (200, 0)
    assert console.visitor().get("/services/collector/health/1.0").json()["code"] == 17
    monkeypatch.setattr(console.sink, "put", fail)
    assert said(forwarder) == (503, 9)
