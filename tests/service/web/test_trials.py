"""Trials of rules and sensitivities, which must give what adopting them gives."""

import itertools
import random
import tomllib
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa
from playwright.sync_api import expect

from feditd.alerts.findings.findings import findings
from feditd.alerts.findings.measures import MEASURE
from feditd.alerts.findings.scores import scores
from feditd.alerts.investigation.trial_rules import as_toml, naming_columns, read_rule
from feditd.alerts.rules.day_columns import MEASURED
from feditd.config import Site
from feditd.dates import to_date
from feditd.errors import InputError
from feditd.storage.audit import audit
from feditd.stream.archive.events import chunks
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.rules.definitions import pack
from tests.harness import SteppedSite
from tests.logs import event, night_leak, office_weeks
from tests.service.web.browser import click, follow, photograph, refresh
from tests.service.web.cases import ATTACKER, DAY, checkpoint, theft
from tests.service.web.site import WHY

RULES = {
    "busy": 'when = "file_read > 2 * file_read_usual OR (logon_off_hours > 0 AND NOT learning) OR upload_first"',
    "large": 'event = "size > 900 AND hour < 12"',
    "several": 'behaviours = ["upload", "share"]\nwhen = "events >= 2 AND weekday < 4"',
    "rare": 'behaviours = ["share"]\nwhen = "earlier_days BETWEEN 5 AND 8"',
    "seldom": 'event = "size > 950"\nwhen = "earlier_days < 6"',
    "novel": 'behaviours = ["upload"]\nwhen = "target_new"',
    "elsewhere": 'behaviours = ["logon", "network_logon"]\nevent = "address IS NOT NULL"\nwhen = "address_days < 2"',
}


def six_weeks():
    chance = random.Random(3)
    for day, user, _ in itertools.product(range(42), ("ana", "bo", "cy", "di"), range(7)):
        at = datetime(2026, 1, 5) + timedelta(day, hours=min(max(chance.gauss(12, 3), 0), 23))
        (action,) = chance.choices(["logon", "file_read", "upload", "share"], [5, 10, 3, 1])
        fields = {"target": f"docs/{chance.randrange(90)}.txt", "address": f"192.0.2.{chance.randrange(20)}"}
        yield event(user, f"{at:%Y-%m-%d %H:%M}", action, size=chance.randrange(1000), **fields)


def tried(client, rule, **more):
    return client.do("POST", "trials/rule", rule=rule, limit=10_000, **WHY, **more).json()


def test_a_trial_gives_the_findings_that_the_rule_or_the_sensitivity_then_gives(open_console, tmp_path, starter):
    events, console = list(six_weeks()), open_console(privacy={"second_person": False})
    console.send(events[:1000], live=False)
    checkpoint(console)
    console.send(events[1000:])
    console.settle()
    rules = {name: tomllib.loads(text) for name, text in RULES.items()}
    adopted = SteppedSite(tmp_path / "adopted", starter, Site(rules=rules))
    adopted.send(events, live=False)
    found, analyst = adopted.findings(), console.hire("sam")
    names = {row.person: adopted.runtime.people.name(row.person) for row in found}
    adopted.close()

    for name, text in RULES.items():
        trial = tried(analyst, text)
        days = {
            (console.pseudonym(names[row.person]), str(to_date(row.day)))
            for row in found
            if any(hit["name"] == name for hit in row.rules)
        }
        expected = {(subject, day) for subject, day in days if day >= trial["since"]}
        assert (name, {(hit["subject"], hit["day"]) for hit in trial["hits"]}) == (name, expected)
        assert 0 < trial["findings"] == sum(week["findings"] for week in trial["weeks"]) < trial["days"], name
        assert (trial["per_week"], trial["untried"]) == (round(len(expected) * 7 / 30, 1), 0)

    strict, same, loose = (
        analyst.do("POST", "trials/sensitivity", false_findings_per_1000=rate, since="2000-01-01").json()
        for rate in (0.1, console.site.model.false_findings_per_1000, 30)
    )
    flagged = {(pseudonym(row.person), str(to_date(row.day))) for row in console.rows(scores) if row.flagged}
    assert ({(hit["subject"], hit["day"]) for hit in same["hits"]}, same["new"], same["lost"]) == (flagged, 0, 0)
    assert strict["findings"] + strict["lost"] == len(flagged) <= loose["findings"]


def test_a_sensitivity_moves_the_threshold(console, starter):
    console.send([event(user, f"{DAY} 09:00") for user in ("ana", "bo")])
    console.settle()
    odds = starter.threshold / (1 - starter.threshold)
    with console.runtime.database.write() as connection:
        for user, times in (("ana", 2), ("bo", 0.5)):
            score = {"score": odds * times / (1 + odds * times), "flagged": times > 1}
            connection.execute(sa.update(scores).filter_by(person=console.person(user)).values(score))
    analyst = console.hire("sam")

    trials = [analyst.do("POST", "trials/sensitivity", false_findings_per_1000=rate).json() for rate in (0.5, 3, 20)]

    assert [(trial["findings"], trial["lost"]) for trial in trials] == [(0, 1), (1, 0), (2, 0)]
    assert analyst.post("trials/sensitivity", json={"false_findings_per_1000": 0}).status_code == 422


