import json
from datetime import date

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.policy import Policy
from feditd.alerts.findings.rules import Rules
from feditd.alerts.incidents.incidents import history
from feditd.alerts.incidents.risk import risk_at, to_rank, to_risk
from feditd.config.alerts import RuleSettings
from feditd.errors import InputError
from feditd.flows.findings import FlowAlert, enrol_pairs, record_flows
from tests.logs import event, night_leak, office_weeks
from tests.service.web.site import DAY_S, WHY


def close(analyst, number, resolution="benign"):
    analyst.do("POST", f"incidents/{number}/close", resolution=resolution, **WHY)


def test_findings_merge_into_one_incident_whose_risk_builds_and_fades(console):
    analyst = console.hire("sam")
    console.flag("ana", "2026-03-02")
    (first,) = analyst.listed()
    console.flag("ana", "2026-03-03", "high")
    (second,) = analyst.listed()
    console.now += 21 * DAY_S
    (later,) = analyst.listed()

    assert (second["id"], second["findings"], second["severity"]) == (first["id"], 2, "high")
    assert later["risk"] < first["risk"] < second["risk"]


@given(st.floats(0.01, 5000), st.floats(0, 2e9), st.floats(0, 400))
def test_a_rank_gives_back_its_points_halved_each_week(points, since, days):
    assert abs(risk_at(to_rank(points, since), since + days * DAY_S) - to_risk(points * 0.5 ** (days / 7))) <= 1


def test_budget_keeps_the_riskiest_and_never_hides_a_critical(open_console, database):
    console = open_console(database, incidents={"daily_budget": 2})
    analyst = console.hire("sam")
    critical = console.flag("old", severity="critical")
    console.now += 60 * DAY_S
    low, high, medium = (console.flag(severity, severity=severity) for severity in ("low", "high", "medium"))

    assert [one["id"] for one in analyst.listed()] == [critical, high, medium]
    close(analyst, high)
    close(analyst, medium)
    late = console.flag("late", severity="critical")
    assert [one["id"] for one in analyst.listed()] == [late, critical]
    assert low in [one["id"] for one in analyst.listed(view="open")]
    console.now += DAY_S
    assert [one["id"] for one in analyst.listed()] == [late, critical, low]
    assert [one["id"] for one in analyst.listed(view="closed")] in ([high, medium], [medium, high])


@pytest.mark.parametrize(
    ("later", "status"),
    [
        ({}, "closed"),
        ({"upload": 5}, "closed"),
        ({"severity": "high"}, "closed"),
        ({"day": "2026-02-01", "live": False}, "closed"),
        ({"day": "2026-03-03"}, "open"),
        ({"upload": 3, "web_leak": 1}, "open"),
        ({"upload": 900, "severity": "high"}, "open"),
        ({"severity": "critical"}, "open"),
    ],
    ids=["repeat", "a little more", "rescored", "backfill", "new day", "new behaviour", "far more", "new rule"],
)
def test_a_closed_incident_reopens_only_for_something_new(console, later, status):
    analyst, number = console.hire("sam"), console.flag("ana")
    close(analyst, number)
    console.flag("ana", severity=None)
    console.flag("ana")
    console.flag("ana", **later)

    assert analyst.read(f"incidents/{number}")["incident"]["status"] == status


def test_the_feeds_hear_that_a_withdrawn_finding_is_cleared(console):
    console.flag("ana")
    console.flag("bo")
    with console.runtime.database.write() as connection:
        Policy(console.site, ["test"]).withdraw(connection, [console.person("ana")], console.now)

    sent = [json.loads(row.body) for row in console.rows(outbox)]
    assert [(one["id"], one["status"]) for one in sent[2:]] == [(sent[0]["id"], "cleared")]


def test_a_critical_finding_that_was_dealt_with_does_not_colour_the_next(console):
    analyst, number = console.hire("sam"), console.flag("ana", severity="critical")
    close(analyst, number, "confirmed")
    console.flag("ana", "2026-03-05", "low")

    assert [(one["severity"], one["findings"]) for one in analyst.listed()] == [("low", 2)]


