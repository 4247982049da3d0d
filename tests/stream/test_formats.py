import json

import pytest

from feditd.config import Site, load_site
from feditd.errors import InputError
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.files import Logs
from feditd.stream.parsing.parser import Parser
from tests.logs import jsonl
from tests.stream.samples import CLOUDTRAIL, MICROSOFT_365, SAMPLES, SITE, SSH, TIME, read

OBJECTS = {name: record for name, (record, _) in SAMPLES.items() if isinstance(record, dict)}


def only(batch):
    assert (batch.rejected["reason"].to_list(), batch.ignored["reason"].to_list()) == ([], [])
    (event,) = batch.events.drop("line").to_dicts()
    return event


def flat(record, above=""):
    for key, value in record.items():
        yield from flat(value, f"{above}{key}.") if isinstance(value, dict) else [(above + key, value)]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_is_recognised_and_mapped(name):
    record, expected = SAMPLES[name]
    parser = Parser(SITE)
    event = only(parser.read_body(jsonl([record]) if isinstance(record, dict) else record.encode()))

    assert parser.recognised == {name.split()[0]}
    assert (event["time"], Identities(SITE).name(event["user"])) == (TIME, "ana")
    assert {key: event[key] for key in expected} == expected


@pytest.mark.parametrize("name", OBJECTS)
def test_flat_or_shouted_keys_give_the_same_event(name):
    record = OBJECTS[name]
    shouted = {key.upper(): value for key, value in record.items()}

    assert (
        read(jsonl([record, dict(flat(record)), shouted])).events.drop("line").to_dicts()
        == [only(read(jsonl([record])))] * 3
    )


@pytest.mark.parametrize("first", ["ecs proxy", "zscaler flat", "okta", "linux-auth journal"])
def test_a_record_gives_the_same_event_whatever_is_in_its_batch(first):
    records = [OBJECTS[first], *OBJECTS.values()]
    together = read(jsonl(records) + b'{"broken": }\n' + SSH.encode())

    assert together.events.drop("line").to_dicts() == [*(only(read(jsonl([r]))) for r in records), only(read(SSH))]
    assert together.rejected["line"].to_list() == [len(records) + 1]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda record: (
            {"@timestamp": "2027-01-01T00:00:00Z", "event": {"dataset": "x"}, "log": {"offset": 1}}
            | {"message": json.dumps(record)}
        ),
        lambda record: {"date": 1.5, "log": json.dumps(record)},
        lambda record: {"_index": "logs", "_source": record},
        lambda record: {"detail-type": "AWS API Call via CloudTrail", "detail": record},
        lambda record: {"Records": [record]},
        lambda record: {"@odata.context": "x", "value": [record]},
        lambda record: {"message": json.dumps({"records": [record]})},
    ],
)
def test_envelopes_are_opened(wrap):
    assert only(read(jsonl([wrap(CLOUDTRAIL)]))) == only(read(jsonl([CLOUDTRAIL])))


def test_a_shipper_may_wrap_a_text_line():
    assert only(read(jsonl([{"@timestamp": "2027-01-01T00:00:00Z", "message": SSH}]))) == only(read(SSH))


def test_the_csv_export_of_microsoft_365_is_read_from_its_audit_data():
    cell = json.dumps(MICROSOFT_365).replace('"', '""')
    export = (
        f'#TYPE Record\nCreationDate,UserIds,Operations,AuditData\n3/2/2026 9:30:00 AM,ana,FileDownloaded,"{cell}"\n'
    )

    assert only(read(export)) == only(read(jsonl([MICROSOFT_365])))


@pytest.mark.parametrize(
    "layout",
    [
        lambda records: json.dumps(records),
        lambda records: json.dumps(records, indent=2),
        lambda records: json.dumps({"Records": records}),
        lambda records: json.dumps({"Records": records}, indent=2),
        lambda records: "[\n" + ",\n".join(map(json.dumps, records)) + "\n]",
        lambda records: "".join(f"Record {n}\n{json.dumps(r, indent=2)}\n" for n, r in enumerate(records)),
    ],
)
def test_whole_file_json_larger_than_a_line_or_a_block(tmp_path, layout):
    ids = [f'{number} }}"\\' for number in range(1500)]
    (path := tmp_path / "trail.json").write_text(layout([CLOUDTRAIL | {"eventID": id} for id in ids]))
    (tmp_path / "more").mkdir()
    others = [tmp_path / "more" / f"{number}.json" for number in range(15)]  # with more files, blocks are smaller
    for other in others:
        other.touch()

    assert [id for events in Logs([path, *others], Site()).in_time_order() for id in events["id"]] == ids


def test_a_broken_record_in_a_document_leaves_the_others():
    text = json.dumps([CLOUDTRAIL] * 3, indent=1).replace('"eventSource"', "eventSource", 1)[:-40]
    batch = read(text)

    assert (batch.events.height, batch.rejected.height, batch.rejected["line"][0]) == (1, 2, 2)


