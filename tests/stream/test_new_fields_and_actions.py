import json
from pathlib import Path

from feditd.config import Site
from feditd.config.sources import FormatSettings
from feditd.stream.days.classifier import Classifier
from feditd.stream.events import ACTIONS, EVENT, EVENT_FIELDS, FIELDS
from feditd.stream.formats import FORMATS
from feditd.stream.identity.resolver import Identities
from tests.extended import run_extended
from tests.logs import event, jsonl, parse

READ = """
import json
from pathlib import Path
from feditd.config import load_site
from feditd.stream.days.classifier import Classifier
from feditd.stream.events import as_json_lines
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.parser import Parser

site = load_site(Path("site.toml"))
batch = Parser(site).read_body(Path("log.jsonl").read_bytes())
classified, _ = Classifier(site, Identities(site)).classify(batch.events)
events = [json.loads(line) for line in as_json_lines(batch.events)]
print(json.dumps([events, batch.rejected["reason"].to_list(), classified["fingerprint"].to_list()]))
"""
TIME = "2026-03-02T09:00:00Z"


def read_extended(folder, declarations, mapping, records):
    (folder / "site.toml").write_text(f'[formats.printer]\ntime = "at"\nuser = "who"\n{mapping}')
    (folder / "log.jsonl").write_bytes(jsonl(records))
    return json.loads(run_extended(folder, declarations, READ))


def test_a_field_is_added_in_one_line(tmp_path):
    declarations = [
        f'EventField({len(FIELDS)}, "printer_name", "text", since=99, max_chars=8)',
        f'EventField({len(FIELDS) + 1}, "pages", "count", since=99)',
    ]
    records = [
        event("ana", TIME, printer_name="hall", pages="1,200"),
        {"at": TIME, "who": "ana", "job": {"sheets": 3}},
        event("ana", TIME),
        event("ana", TIME, pages="many"),
        event("ana", TIME, printer_name="second floor"),
    ]
    events, rejected, _ = read_extended(tmp_path, declarations, 'always = "logon"\npages = "job.sheets"', records)

    mapped = event("ana", TIME, product="printer", pages=3)
    assert events == [event("ana", TIME, printer_name="hall", pages=1200), mapped, records[2]]
    assert rejected == ["pages 'many' is not a count", "printer_name is longer than 8 characters"]


def test_an_action_is_added_in_one_line_and_changes_no_fingerprint(tmp_path):
    older = [event("ana", TIME, action, id="1") for action in ACTIONS]
    records = [*older, event("ana", TIME, "fax", id="1"), {"at": TIME, "who": "ana"}]
    declaration = f'ActionType({len(ACTIONS)}, "fax", since=99)'
    events, rejected, fingerprints = read_extended(tmp_path, [declaration], 'always = "fax"', records)
    before, _ = Classifier(Site(), Identities(Site())).classify(parse(older))

    assert (events, rejected) == ([*records[:-1], event("ana", TIME, "fax", product="printer")], [])
    assert fingerprints[:-2] == before["fingerprint"].to_list()
    assert len(set(fingerprints)) == len(records)


def test_released_actions_keep_their_numbers():
    released = """logon logoff mfa privilege_use account_change permission_change tamper process_start drive_connect
    drive_disconnect file_read file_write file_delete file_copy download upload share mail_send mail_read mailbox_rule
    web_visit"""

    assert list(ACTIONS[:21]) == released.split()


def test_fields_are_numbered_in_order_and_their_names_mean_nothing_else():
    others = {"kind", "ignored", "utc", "remember", "remembered", "recall", "mail", "repeats"}
    keys = FormatSettings.model_fields.keys() - {"time", "user", "action"}

    assert [field.number for field in EVENT_FIELDS] == list(range(len(FIELDS)))
    assert len(EVENT) == 1 + sum(len(field.columns) for field in EVENT_FIELDS)
    assert not {*FIELDS} & {"text", "reason", "fault", "seconds", "account", *others, *keys}
    assert {column for format in FORMATS for column in format.columns} <= {*FIELDS, *others}


def test_the_manual_names_every_field_and_action():
    manual = (Path(__file__).parents[2] / "docs" / "logs.md").read_text()

    assert [name for name in (*FIELDS, *ACTIONS) if f"`{name}`" not in manual] == []
