"""A case that someone opens, and what HR and Legal get of it."""

import csv
import io
import json
import zipfile

from playwright.sync_api import expect

from feditd.storage.audit import audit
from tests.logs import event, office_weeks
from tests.service.web.browser import click, follow, give_reason, photograph, press
from tests.service.web.cases import DAY, theft
from tests.service.web.site import WHY


def unpacked(file):
    with zipfile.ZipFile(file) as files:
        tables = (list(csv.DictReader(io.StringIO(files.read(f"{name}.csv").decode()))) for name in ("events", "files"))
        return *tables, json.loads(files.read("incident.json")), files.read("report.html").decode()


def export(analyst, number, **dates):
    return unpacked(io.BytesIO(analyst.do("POST", f"incidents/{number}/export", **WHY, **dates).content))


def test_a_referral_stays_in_the_queue_until_a_verdict(open_console, database):
    console = open_console(database)
    console.send(office_weeks("ana", 1))
    console.settle()
    analyst, ana = console.hire("sam"), console.pseudonym("ana")

    number = analyst.do("POST", "incidents", person=ana, **WHY).json()["id"]
    analyst.do("POST", "watchlists", watchlist="leavers", person=ana, days=3)
    (listed,) = analyst.listed()
    assert (listed["id"], listed["severity"], listed["risk"], listed["last_day"]) == (number, "high", 75, "2026-01-09")
    assert analyst.read(f"incidents/{number}")["history"][-1]["text"] == WHY["reason"]
    assert [row.subject for row in console.rows(audit) if row.action == "incident.referred"] == [ana]
    console.now += 1
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    assert console.flag("ana", severity="low") == number
    assert analyst.listed()[0]["severity"] == "low"
    analyst.do("POST", f"incidents/{number}/close", resolution="benign", **WHY)
    assert analyst.do("POST", "incidents", person=ana, **WHY).json()["id"] == number
    assert [one["severity"] for one in analyst.listed(q="referred")] == ["high"]


def test_only_an_officer_refers_by_account_and_the_name_reaches_no_analyst(console):
    console.send([event("ana.silva", f"{DAY} 09:00"), event("sam", f"{DAY} 09:00")])
    analyst, officer = console.hire("sam"), console.hire("kim", "privacy_officer")
    both = console.hire("lee", "analyst", "privacy_officer")

    def status(client, person, reason="HR called."):
        return client.post("incidents", json={"person": person, "reason": reason}).status_code

    assert [status(analyst, "ana.silva"), status(both, "ana.silva"), status(officer, "nobody")] == [400, 403, 404]
    assert [status(analyst, console.pseudonym("sam")), status(officer, "ana.silva", " ")] == [404, 422]
    assert analyst.listed() == []
    assert status(officer, "ana.silva", "Ana Silva's manager called.") == 201
    assert analyst.read(f"incidents/{analyst.listed()[0]['id']}")["history"][0]["text"] == "… …'s manager called."


def test_an_export_totals_the_whole_theft_even_where_it_cannot_list_it(open_console, monkeypatch):
    console = open_console(privacy={"second_person": False})
    blocked = event("ana.silva", f"{DAY} 15:00", "upload", target="https://mega.nz/a.zip", size=9, outcome="blocked")
    unflagged = [*theft(count=10, day="2026-03-03"), event("ana.silva", "2026-03-03 09:00")]
    console.send([*theft(), blocked, *unflagged, event("ana.silva", "2026-03-04 09:00", "file_read", target="=a.txt")])
    console.flag("ana.silva", download=802)
    number, analyst = console.flag("ana.silva", "2026-03-04", file_read=1), console.hire("sam")

    masked = export(analyst, number)
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)
    one_day = export(analyst, number, since="2026-03-03", until="2026-03-03")
    monkeypatch.setattr("feditd.alerts.investigation.exported_events.MAX_EXPORTED_EVENTS", 100)
    events, files, content, report = export(analyst, number)

    assert (len(masked[0]), len(masked[1]), "design" in str(masked)) == (814, 803, False)
    assert "802 downloads from 3 libraries, 2.1 GB, 14:02 to 14:51" in masked[3]
    assert (len(one_day[0]), one_day[2]["totals"]["files"]) == (11, 10)
    assert (len(events), content["events_left_out"], content["totals"]) == (100, 714, masked[2]["totals"])
    assert content["totals"] == {
        "events": 814,
        "failed": 1,
        "files": 803,
        "attachments": 0,
        "bytes": 812 * 2_620_000,
        "without_size": 1,
    }
    assert content["totals_by_behaviour"]["download"]["files"] == 802
    assert "803 different files, 2.1 GB" in report
    assert (files[0]["target"][-12:], files[0]["events"], files[0]["first"]) == ("design0.docx", "2", f"{DAY} 14:02:00")
    assert files[-1]["target"] == "'=a.txt"


def test_hr_calls_and_gets_an_export(console, browse, tabs, tmp_path):
    console.send([*office_weeks("ana.silva"), *theft(count=12, day="2026-02-27"), *office_weeks("bo")], live=False)
    console.settle()
    officer = browse(console.hire("kim", "privacy_officer"), "/privacy")
    officer.get_by_role("button", name="Refer a person").click()
    officer.locator("dialog[open]").get_by_label("Pseudonym or account").fill("ana.silva")
    officer.locator("dialog[open]").get_by_label("Reason").fill("Ana resigned, and joins a competitor.")
    photograph(officer, "refer")
    press(officer, "Control+Enter")

    page = browse(console.hire("sam"), f"/people/{console.pseudonym('bo')}")
    page.get_by_role("button", name="Open a case").click()
    page.locator("dialog[open]").get_by_label("Reason").fill("They used the same address.")
    click(page, "Open it")
    expect(page.get_by_role("heading", name="Referred for investigation")).to_be_visible()
    photograph(page, "referred")
    follow(page, "Queue")
    with page.expect_navigation():
        page.get_by_role("row", name=console.pseudonym("ana.silva")).get_by_role("link").click()
    expect(page.locator("#history")).to_contain_text("… resigned, and joins a competitor.")
    give_reason(page, "x", "For HR.")
    page.locator("dialog[open]").get_by_label("From").fill("2026-02-26")
    with page.expect_download() as download:
        click(page, "Download")
    events, _, _, report = unpacked(download.value.path())

    assert {row["day"] for row in events} == {"2026-02-26", "2026-02-27"}
    reader = tabs.open("")
    reader.set_content(report)
    expect(reader.locator("#totals")).to_contain_text("12 different files, 31.4 MB")
    expect(reader.get_by_role("row", name="Downloaded files").first).to_contain_text("31.4 MB")
    photograph(reader, "export")
