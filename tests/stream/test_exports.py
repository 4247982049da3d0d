"""Records as shippers, Sentinel and Windows' own tools give them."""

import json

import pytest

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.parser import Parser
from tests.logs import jsonl
from tests.stream.export_samples import EXPORTS, LOGON_TEXT, RDP, SECURITY
from tests.stream.samples import SAMPLES, SITE, TIME, read
from tests.stream.test_containers import table

US = Site(date_order="month-first")
VIEWER = ["Keywords", "Date and Time", "Source", "Event ID", "Task Category"]
VIEWER_ROW = ["Audit Success", "3/2/2026 9:30:00 AM", SECURITY, 4624, "Logon", LOGON_TEXT]


def one_event(batch):
    assert len(batch) == batch.events.height == 1, (batch.ignored.rows(), batch.rejected.rows())
    return batch.events.drop("line").row(0, named=True)


@pytest.mark.parametrize("name", EXPORTS)
def test_each_is_recognised_and_mapped(name):
    record, expected = EXPORTS[name]
    parser = Parser(SITE)
    event = one_event(parser.read_body(jsonl([record])))

    assert parser.recognised == {name.split()[0]}
    assert (event["time"], Identities(SITE).name(event["user"])) == (TIME, "ana")
    assert {key: event[key] for key in expected} == expected


@pytest.mark.parametrize("name", [name for name in EXPORTS if "Sentinel" in name])
def test_sentinels_csv_and_its_api_give_the_same_event(name):
    record = EXPORTS[name][0]
    cells = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in record.items()}
    answer = {
        "tables": [{"name": "PrimaryResult", "columns": [{"name": key} for key in cells], "rows": [[*cells.values()]]}]
    }
    del cells["TimeGenerated"]
    cells["TimeGenerated [UTC]"] = "3/2/2026, 9:30:00.123 AM"
    expected = one_event(read(jsonl([record])))

    assert one_event(read(table([cells, cells.values()]), US)) == one_event(read(json.dumps(answer))) == expected


def test_sentinel_names_microsofts_kinds_of_user_and_keeps_parameters_as_text():
    row = EXPORTS["microsoft-365 Sentinel"][0]
    rule = row | {"Operation": "New-InboxRule", "Parameters": '[{"Name":"ForwardTo","Value":"x@gmail.com"}]'}
    batch = read(jsonl([rule, row | {"UserType": "DcAdmin", "UserId": "Microsoft Operator"}]))

    assert batch.events.select("action", "grantee").rows() == [("mailbox_rule", "x@gmail.com")]
    assert batch.ignored.height == 1


@pytest.mark.parametrize(
    "rows",
    [
        [VIEWER, VIEWER_ROW],
        [[*VIEWER, ""], VIEWER_ROW],
        [[*VIEWER, "Message"], VIEWER_ROW],
        [[*VIEWER, ""], [*VIEWER_ROW, ""]],
        *([VIEWER, [*VIEWER_ROW[:3], code, *VIEWER_ROW[4:]]] for code in ("4,624", "4624.0", "4.624E+03", " 4624")),
        [["Level", *VIEWER[1:]], ["Information", *VIEWER_ROW[1:]]],
        [
            ["#TYPE System.Diagnostics.Eventing.Reader.EventLogRecord"],
            ["Message", "Id", "ProviderName", "TimeCreated"],
            [LOGON_TEXT, 4624, SECURITY, "3/2/2026 9:30:00 AM"],
        ],
        [
            ["EventID", "MachineName", "Index", "EntryType", "Message", "Source", "TimeGenerated"],
            [4624, "pc-7", 5, "SuccessAudit", LOGON_TEXT, SECURITY, "3/2/2026 9:30:00 AM"],
        ],
    ],
)
def test_windows_events_as_csv(rows):
    event = one_event(read(table(rows), US))

    assert {key: event[key] for key in ("time", "zoned", *RDP)} == RDP | {"time": TIME, "zoned": False}


def test_windows_text_in_another_language_names_the_remedy():
    german = [*VIEWER_ROW[:-1], "Neue Anmeldung:\r\n\tKontoname:\t\tana"]

    assert "export it as XML" in read(table([VIEWER, german]), US).ignored["reason"].item()
    with pytest.raises(InputError, match=r"save the log as \.evtx or XML"):
        read(table([["Schlüsselwörter", "Datum und Uhrzeit", "Quelle", "Ereignis-ID", "Aufgabenkategorie"], german]))


def test_fluent_bits_own_stamp_holds_where_it_knew_the_zone():
    event = one_event(read(jsonl([EXPORTS["linux-auth Fluent Bit syslog"][0] | {"time": "Mar  2 10:30:00"}])))

    assert (event["time"], event["zoned"]) == (TIME, True)


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.startswith("linux-auth")])
def test_syslog_carries_other_logs_beside_its_own(name):
    record = EXPORTS[name][0]
    key = next(key for key in record if key.lower().endswith("message"))
    messages = [json.dumps(SAMPLES["okta"][0]), record[key], '{"level": "info"}', SAMPLES["squid"][0]]
    other = json.loads(json.dumps(record).replace("sshd", "relay"))
    batch = read(jsonl((record if message == record[key] else other) | {key: message} for message in messages))

    assert batch.events.select("line", "product").rows() == [(1, "okta"), (2, "linux-auth"), (4, "squid")]
    assert batch.ignored["line"].to_list() == [3]


@pytest.mark.parametrize(
    "answer", ['{"result": [_]}', '{"response": [_]}', '{"response": {"authlogs": [_]}}', '{"entries": [_]}']
)
def test_the_lists_of_vendors_apis(answer):
    assert read(answer.replace("_", json.dumps(SAMPLES["okta"][0]))).events.height == 1


def test_kibanas_csv_is_on_the_wall_clock_and_has_a_dash_for_nothing():
    header = ["@timestamp", "event.category", "event.id", "event.outcome", "user.name", "user.email"]
    event = one_event(
        read(table([header, ["Mar 2, 2026 @ 09:30:00.123", "authentication", "-", "success", "ana", "-"]]))
    )

    assert [event[key] for key in ("time", "zoned", "id", "user", "action")] == [TIME, False, None, "ana", "logon"]