def test_closing_is_refused_if_a_finding_came_after_it_was_read(console):
    analyst, number = console.hire("sam"), console.flag("ana")
    as_of = analyst.read(f"incidents/{number}")["as_of"]
    console.flag("ana", "2026-03-03", "critical")

    closing = {"resolution": "benign", "as_of": as_of, **WHY}
    assert analyst.post(f"incidents/{number}/close", json=closing).status_code == 409


def test_an_exception_covers_what_it_names_until_it_expires(console):
    analyst = console.hire("sam")
    close(analyst, console.flag("ana"))
    analyst.do("POST", "exceptions", person=console.pseudonym("ana"), signs=["upload"], days=5, **WHY)
    sent = len(console.rows(outbox))

    console.flag("ana", "2026-03-03")
    assert (analyst.listed(), len(console.rows(outbox))) == ([], sent)
    assert analyst.read("findings")[0]["status"] == "excepted"
    assert [(one["owner"], one["reason"]) for one in analyst.read("exceptions")] == [("sam", WHY["reason"])]
    close(analyst, console.flag("ana", "2026-03-04", upload=3, web_leak=1))
    console.now += 6 * DAY_S
    console.flag("ana", "2026-03-03", "high")
    assert analyst.listed() == analyst.read("exceptions") == []
    console.flag("ana", "2026-03-10")
    assert len(analyst.listed()) == 1


@pytest.mark.parametrize("wrong", [{"days": 181}, {"signs": ["uplod"]}, {"signs": ["flows"]}, {"reason": " "}])
def test_an_exception_needs_a_reason_an_end_and_a_known_sign(console, wrong):
    console.flag("ana")
    body = {"person": console.pseudonym("ana"), "signs": ["upload"], "days": 5, **WHY} | wrong

    assert console.hire("sam").post("exceptions", json=body).status_code in (400, 422)


def test_a_watchlist_raises_risk_visibly_until_it_expires(console):
    analyst = console.hire("sam")
    console.flag("ana")
    console.flag("bo")
    analyst.do("POST", "watchlists", watchlist="leavers", person=console.pseudonym("ana"), days=1)

    ana, bo = analyst.listed()
    assert (ana["watchlists"], bo["watchlists"]) == ({"leavers": 2}, {})
    assert ana["risk"] > bo["risk"]
    console.sweep(days=1)
    assert [one["watchlists"] for one in analyst.listed()] == [{}, {}]


def test_the_directory_fills_the_list_of_leavers(open_console, tmp_path):
    (tmp_path / "people.csv").write_text("user,leaving_date\nana,2027-02-01\nbo,2028-01-01\ncy,\n")
    console = open_console(directory=tmp_path / "people.csv")
    analyst = console.hire("sam")
    console.flag("ana")
    console.sweep()

    assert [(one["person"], one["added_by"]) for one in analyst.read("watchlists")] == [
        (console.pseudonym("ana"), "directory")
    ]
    assert analyst.listed()[0]["watchlists"] == {"leavers": 2}
    analyst.do("DELETE", f"watchlists/leavers/{console.pseudonym('ana')}")
    console.sweep()
    console.sweep()
    assert analyst.read("watchlists") == []


def test_search_and_filters(open_console, database):
    console = open_console(database)
    analyst = console.hire("sam")
    ana, bo = console.flag("ana", web_leak=1), console.flag("bo", severity="high")
    analyst.do("PUT", f"incidents/{bo}/assignee", assignee="Sam")

    def found(**params):
        return [one["id"] for one in analyst.listed(**{"view": "all"} | params)]

    assert found(q="LEAK site") == found(q=console.pseudonym("ana")[:9]) == found(q=f"INC-{ana}") == [ana]
    assert found(severity="high") == found(view="mine") == found(q="sam") == [bo]
    assert found(q="%") == found(q="' OR 1=1 --") == found(kind="flow") == []
    assert analyst.get("incidents", params={"q": "a\0"}).status_code == 422


