"""The report for management."""

import re

from playwright.sync_api import expect

from tests.logs import event
from tests.service.web.browser import click, follow, photograph
from tests.service.web.cases import DAY
from tests.service.web.site import DAY_S, WHY

PERIOD = {"since": "2027-01-15", "until": "2027-01-28"}  # the site's clock starts on the first of these


def two_weeks(console):
    """Five incidents, of which one is closed twice, and a referral."""
    console.send([event("ed", f"{DAY} 09:00"), event("ed", f"{DAY} 09:05", "upload", product="okta")])
    analyst = console.hire("lee")
    severities = {"ana": "critical", "bo": "critical", "cy": "critical", "di": "low", "sam": "critical"}
    numbers = {user: console.flag(user, "2027-01-15", severity) for user, severity in severities.items()}
    for user, resolution in (("ana", "confirmed"), ("bo", "benign"), ("sam", "confirmed"), ("cy", "benign")):
        console.now += 2 * 3600
        analyst.do("POST", f"incidents/{numbers[user]}/close", resolution=resolution, **WHY)
    console.now += 7 * DAY_S
    analyst.do("POST", f"incidents/{numbers['ana']}/reopen", **WHY)
    analyst.do("POST", "incidents", person=console.pseudonym("ed"), **WHY)
    console.now += 10 * DAY_S
    analyst.do("POST", f"incidents/{numbers['ana']}/close", resolution="inconclusive", **WHY)


def test_the_report_counts_a_period_as_it_was_and_leaves_out_ones_own_case(open_console, database):
    console = open_console(database)
    two_weeks(console)
    analyst = console.hire("sam")

    report = analyst.read("report", **PERIOD)
    techniques = {one["technique"]: one for one in report["coverage"]}

    assert report["opened"] == {"critical": 4, "high": 1, "medium": 0, "low": 1}
    assert report["outcomes"] == {"confirmed": 1, "benign": 2, "inconclusive": 0}
    assert (report["referred"], report["open_at_end"]) == (1, 3)
    assert [(week["opened"], week["closed"]) for week in report["weeks"]] == [(4, 3), (2, 0)]
    assert (report["time_to_close"]["all"]["closed"], round(report["time_to_close"]["all"]["median_hours"])) == (3, 4)
    assert [(one["name"], one["findings"], one["benign"], one["confirmed"]) for one in report["rules"]] == [
        ("night_copy", 3, 2, 1),
        ("the model", 1, 0, 0),
    ]
    assert (techniques["T1567"]["is_covered"], techniques["T1052.001"]["is_covered"]) == (True, False)
    assert "no event has the field address" in techniques["T1078"]["missing"]
    assert "no device events" in techniques["T1052.001"]["missing"]
    assert console.session("lee").read("report", **PERIOD)["outcomes"]["confirmed"] == 2
    assert analyst.read("report", since="2027-01-29")["outcomes"]["inconclusive"] == 1
    for dates in ({"since": "2027-03-01"}, {"since": "0001-01-01"}, {"until": "9999-12-31"}):
        assert analyst.get("report", params=dates).status_code == 400


def test_the_report_prints_without_names_or_navigation(console, browse):
    two_weeks(console)
    page = browse(console.hire("sam"), "/incidents")
    follow(page, "Report")
    for label, day in zip(("From", "To"), PERIOD.values(), strict=True):
        page.get_by_label(label, exact=True).fill(day)
    click(page, "Show")
    expect(page.locator("#summary")).to_contain_text("4.0 h")
    expect(page.locator("#rules tbody tr").first).to_contain_text("67%")
    expect(page.locator("#coverage")).to_contain_text("no device events")
    assert not re.search(r"P-[0-9a-f]{16}|INC-|\b(ana|lee)\b", page.locator("main").inner_text())
    photograph(page, "report")
    page.evaluate("() => { window.print = () => (document.title = 'printed'); }")
    page.get_by_role("button", name="Print").click()
    expect(page).to_have_title("printed")

    page.emulate_media(media="print")
    expect(page.locator("nav")).to_be_hidden()
    expect(page.get_by_role("button", name="Print")).to_be_hidden()
    photograph(page, "report-printed")
