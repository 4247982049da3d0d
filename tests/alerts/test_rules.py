"""The language of rules, through a scan."""

import json
from datetime import date, timedelta

import pytest

from feditd.alerts.findings.rules import Rules
from feditd.config import Site
from feditd.config.alerts import RuleSettings
from feditd.errors import InputError
from feditd.stream.rules.definitions import pack
from tests.logs import event, jsonl
from tests.sign_ins import DAY, EVENTS, SPRAYED, SPRAYER, scanned


def only(**rules):
    off = {name: RuleSettings(enabled=False) for name in pack()}
    return off | {name: RuleSettings(**keys) for name, keys in rules.items()}


def daily(user, days, action, **fields):
    return [event(user, f"{date.fromisoformat(DAY) - timedelta(n)} 10:00", action, **fields) for n in days]


def test_a_value_is_new_only_to_someone_whose_earlier_days_had_the_field(starter):
    events = [one for user in ("ana", "bo") for one in daily(user, range(1, 9), "file_read", label="General")]
    events += daily("cy", range(1, 9), "file_read") + daily("bo", [20], "download", label="SECRET")
    events += [one for user in ("ana", "bo", "cy") for one in daily(user, [0], "file_read", label="Secret")]
    site = Site(rules=only(new={"behaviours": ["file_read"], "when": "label_new"}))

    assert scanned(events, starter, site) == {("ana", DAY): {"new"}}


def test_the_conditions_of_a_rule_must_hold_for_one_event(starter):
    events = [one for user in ("ana", "bo") for one in daily(user, range(1, 9), "logon", country="DE", device="a")]
    events += daily("ana", [0], "logon", country="FR", device="b")
    events += daily("bo", [0], "logon", country="FR", device="a") + daily("bo", [0], "logon", country="DE", device="b")
    site = Site(rules=only(both={"event": "hour = 10", "when": "country_new AND device_new"}))

    assert scanned(events, starter, site) == {("ana", DAY): {"both"}}


def test_a_condition_that_sees_nulls_still_gets_its_history(starter):
    rule = {"behaviours": ["share"], "when": "COALESCE(earlier_days, 0) = 2"}

    assert scanned(daily("ana", range(3), "share"), starter, Site(rules=only(third=rule))) == {("ana", DAY): {"third"}}


def test_a_rule_sees_the_team_the_tenure_and_the_leaving_date(starter, tmp_path):
    rows = ["ana,Sales,2026-01-01,", "bo,Sales,2020-01-01,2026-01-30", "cy,Legal,2026-01-01,"]
    (directory := tmp_path / "staff.csv").write_text("\n".join(["user,team,joined,leaves", *rows]))
    rules = only(
        newcomer={"operations": ["export"], "when": "team = 'Sales' AND tenure_days < 30"},
        leaver={"when": "days_to_leaving = 7 AND download > 0"},
    )
    events = [one for user in ("ana", "bo", "cy", "di") for one in daily(user, [0], "download", operation="Export")]

    assert scanned(events, starter, Site(directory=directory, rules=rules)) == {
        ("ana", DAY): {"newcomer"},
        ("bo", DAY): {"leaver"},
    }


def test_a_routine_goes_quiet_but_a_grave_act_does_not(starter):
    helpdesk = daily("ana", range(30), "permission_change", category="delegation", grantee="bo")
    helpdesk += daily("ana", range(30), "account_change", category="mfa_removed")
    found = scanned([*helpdesk, *daily("ana", [0], "permission_change", category="delegation", grantee="ana")], starter)

    assert found == {
        ("ana", "2025-12-25"): {"mailbox_delegated", "second_factor_removed"},
        ("ana", DAY): {"mailbox_taken"},
    }


def test_a_site_leaves_events_out_of_a_rule_of_the_pack(starter):
    site = Site(rules={"impossible_travel": RuleSettings(unless="address = '203.0.113.1'")})

    assert scanned(EVENTS, starter, site)["flyer", DAY] == {"new_country", "new_network_and_device"}


