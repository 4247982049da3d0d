"""A whole shift in Chromium, against the service with all its roles running."""

import json
import re
import zipfile

from playwright.sync_api import expect

from feditd.detector.model.model import Model
from tests.logs import event, night_leak, office_weeks
from tests.service.web.browser import HOSTILE, PATIENCE_MS, click, follow, give_reason, photograph, press, send
from tests.service.web.site import PASSWORD


def test_a_whole_shift(server, sign_in):
    send(server, [*office_weeks("ana.silva"), *office_weeks("bo.chen")], backfill=True)
    page = sign_in("sam", "analyst")
    expect(page.get_by_role("heading", name="Queue")).to_be_visible()

    # The incident arrives without a reload, and the keyboard is enough to take it.
    send(server, [*night_leak("ana.silva"), event("ana.silva", "2026-03-02 23:55", "file_delete", target=HOSTILE)])
    expect(page.locator("[data-step]").first).to_contain_text("leak site")
    photograph(page, "queue")
    press(page, "j", "Enter")
    incident = page.url
    press(page, "a")
    expect(page.get_by_label("Assignee")).to_have_value("sam")
    expect(page.locator("#reasons")).to_contain_text("Visited a leak or paste site at 23:50")
    expect(page.locator("#reasons figure").first).to_be_visible()
    expect(page.locator("#timeline .named").first).to_be_visible()
    expect(page.locator("#reasons")).to_contain_text("wikileaks.org/…")
    assert "ana.silva" not in page.content()
    page.keyboard.press("n")
    page.keyboard.type(HOSTILE)
    press(page, "Control+Enter")
    expect(page.locator("#history")).to_contain_text(HOSTILE)

    give_reason(page, "r", "Plans went to a leak site at night.")
    press(page, "Control+Enter")
    expect(page.locator("#requests")).to_contain_text("pending")
    officer = sign_in("kim", "privacy_officer")
    expect(officer.locator("#requests")).to_contain_text("Plans went to a leak site at night.")
    photograph(officer, "requests")
    click(officer, "Approve")
    page.reload()
    expect(page.locator("#identity")).to_contain_text("ana.silva")
    expect(page.locator("#events")).to_contain_text(HOSTILE)

    for verdict in ("Malicious", "Benign"):
        page.get_by_label("Reason for the label").fill("Their manager knows of no reason for it.")
        click(page, verdict)
    click(page, "Undo")
    expect(page.locator("#label .chip")).to_have_text("malicious")
    page.keyboard.press("t")
    photograph(page, "incident")

    give_reason(page, "x", "For the legal team.")
    with page.expect_download() as download:
        press(page, "Control+Enter")
    with zipfile.ZipFile(download.value.path()) as archive:
        exported = json.loads(archive.read("incident.json"))
    assert (exported["account"], exported["labels"][1]["verdict"]) == ("ana.silva", "malicious")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    officer.reload()
    click(officer, "Revoke")
    expect(officer.locator("#requests")).to_contain_text("revoked")
    page.reload()
    assert "ana.silva" not in page.content()
    give_reason(page, "r", "One more look.")
    press(page, "Control+Enter")
    photograph(page, "incident-requests")
    click(page, "Withdraw")
    expect(page.locator("#history")).to_contain_text("withdrew sam's request for a reveal")
    officer.reload()
    photograph(officer, "requests-ended")

    press(officer, "g", "p")
    for matter in ("Matter A", "Matter B"):
        officer.get_by_role("button", name="Place a legal hold").click()
        officer.locator("dialog[open]").get_by_label("Pseudonym or account").fill("ana.silva")
        officer.locator("dialog[open]").get_by_label("Reason").fill(matter)
        click(officer, "Place it")
    photograph(officer, "privacy")
    with officer.expect_navigation():
        officer.get_by_role("row", name="Matter A").get_by_role("button", name="Release").click()
    expect(officer.locator("tbody tr")).to_have_text([re.compile("Matter B")])

    follow(page, re.compile("^P-"))
    expect(page.locator("#risk .hot").last).to_be_visible()
    photograph(page, "person")
    page.goto(incident)
    give_reason(page, "c", "Handed to legal.")
    page.get_by_label("Confirmed").check()
    click(page, "Close incident")
    expect(page.locator("#incidents")).not_to_contain_text("leak site")

    # The running trainer takes a candidate through the real gate, which needs more days than two people have.
    send(server, [one for number in range(70) for one in office_weeks(f"staff{number}")], backfill=True)
    registry, starter = server.runtime.registry, Model.load()
    card, weights = starter.to_bytes()
    candidate = Model.from_bytes(json.dumps(json.loads(card) | {"trained_on": "this site"}).encode(), weights)
    registry.submit(candidate, "a file")
    press(page, "g", "m")
    expect(page.get_by_role("button", name="Promote")).to_be_visible(timeout=5 * PATIENCE_MS)
    photograph(page, "models")
    click(page, "Promote")
    expect(page.locator(f"#active-{candidate.version}")).to_be_visible()
    send(server, night_leak("bo.chen", "2026-03-03"))
    press(page, "g", "q")
    press(page, "j", "Enter")
    expect(page.locator("#reasons")).to_contain_text(candidate.version)
    press(page, "g", "m")
    click(page, "Roll back")
    expect(page.locator(f"#active-{starter.version}")).to_be_visible()

    press(officer, "g", "l")
    for action in ("reveal.approved", "label.undone", "incident.exported", "model.promoted", "model.rolled_back"):
        expect(officer.locator("main")).to_contain_text(action)
    officer.get_by_label("About").fill("ana.silva")
    click(officer, "Filter")
    for action in ("person.looked_up", "incident.viewed", "person.viewed", "reveal.revoked", "hold.released"):
        expect(officer.locator("main")).to_contain_text(action)
    expect(officer.locator("main")).not_to_contain_text("model.promoted")
    photograph(officer, "audit")
    page.goto(incident)  # a page that refreshes itself could do so just as the session ends, and log the refusal
    click(page, "Sign out")
    page.goto(incident)
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_an_administrator_adds_an_account_and_makes_a_token(server, sign_in):
    page = sign_in("root", "administrator")
    photograph(page, "health")
    press(page, "g", "l")
    expect(page.locator(".notice")).to_contain_text("This is not the whole log")
    photograph(page, "audit-administrator")
    press(page, "g", "u")
    page.get_by_role("button", name="Add an account").click()
    form = page.locator("dialog[open]")
    form.get_by_label("Name", exact=True).fill("lee")
    form.get_by_label("First password").fill(PASSWORD)
    press(page, "Enter")
    click(page, "Disable")
    expect(page.get_by_role("row", name="lee")).to_contain_text("disabled")
    click(page, "Enable")
    expect(page.get_by_role("row", name="lee")).to_contain_text("unconfirmed")

    follow(page, "root")
    page.get_by_role("button", name="New API token").click()
    form.get_by_label("Name").fill("shipper")
    form.get_by_label("events:write").check()
    form.get_by_role("button", name="Create").click()
    expect(form.get_by_label("Copy it now")).to_have_value(re.compile("^feditd_"))
    photograph(page, "token")


def test_every_download_of_a_theft_can_be_reached(server, sign_in):
    times = (f"2026-03-02 22:{n // 60:02}:{n % 60:02}" for n in range(802))
    theft = [event("ana.silva", time, "download", target="plans.xlsx", size=48_000) for time in times]
    send(server, office_weeks("ana.silva"), backfill=True)
    send(server, [*night_leak("ana.silva"), *theft])
    page = sign_in("sam", "analyst")
    expect(page.locator("[data-step]").first).to_be_visible()
    press(page, "j", "Enter")
    photograph(page, "theft")

    follow(page, "All 802 events")
    follow(page, "Next")
    expect(page.locator("#events")).to_contain_text("101 to 200 of 802")
    follow(page, "Last")
    expect(page.locator("tbody .when:first-child")).to_have_text(["2026-03-02 22:13:20", "2026-03-02 22:13:21"])
    page.get_by_label("From", exact=True).fill("")
    page.get_by_label("Behaviour").select_option("upload")
    click(page, "Show")
    expect(page.locator("tbody tr")).to_contain_text(["wikileaks.org/…"])
