"""Records that only make sense beside others."""

import itertools

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feditd.config import Site
from feditd.stream.days.corpus import Corpus
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing import earlier_records
from feditd.stream.parsing.earlier_records import EarlierRecords
from feditd.stream.parsing.parser import Parser
from tests.logs import jsonl
from tests.stream import samples
from tests.stream.samples import ADDRESS, GUID, STAMP, TIME
from tests.stream.test_operations import SITE, aws, behaviours, office, read_all, sign_in, syslog, windows

WRONG = f"Failed password for ana from {ADDRESS} port 5 ssh2"


def users(*records):
    return read_all(*records).events["user"].to_list()


def in_requests(*requests):
    earlier = EarlierRecords()
    return [Parser(SITE, earlier=earlier).read_body(jsonl(records)) for records in requests]


def logon(user, time, kind=2):
    return windows(4624, time, TargetUserName=user, LogonType=kind)


def stick(time):
    system = {"SubjectUserSid": "S-1-5-18", "SubjectUserName": "PC-7$"}
    return windows(6416, time, ClassName="DiskDrive", DeviceId="USBSTOR\\Disk", **system)


@pytest.mark.parametrize("step", [1, -1])
def test_a_drive_is_of_whoever_is_logged_on_at_the_machine(step):
    records = [
        stick(TIME),
        logon("ana", TIME + 1),
        logon("cy", TIME + 2, kind=3),
        logon("DWM-1", TIME + 2),
        stick(TIME + 3),
        windows(4647, TIME + 4, TargetUserName="ana"),
        stick(TIME + 5),
        logon("bo", TIME + 6),
        stick(TIME + 7),
    ]
    drives = read_all(*records[::step]).events.filter(action="drive_connect").sort("time")

    assert drives["time", "user"].rows() == [(TIME + 3, "ana"), (TIME + 7, "bo")]


def test_an_old_logon_that_comes_late_changes_nothing():
    *_, last = in_requests([logon("ana", TIME)], [logon("bo", TIME - 60)], [stick(TIME + 1)])

    assert last.events["user"].to_list() == ["ana"]


def test_falcon_names_a_sid_and_a_machine_at_a_logon():
    sensor = samples.CROWDSTRIKE | {"UserName": None}
    logged_on = samples.CROWDSTRIKE | {"event_simpleName": "UserLogon", "LogonType": "2"}
    plugged = sensor | {"event_simpleName": "DcUsbDeviceConnected", "UserSid": None, "DeviceUsbClass": "8"}

    assert users(logged_on, sensor, plugged, plugged | {"DeviceUsbClass": "3"}) == ["ana"] * 3


def test_an_id_for_a_name_is_the_same_person_in_either_order():
    named, unnamed = sign_in(0, userId=GUID), sign_in(0, userId=GUID, userPrincipalName=GUID)

    assert users(unnamed, named) == users(named, unnamed) == ["ana@corp.example"] * 2


def test_a_wrong_password_does_not_hide_the_success_that_shares_its_id():
    with Corpus([read_all(sign_in(50126), sign_in(50074), sign_in(0), sign_in(0)).events], SITE) as corpus:
        assert (corpus.actions.total(), corpus.duplicates) == (2, 1)


def session(role, name, **context):
    arn = f"arn:aws:sts::111122223333:assumed-role/{role}/{name}"
    return aws("StopLogging") | {"userIdentity": {"type": "AssumedRole", "arn": arn, "sessionContext": context}}


def test_a_sessions_name_blames_nobody():
    started = aws("AssumeRole", roleArn="arn:aws:iam::1:role/team/Admin", roleSessionName="ana@corp.example")
    started["userIdentity"] = {"type": "IAMUser", "userName": "mallory"}

    assert users(session("Admin", "ana")) == ["service:Admin"]
    assert users(session("Admin", "ana", sourceIdentity="mallory")) == ["mallory"]
    assert users(started, session("Admin", "ana@corp.example")) == ["mallory"] * 2
    assert users(session("AWSReservedSSO_Dev_1", "104233")) == ["104233"]


