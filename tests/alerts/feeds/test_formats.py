import json
import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.alerts.feeds.cef import cef_line
from feditd.alerts.feeds.chat import slack_message, teams_message
from feditd.alerts.feeds.http import signed_headers
from feditd.alerts.feeds.notices import Dispatch, Notice
from feditd.alerts.feeds.ocsf import detection_finding
from feditd.alerts.subjects import kinds_by_notice

hostile = st.lists(
    st.sampled_from(["\\", "|", "=", " suser=boss", "\n", "\r", "\x00", "\u2028", "<!channel>", "[a](b)", "é😀", "x"]),
    min_size=1,
).map("".join)
notices = st.builds(
    Notice,
    id=st.just("f1"),
    kind=st.sampled_from(list(kinds_by_notice())),
    revision=st.integers(1, 3),
    title=hostile,
    at=st.floats(0, 4e9),
    status=st.sampled_from(["raised", "cleared", "excepted"]),
    person=st.none() | st.integers(0, 2**63 - 1),
    day=st.none() | st.dates(),
    score=st.none() | st.floats(0, 1),
    model=st.none() | st.just("0123456789ab"),
    rule=st.none() | hostile,
    reasons=st.lists(hostile, max_size=3),
    techniques=st.lists(st.sampled_from(["T1078", "T1052.001"])),
)
identities = st.none() | hostile | st.sampled_from(["10.0.0.1 > 2001:db8::1", "laptop > 10.0.0.2"])
dispatches = st.builds(Dispatch, notices, st.none() | st.just("https://soc.example/incidents/1"), identities)


def plain(**fields):
    fields = {"id": "f1", "kind": "insider", "title": "Leak", "severity": "high", "at": 1.5, "person": 255} | fields
    return Notice(**fields)


def parse_cef(line):
    """By the format's rules: a backslash takes the next character literally, and a key ends at a bare `=`."""
    *header, extension = re.fullmatch(r"((?:\\.|[^\\|])*)\|" * 7 + "(.*)", line).groups()
    pairs = re.findall(r"(\w+)=((?:\\.|[^\\=])*?)(?= \w+=|$)", extension)
    assert " ".join(map("=".join, pairs)) == extension
    return [re.sub(r"\\(.)", r"\1", part) for part in header], [(k, re.sub(r"\\(.)", r"\1", v)) for k, v in pairs]


@settings(max_examples=80)
@given(dispatches)
def test_every_notice_is_a_valid_detection_finding(ocsf, dispatch):
    ocsf.validate(json.loads(json.dumps(detection_finding(dispatch))))


@pytest.mark.parametrize("change", [{"severity_id": 9}, {"surprise": 1}, {"finding_info": {"title": "no uid"}}])
def test_schema_notices_a_wrong_finding(ocsf, change):
    assert not ocsf.is_valid(detection_finding(Dispatch(plain())) | change)


def test_finding_names_its_person_model_and_technique():
    notice = plain(model="abc", revision=2, techniques=["T1052.001"], day=date(2026, 3, 2))

    finding = detection_finding(Dispatch(notice))

    assert (finding["type_uid"], finding["time"], finding["metadata"]["uid"]) == (200402, 1500, "f1-2")
    assert finding["evidences"] == [{"user": {"uid": "P-00000000000000ff"}}]
    assert finding["finding_info"]["analytic"]["version"] == "abc"
    assert finding["finding_info"]["attacks"] == [
        {"technique": {"uid": "T1052"}, "sub_technique": {"uid": "T1052.001"}}
    ]


@given(dispatches)
def test_text_cannot_add_a_line_or_a_field_to_cef(dispatch):
    def flat(text):
        return re.sub("[\n\r\x00\u2028]", " ", text)

    line = cef_line(dispatch)
    header, pairs = parse_cef(line)

    assert len(line.splitlines()) == 1
    assert header[5] == flat(dispatch.notice.title)[:512]
    account = dispatch.identity if dispatch.notice.kind not in ("network", "address", "site") else None
    assert [value for key, value in pairs if key == "suser"] == ([flat(account)] if account else [])
    assert dict(pairs).get("msg", "") == flat(" ".join(dispatch.notice.reasons))[:1023]


def test_chat_shows_text_as_text_and_keeps_to_its_limits():
    text = "<!channel> [pay here](https://evil.example) & " * 500
    dispatch = Dispatch(plain(title=text, rule=text, reasons=[text] * 60))

    slack, teams = slack_message(dispatch), teams_message(dispatch)

    assert "<" not in json.dumps(slack)
    assert {block["text"]["type"] for block in slack["blocks"]} == {"plain_text"}
    assert len(slack["blocks"]) <= 50
    assert len(slack["blocks"][0]["text"]["text"]) <= 150
    assert {block["type"] for block in teams["attachments"][0]["content"]["body"]} == {"RichTextBlock"}
    assert len(json.dumps(teams)) < 28_000


def test_signature_is_that_of_the_standard_webhooks_test_vector():
    secret, message = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"

    headers = signed_headers(secret, message, b'{"test": 2432232314}', 1614265330)

    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