def winlog(code, provider="Microsoft-Windows-Security-Auditing", **data):
    return {"@timestamp": TIME, "winlog": {"event_id": code, "provider_name": provider, "event_data": data}}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (winlog(4624, TargetUserName="PC-7$", LogonType=3), "a machine account"),
        (winlog(4624, TargetUserName="ana", LogonType=5), "a service or a scheduled task"),
        (winlog(4625, TargetUserName="hunter2", SubStatus="0xC0000064"), "an account that does not exist"),
        (winlog(4608), "'event 4608' is not an activity that is counted"),
        (winlog(1, "Kernel", User="ana"), "'event kernel 1' is not an activity that is counted"),
        (MICROSOFT_365 | {"UserType": 4, "UserId": "Certificate"}, "a service account"),
        (OBJECTS["entra diagnostics"] | {"category": "NonInteractiveUserSignInLogs"}, "a sign-in that an app"),
        (OBJECTS["zscaler flat"] | {"user": "Road Warrior"}, "names no account"),
        ({"message": SSH.replace("Accepted publickey for", "Failed password for invalid user")}, "an account that"),
        (OBJECTS["ocsf"] | {"actor": None, "email": {"from": "x@other.example"}}, "mail from outside"),
    ],
)
def test_what_no_person_did_is_ignored_with_its_reason(record, reason):
    batch = read(jsonl([record]), Site(internal_domains=["corp.example"]))

    assert batch.ignored["reason"].item().startswith(reason)


def test_the_one_who_changes_an_account_is_the_user():
    event = only(read(jsonl([winlog(4724, SubjectUserName="ana", TargetUserName="bo")])))

    assert (event["user"], event["action"], event["target"]) == ("ana", "account_change", "bo")


@pytest.mark.parametrize(
    ("fields", "action", "failed"),
    [
        ({"Operation": "UserLoggedIn", "ResultStatus": "Success", "ErrorNumber": "0"}, "logon", False),
        ({"Operation": "UserLoginFailed", "ResultStatus": "Success", "ErrorNumber": "50126"}, "logon", True),
        ({"Operation": "Set-Mailbox", "Parameters": [{"Name": "ForwardingSmtpAddress"}]}, "mailbox_rule", False),
        ({"Operation": "Set-Mailbox", "Parameters": [{"Name": "AuditEnabled", "Value": "False"}]}, "tamper", False),
    ],
)
def test_microsoft_365_operations_that_depend_on_their_details(fields, action, failed):
    event = only(read(jsonl([MICROSOFT_365 | fields])))

    assert (event["action"], event["failed"], event["zoned"]) == (action, failed, True)


BADGES = """
[formats.badges]
time = "When"
user = "holder.login"
action = "Event"
outcome = "Result"
host = "Door"
utc = true
actions = { "Door Opened" = "logon" }
outcomes = { refused = "failure", granted = "success" }

[formats.vpn]
pattern = '^(?P<at>\\S+) vpn: (?P<who>\\S+) connected from (?P<ip>\\S+)$'
time = "at"
user = "who"
address = "ip"
always = "logon"
"""


@pytest.fixture
def own_site(tmp_path):
    (path := tmp_path / "site.toml").write_text(BADGES)
    return load_site(path)


def test_a_site_maps_its_own_json_and_csv(own_site):
    record = {"When": "2026-03-02 09:30", "holder": {"login": "ana"}, "Event": "door opened", "Result": "Refused"}
    table = read("when;HOLDER.LOGIN;event;result\n2026-03-02 09:30;ana;Door Opened;refused\n1;bo;Alarm;\n", own_site)
    event = only(read(jsonl([record]), own_site))

    assert (event["time"], event["zoned"], event["action"], event["failed"]) == (TIME, True, "logon", True)
    assert table.events.drop("line").to_dicts() == [event]
    assert table.ignored["reason"].item() == "'Alarm' is not an activity that is counted"


def test_a_site_maps_its_own_text_lines(own_site):
    event = only(read("2026-03-02T09:30:00Z vpn: ana connected from 198.51.100.7", own_site))

    assert (event["user"], event["action"], event["address"]) == ("ana", "logon", "198.51.100.7")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('always = "logon"', "", "formats.vpn: give either action"),
        ('always = "logon"', 'always = "login"', "formats.vpn.always"),
        ('address = "ip"', 'adress = "ip"', "unknown key 'formats.vpn.adress'"),
        ("(?P<who>", "(", "no group"),
        ("connected", "(", "is not a regular expression"),
    ],
)
def test_a_faulty_mapping_names_its_key(tmp_path, old, new, message):
    (path := tmp_path / "site.toml").write_text(BADGES.replace(old, new))

    with pytest.raises(InputError, match=message):
        load_site(path)


def test_format_option_leaves_out_the_other_formats():
    batch = Parser(Site(), "CloudTrail").read_body(jsonl([CLOUDTRAIL, MICROSOFT_365]))

    assert (batch.events["line"].to_list(), batch.rejected["line"].to_list()) == ([1], [2])