def test_one_name_in_two_domains_is_two_people_if_they_are_listed_so():
    site = Site(people={"jo": {"aliases": ["CORP\\js"]}, "js@lab.example": {}}, internal_domains=["lab.example"])
    logons = [windows(4768, TargetUserName="js", TargetDomainName=one) for one in ("CORP.EXAMPLE", "lab.example")]
    at_machine = windows(4624, TargetUserName="js", TargetDomainName="CORP", LogonType=2)
    events = read_all(*logons, at_machine, stick(TIME + 1)).events

    for listing, names in ((site, ["jo", "js@lab.example", "jo", "jo"]), (SITE, ["js"] * 4)):
        identities = Identities(listing)
        assert [*map(identities.name, identities.with_listed_domains(events)["user"])] == names


def test_a_guest_has_one_name():
    spellings = ["gil_x_partner.example#EXT#@corp.onmicrosoft.com", "urn:spo:guest#gil_x@partner.example"]

    assert users(*(office("FileAccessed", UserId=one) for one in spellings)) == ["gil_x@partner.example"] * 2
    assert {*map(Identities(SITE).name, spellings)} == {"gil_x@partner.example"}


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        ([syslog(f"message repeated 5 times: [ {WRONG}]")], 5),
        ([syslog(WRONG), "Mar  2 09:30:05 db-1 cron[1]: x", "Mar  2 09:30:09 web-1 last message repeated 3 times"], 4),
        ([syslog(WRONG), syslog(f"Connection closed by authenticating user ana {ADDRESS} port 5 [preauth]")], 1),
        ([syslog(WRONG), syslog(f"Connection reset by authenticating user ana {ADDRESS} port 6", "sshd[8]")], 2),
        (
            [
                syslog(f"error: maximum authentication attempts exceeded for ana from {ADDRESS} port 5 ssh2 [preauth]"),
                syslog(f"Disconnecting authenticating user ana {ADDRESS} port 5: Too many authentication failures"),
            ],
            1,
        ),
        ([syslog(f"message repeated {10**30} times: [ {WRONG}]")], 1000),
        ([syslog(f"message repeated 1000 times: [ {WRONG}]")] * 20, 200),
    ],
)
def test_each_failure_at_sshd_counts_once(lines, count):
    events = read_all(*lines).events

    with Corpus([events], SITE) as corpus:
        assert (corpus.actions.total(), events["failed"].all()) == (count, True)


def trace(recipient, mail="1"):
    return {
        "Received": STAMP,
        "SenderAddress": "ana@corp.example",
        "RecipientAddress": recipient,
        "MessageTraceId": mail,
    }


ROWS = [*(trace(f"p{number}@corp.example") for number in range(11)), trace("x@rival.example")]


def test_the_rows_of_a_trace_are_one_mail():
    batch = read_all(*ROWS[:5], trace("me@gmail.com", "2"), *ROWS[5:])

    assert behaviours(batch) == ["mail_outside mail_competitor mail_mass", "mail_outside mail_personal"]
    assert batch.ignored.height == 11


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, len(ROWS) - 1), max_size=4))
def test_a_mail_that_is_split_loses_nothing_and_may_be_sent_again(cuts):
    ends = [0, *sorted(cuts), len(ROWS)]
    parts = [ROWS[start:end] for start, end in itertools.pairwise(ends)]
    batches = in_requests(*parts, *parts)
    shown = {name for batch in batches for names in behaviours(batch) for name in names.split()}

    assert shown - {"mail_internal"} == {"mail_outside", "mail_competitor", "mail_mass"}
    assert all(one.events.equals(again.events) for one, again in zip(batches, batches[len(parts) :], strict=False))


def test_the_oldest_names_are_forgotten_first(monkeypatch):
    monkeypatch.setattr(earlier_records, "MOST_KEYS", 10)
    earlier, told = EarlierRecords(), pl.DataFrame({"key": [*"abcdefghijkl"], "seconds": range(12), "name": "ana"})
    earlier.recall(told.drop("name").clear(), told)

    assert earlier.recall(pl.DataFrame({"key": ["a", "l"], "seconds": 99}), told.clear()).to_list() == [None, "ana"]