def test_scores_keep_all_that_rules_read():
    assert set(MEASURED) <= set(MEASURE.names)


@pytest.mark.parametrize(
    ("rule", "naming"),
    [
        ("event = \"host = 'pc-ana'\"", {"host"}),
        ("""unless = '''lower("user") <> 'ana' '''""", {"user"}),
        ("event = \"NULLIF(address, '10.0.0.7') IS NULL\"", {"address"}),
        ("when = \"team = 'Board' AND days_to_leaving < 9\"", {"team", "days_to_leaving"}),
        ("event = \"address IS NOT NULL AND country = 'NL' AND operation <> 'host'\"", set()),
        ('when = "upload > 3"', set()),
    ],
)
def test_which_rules_could_single_someone_out(rule, naming):
    assert naming_columns(read_rule(rule, {}), {}) == naming


def test_each_rule_of_the_pack_can_be_tried_as_it_is_shown():
    for name, settings in pack().items():
        rule = read_rule(as_toml(name, settings), {})
        assert (rule.settings, naming_columns(rule, {})) == (settings.model_copy(update={"enabled": True}), set())


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("when = ", "rule: Invalid value"),
        ('wen = "upload > 1"', "rule: wen: "),
        ('when = "uplod > 1"', "there is no column 'uplod'"),
        ("[rules.a]\n[rules.b]", "exactly one"),
        ("event = \"action IN (SELECT * FROM read_csv('absent.csv'))\"", "takes no 'SELECT'"),
        ("event = \"action = E'\\\\'' OR read_csv/**/('absent.csv')\"", "takes no"),
        ("event = \"length(lpad(action, 9, 'x')) > 1\"", "cannot call lpad"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(rule, said):
    with pytest.raises(InputError, match=said):
        read_rule(rule, {})


def test_a_trial_hides_ones_own_days_and_says_what_it_could_not_try(open_console, database):
    console = open_console(database)
    failures = [event(f"user{n}", f"{DAY} 03:00", outcome="failure", address=ATTACKER) for n in range(3)]
    console.send(
        [*failures, *(one | {"operation": "("} for user in ("ana", "bo", "cy", "sam") for one in theft(user, 5))]
    )
    checkpoint(console)
    console.settle()
    with console.runtime.database.write() as connection:
        connection.execute(sa.delete(chunks).filter_by(person=console.person("bo")))
        connection.execute(sa.update(scores).filter_by(person=console.person("cy")).values(measures=None))
    analyst, before = console.hire("sam"), console.rows(findings)

    on_events, on_days = tried(analyst, 'behaviours = ["download"]'), tried(analyst, 'when = "download > 1"')
    on_addresses = tried(analyst, 'subject = "address"\nwhen = "accounts_failed = 3"')

    assert ([hit["subject"] for hit in on_events["hits"]], on_events["untried"]) == ([console.pseudonym("ana")], 2)
    assert (on_days["findings"], on_days["untried"], on_days["per_week"]) == (2, 1, 14)
    assert [hit["subject"][:2] for hit in on_addresses["hits"]] == ["A-"]
    assert analyst.post("trials/rule", json={"rule": 'event = "action ~ operation"'}).status_code == 400
    assert (console.rows(findings), sum(row.action == "trial.run" for row in console.rows(audit))) == (before, 3)


def test_trying_in_the_console(console, browse):
    console.send([*office_weeks("ana.silva"), *office_weeks("bo"), *theft("bo", 30, "2026-02-17")], live=False)
    console.send([*night_leak("ana.silva"), *theft(count=50)])
    console.settle()
    page = browse(console.hire("sam"), "/rules")
    follow(page, "night_copy")
    rule = page.get_by_label("Rule, as in")
    assert "copy_to_removable_first" in rule.input_value()
    photograph(page, "trials")

    rule.fill('when = "download >= 30"')
    click(page, "Try the rule")
    expect(page.locator("#hits tbody tr")).to_contain_text([DAY, "2026-02-17"])
    expect(page.locator("#trial .tile").first).to_contain_text("0.5")
    photograph(page, "trial")
    rule.fill("event = \"host = 'pc-bo'\"")
    page.get_by_role("button", name="Try the rule").click()
    expect(page.locator(".fault")).to_contain_text("could single someone out")
    page.get_by_label("Reason, if").fill("A shared machine in the lab.")
    click(page, "Try the rule")
    expect(page.locator("#trial")).to_contain_text("A privacy officer must approve")
    assert console.session("sam").post("trials/rule", json={"rule": rule.input_value(), **WHY}).status_code == 403
    click(browse(console.hire("kim", "privacy_officer"), "/requests"), "Approve")
    refresh(page)
    expect(page.locator("#hits")).to_contain_text(console.pseudonym("bo"))

    follow(page, "Trials")
    page.get_by_label("False findings").fill("10")
    click(page, "Try the sensitivity")
    expect(page.locator("#trial")).to_contain_text("no longer flagged")
    photograph(page, "sensitivity")