def test_the_database_refuses_to_edit_a_note(open_console, database):
    console = open_console(database)
    analyst, number = console.hire("sam"), console.flag("ana")
    analyst.do("POST", f"incidents/{number}/notes", text="Called their manager.")

    with pytest.raises(sa.exc.DBAPIError, match="append-only"), console.runtime.database.write() as connection:
        connection.execute(sa.update(history).values(text=None))
    assert analyst.read(f"incidents/{number}")["history"][0]["text"] == "Called their manager."


def test_a_site_rule_raises_what_the_model_does_not(open_console):
    rules = {
        "long_friday": {"when": "web_visit >= 8 and weekday IN (5) AND NOT learning", "severity": "critical"},
        "night_copy": {"enabled": False},
    }
    console = open_console(rules=rules)
    console.send([*office_weeks("ana"), *night_leak("ana")])
    found = {f["day"]: f for f in console.findings() and console.hire("sam").read("findings") if f["rules"]}
    fridays = [one for day, one in found.items() if date.fromisoformat(day).weekday() == 4]

    assert [rule["name"] for rule in found["2026-03-02"]["rules"]] == ["upload_with_leak_site"]
    assert len(fridays) == len(found) - 1 > 0
    assert all(one["severity"] == "critical" for one in fridays)
    assert all(any("rowsed the web 8 times" in reason["text"] for reason in one["reasons"]) for one in fridays)


def test_default_rules_fire_on_their_scenarios_and_not_for_a_newcomer(console):
    def classified(user, day):
        yield event(user, f"{day} 23:30", "tamper")
        yield from (event(user, f"{day} 10:0{n}", "mfa", outcome="failure", address="192.0.2.1") for n in range(5))
        yield event(user, f"{day} 10:06", "mfa", address="192.0.2.1")
        yield event(user, f"{day} 10:07", category="remote", address="192.0.2.1")
        yield event(user, f"{day} 10:08", "mailbox_rule")
        yield from night_leak(user, day)

    first_release = {"first_tampering", "upload_with_leak_site", "night_copy", "mfa_fatigue", "mailbox_takeover"}
    # Someone else keeps every source reporting.
    others = [one for day in range(2, 29) for one in classified("bo", f"2026-02-{day:02}")]
    console.send([*office_weeks("ana"), *others, *classified("ana", "2026-03-02"), *classified("new", "2026-03-02")])
    fired = {row.person: {rule["name"] for rule in row.rules} for row in console.findings() if row.rules}

    assert fired == {console.person("ana"): first_release}


@pytest.mark.parametrize(
    "when", [None, "uplod > 1", "upload >", "upload + 1", "SUM(upload) > 1", "upload > 'x'", "upload > AVG(upload)"]
)
def test_a_rule_that_cannot_run_is_named(when):
    with pytest.raises(InputError, match=r"^rules\.mine\.when"):
        Rules({"mine": RuleSettings(when=when)})


def test_hostile_flows_share_the_queue_and_repeats_notify_nobody(console):
    runtime, analyst = console.runtime, console.hire("sam")
    alerts = [FlowAlert("192.0.2.1", "198.51.100.2", 20_000, 4, 0.99, 0.5, "test", [])] * 2
    subjects = enrol_pairs(runtime.people, runtime.keys, alerts)
    with runtime.database.write() as connection:
        assert record_flows(connection, Policy(console.site, ["test"]), subjects, alerts, console.now) == 1

    (incident,) = analyst.listed(kind="flow")
    assert incident["addresses"] == "192.0.2.1 > 198.51.100.2"
    assert [json.loads(row.body)["kind"] for row in console.rows(outbox)] == ["network"]
    assert "192.0.2.1 &gt; 198.51.100.2" in analyst.get(f"/incidents/{incident['id']}").text
    analyst.do("POST", f"incidents/{incident['id']}/export", **WHY)
    analyst.do("POST", "exceptions", person=incident["subject"], signs=["flows"], days=5, **WHY)
