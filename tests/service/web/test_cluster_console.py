"""The console in Chromium, on a cluster with two replicas of the API."""

import json
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from feditd.service.runtime import open_existing
from feditd.service.web.auth.accounts import add_account
from tests.harness import KEY, Cluster
from tests.logs import event, night_leak, office_weeks
from tests.service.web.browser import click, enter, follow, give_reason, press, refresh, visit
from tests.service.web.cases import intrusion, theft
from tests.service.web.site import PASSWORD


@pytest.fixture(scope="module")
def cluster_shift(tmp_path_factory, kafka, redis, postgres):
    """The tests share it, so each brings its own people. Sam and lee are analysts, and kim is a privacy officer."""
    cluster = Cluster(tmp_path_factory.mktemp("console"), kafka, redis, postgres)
    with cluster.service() as service, cluster.service("api") as replica, pytest.MonkeyPatch.context() as patch:
        service.wait_until_ready()
        replica.wait_until_ready()
        patch.setenv("FEDITD_KEY", KEY)
        with open_existing(None, cluster.folder / "data", cluster.database) as runtime:
            for name, role in (("sam", "analyst"), ("lee", "analyst"), ("kim", "privacy_officer")):
                add_account(runtime, "cli", name, [role], password=PASSWORD)
        yield SimpleNamespace(service=service, replica=replica)


def signed_in(tabs, service, name):
    page = tabs.open(service.url, polling=False, refusals=True)
    page.goto(service.url)
    enter(page, name)
    return page


def test_two_analysts_and_an_officer_work_on_one_incident(cluster_shift, tabs):
    service = cluster_shift.service
    service.send(office_weeks("ana.silva"), backfill=True)
    service.send(night_leak("ana.silva"))
    service.settle()
    sam, lee = signed_in(tabs, service, "sam"), signed_in(tabs, cluster_shift.replica, "lee")
    for page in (sam, lee):
        press(page, "j", "Enter")
    number = sam.url.rpartition("/")[2]

    sam.get_by_label("Note", exact=True).fill("Called the manager, who")
    click(sam, "Take it")
    lee.get_by_role("button", name="Take it").click()
    expect(lee.locator("#toast")).to_contain_text("now assigned to sam")
    for page, verdict in ((sam, "Benign"), (lee, "Malicious")):
        page.reload()
        page.get_by_label("Reason for the label").fill("Seen.")
        click(page, verdict)
    sam.get_by_role("button", name="Undo").click()
    expect(sam.locator("#toast")).to_contain_text("lee's label, malicious")
    expect(sam.get_by_label("Note", exact=True)).to_have_value("Called the manager, who")

    give_reason(sam, "r", "For HR.")
    click(sam, "Request")
    kim = signed_in(tabs, cluster_shift.replica, "kim")
    for button, names in (("Approve", 1), ("Revoke", 0)):
        click(kim, button)
        refresh(sam)
        expect(sam.locator("#identity")).to_have_count(names)

    severity = sam.locator(".top .chip").first.inner_text()
    give_reason(sam, "c", "A planned backup.")
    sam.get_by_label("Benign").check()
    click(sam, "Close incident")
    sam.get_by_label("Search").fill(number)
    click(sam, "Filter")
    expect(sam.locator("tbody .chip")).to_have_text([severity])

    service.send([event("ana.silva", "2026-03-03 23:10", "tamper", product="endpoint agent")])
    service.settle()
    refresh(lee)
    expect(lee.locator("#history")).to_contain_text("reopened the incident for a finding on 2026-03-03")
    visit(lee, "/health")
    expect(lee.get_by_role("row", name="endpoint agent")).to_contain_text("http 127.0.0.1")


def test_an_investigation_across_shards(cluster_shift, tabs):
    service, others = cluster_shift.service, [f"colleague{n}" for n in range(8)]
    service.send(
        [*office_weeks("bo.chen"), *(one for user in others for one in theft(user, 9, "2026-02-26"))], backfill=True
    )
    service.send([*theft("bo.chen"), *night_leak("bo.chen"), *intrusion("bo.chen", *others)])
    service.settle()
    page = signed_in(tabs, cluster_shift.replica, "lee")

    follow(page, "Trials")
    page.get_by_label("Rule, as in").fill('behaviours = ["download"]\nwhen = "events > 800"')
    click(page, "Try the rule")
    expect(page.locator("#hits tbody tr")).to_have_count(1)
    follow(page, "INC-")
    expect(page.locator("#reasons li", has_text="Downloaded files")).to_contain_text(
        "Colleagues: most do this, 9 a day"
    )
    give_reason(page, "x", "For HR.")
    with page.expect_download() as download:
        click(page, "Download")
    with zipfile.ZipFile(download.value.path()) as files:
        assert json.loads(files.read("incident.json"))["totals_by_behaviour"]["download"]["files"] == 802
    follow(page, "Timeline")
    expect(page.locator("#events")).to_contain_text("802 downloads from 3 libraries, 2.1 GB, 14:02 to 14:51")
    with page.expect_navigation():
        page.get_by_title("Who else touched this address?").click()
    expect(page.locator("#pivot")).to_contain_text("9 people, 9 events")

    with page.expect_navigation():
        page.locator("tbody tr", has_not_text="critical").get_by_role("link").first.click()
    number = page.request.post(
        f"{cluster_shift.replica.url}/api/v1/incidents",
        data={"person": page.url.rpartition("/")[2], "reason": "The same address."},
        headers={"X-CSRF-Token": page.locator("meta[name=csrf]").get_attribute("content")},
    ).json()["id"]
    visit(page, f"/incidents/{number}")
    expect(page.locator("#history")).to_contain_text("lee referred them")
    follow(page, "Report")
    expect(page.locator("#severities")).to_contain_text("Opened by a referral: 1")
