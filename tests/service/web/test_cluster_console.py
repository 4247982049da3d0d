"""The console in Chromium, on a cluster with two replicas of the API."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from feditd.service.runtime import open_existing
from feditd.service.web.auth.accounts import add_account
from tests.harness import KEY, Cluster
from tests.logs import event, night_leak, office_weeks
from tests.service.web.browser import click, enter, give_reason, press, refresh, visit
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