def test_a_sites_rule_on_days_keeps_its_meaning_when_the_pack_has_its_name(starter):
    site = Site(rules={name: RuleSettings(when="upload > 0") for name in ("impossible_travel", "password_spray")})

    assert scanned(daily("ana", [0], "upload"), starter, site) == {
        ("ana", DAY): {"impossible_travel", "password_spray"}
    }


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"event": "contry = 'NL'"}, r"\.event: there is no column 'contry'"),
        ({"event": "country_new"}, r"\.event: there is no column"),
        ({"event": "size > AVG(size)"}, r"\.event must be true or false for each event"),
        ({"event": "target ~ '('"}, r"\.event: "),
        ({"event": "target ~ detail"}, r"\.event: "),
        ({"event": "CAST(size AS INT) > 5"}, r"\.event: "),
        ({"event": "CAST(id AS BIGINT) > 5"}, r"\.event: "),
        ({"unless": "size"}, r"\.unless must be true or false"),
        ({"behaviours": ["uplod"]}, r"\.behaviours: there is no behaviour 'uplod'"),
        ({"when": "country_new"}, r"\.when: there is no column"),
        ({"subject": "address", "when": "upload > 1"}, r"\.when: there is no column"),
        ({"subject": "address", "when": "failures > 1", "event": "failed"}, ": a rule on addresses"),
    ],
)
def test_a_rule_that_cannot_run_is_named(keys, fault):
    with pytest.raises(InputError, match=rf"^rules\.mine{fault}"):
        Rules({"mine": RuleSettings(**keys)})


def test_scan_writes_a_finding_about_an_address_without_a_user(cli, tmp_path):
    (logs := tmp_path / "a.jsonl").write_bytes(
        jsonl([*EVENTS, event("bot", f"{DAY} 10:00", "tamper", category="audit", actor_type="agent")])
    )
    status, text, _ = cli("scan", logs, "--alerts", tmp_path / "alerts.jsonl")
    findings = list(map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines()))
    (spray,) = (one for one in findings if "user" not in one)
    (service,) = (one for one in findings if one["kind"] == "service")

    assert (status, f"{DAY}  {SPRAYER}\n" in text) == (0, True)
    assert (spray["address"], spray["accounts_failed"], spray["accounts_passed"]) == (SPRAYER, SPRAYED, ["entered"])
    assert (service["user"], service["rules"][0]["technique"], service["evidence_total"]) == ("bot", "T1562.008", 1)


def test_check_names_the_rules_that_some_logs_can_never_fire(cli, tmp_path):
    record = {"published": "2026-03-02T09:00:00Z", "eventType": "user.session.start", "actor": {"alternateId": "ana"}}
    (logs := tmp_path / "okta.jsonl").write_bytes(jsonl([record | {"client": {"ipAddress": "192.0.2.1"}}]))
    never = json.loads(cli("check", logs, "--json")[1])["cannot_fire"]

    assert never["aws_root_used"] == "no logs of cloudtrail"
    assert never["night_copy"] == "no file events"
    assert "no event has the field country" in never["impossible_travel"]
    assert never["active_after_leaving"] == "no directory"
    assert never.keys().isdisjoint({"guessed_password", "password_spray", "mfa_fatigue", "okta_identity_provider"})
    assert "no logs of cloudtrail: aws_root_used" in cli("check", logs)[1]


def test_check_does_not_rule_out_a_condition_that_holds_without_its_field(cli, tmp_path):
    (logs := tmp_path / "a.jsonl").write_bytes(jsonl([event("ana", f"{DAY} 10:00", "tamper", category="audit")]))
    never = json.loads(cli("check", logs, "--json")[1])["cannot_fire"]

    assert "auditing_off" not in never
    assert never["attack_tool"] == "no event has the field client"
