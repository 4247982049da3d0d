"""In Chromium: nobody's work is lost or overwritten, and a page says what holds now."""

import re

import pytest
from playwright.sync_api import expect

from feditd.service.web.auth.accounts import add_account
from tests.service.web.browser import click, enter, follow, give_reason, refresh, visit
from tests.service.web.receiver import receiver
from tests.service.web.site import PASSWORD, WHY

NOTE = "Called the manager, who"


@pytest.fixture
def number(console):
    return console.leak("ana")


@pytest.fixture
def sam(console, number, browse):
    return browse(console.hire("sam", password=PASSWORD), f"/incidents/{number}")


@pytest.fixture
def lee(console, number, browse):
    return browse(console.hire("lee"), f"/incidents/{number}")


def label(page, verdict):
    page.get_by_label("Reason for the label").fill(f"It looks {verdict}.")
    click(page, verdict)


def refused(page, button, said):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.locator(".fault, #toast.bad").filter(has_text=said)).to_be_visible()


def test_a_half_written_note_outlives_other_actions_and_is_gone_once_it_is_sent_or_they_sign_out(sam, number):
    note = sam.get_by_label("Note", exact=True)
    note.fill(NOTE)
    click(sam, "Take it")
    label(sam, "Malicious")
    follow(sam, "Queue")
    visit(sam, f"/incidents/{number}")
    expect(note).to_have_value(NOTE)
    expect(sam.get_by_label("Reason for the label")).to_be_empty()

    click(sam, "Add note")
    expect(sam.locator("#history .typed").first).to_have_text(NOTE)
    expect(note).to_be_empty()
    note.fill(NOTE)
    click(sam, "Sign out")
    assert NOTE not in sam.evaluate("JSON.stringify(sessionStorage)")


def test_a_stale_page_takes_neither_a_colleagues_label_nor_their_incident(sam, lee):
    label(sam, "Benign")
    lee.get_by_label("Reason for the label").fill("The manager knows of no reason.")
    refused(lee, "Malicious", "now has sam's label, benign")
    click(lee, "Malicious")  # with the text that they typed, now that they have seen it
    click(lee, "Take it")

    refused(sam, "Undo", "now has lee's label, malicious")
    expect(sam.locator("#label")).to_contain_text("The manager knows of no reason.")
    expect(sam.get_by_label("Assignee")).to_have_value("lee")
    lee.get_by_label("Assignee").select_option("")
    click(lee, "Assign")
    refused(sam, "Take it", "now assigned to nobody")


def test_an_incident_updates_around_what_is_being_typed(console, sam, lee):
    note = sam.get_by_label("Note", exact=True)
    sam.get_by_label("Reason for the label").fill("A backup job.")
    note.fill(NOTE)
    label(lee, "Unsure")
    click(lee, "Take it")
    console.flag("ana", "2026-03-03")

    refresh(sam)

    expect(sam.locator("#label .chip")).to_have_text("unsure")
    expect(sam.get_by_label("Assignee")).to_have_value("lee")
    expect(sam.locator(".days a")).to_have_count(2)
    sam.keyboard.type(" is away")
    expect(note).to_have_value(f"{NOTE} is away")
    refused(sam, "Benign", "now has lee's label")  # which came after sam had begun


def test_a_verdict_covers_only_what_was_shown_when_its_dialog_opened(console, sam, lee, number):
    give_reason(sam, "c", "A backup job.")
    sam.get_by_label("Benign").check()
    console.flag("ana", "2026-03-03")
    refresh(sam)
    expect(sam.locator(".days a")).to_have_count(2)
    refused(sam, "Close incident", "new evidence")
    click(sam, "Close incident")

    give_reason(lee, "c", "Theft.")
    lee.get_by_label("Confirmed").check()
    refused(lee, "Close incident", "has been closed as benign")
    expect(lee.locator(".top")).to_contain_text("closed: benign")


def test_the_name_comes_with_the_approval_and_goes_when_the_reveal_lapses(console, number, browse):
    analyst, officer = console.hire("sam"), console.hire("kim", "privacy_officer")
    asked = analyst.do("POST", f"incidents/{number}/reveal", **WHY).json()
    incident = browse(analyst, f"/incidents/{number}")
    officer.do("POST", f"requests/{asked['id']}/decision", approve=True)
    refresh(incident)
    expect(incident.locator("#identity")).to_contain_text("ana")
    person = f"/people/{console.pseudonym('ana')}"
    pages = [incident, browse(analyst, f"{person}?day=2026-03-02"), browse(analyst, f"{person}/events")]
    looks = len(officer.read("audit", q="reveal.used"))
    for page in pages:
        with page.expect_response(re.compile("/stamp")):
            refresh(page)
    assert len(officer.read("audit", q="reveal.used")) == looks

    console.now += 8 * 3600
    for page in pages:
        expect(page.locator("main")).to_contain_text("pc-ana")
        refresh(page)
        expect(page.locator("#identity")).to_have_count(0)
        assert "pc-ana" not in page.content()


def test_an_ended_sign_in_leads_back_to_the_page_and_the_note(console, sam, number):
    sam.get_by_label("Note", exact=True).fill(NOTE)
    sam.context.clear_cookies()
    refused(sam, "Add note", "Your sign-in has ended")
    follow(sam, "Sign in again")
    enter(sam, "sam")
    click(sam, "Add note")
    expect(sam.locator("#history .typed").first).to_have_text(NOTE)

    sam.context.clear_cookies()
    with sam.expect_navigation():
        refresh(sam)
    enter(sam, "sam")
    assert sam.url.endswith(f"/incidents/{number}")


def test_a_page_says_when_it_cannot_be_kept_current(sam):
    sam.route("**/stamp", lambda route: route.abort())
    refresh(sam)
    expect(sam.get_by_text("may be out of date")).to_be_visible()
    sam.unroute("**/stamp")
    refresh(sam)
    expect(sam.get_by_text("may be out of date")).to_be_hidden()


def test_requests_go_on_refreshing_after_a_refusal_and_no_click_lands_on_what_has_just_moved(console, browse):
    analyst, other = console.hire("sam"), console.hire("max", "privacy_officer")

    def ask(account):
        return analyst.do("POST", f"incidents/{console.flag(account)}/reveal", reason=f"about {account}").json()["id"]

    first = ask("ana")
    kim = browse(console.hire("kim", "privacy_officer"), "/requests")
    other.do("POST", f"requests/{first}/decision", approve=False)
    refused(kim, "Approve", "no longer waiting")
    ask("bo")
    refresh(kim)
    kim.get_by_role("button", name="Approve").hover()

    kim.clock.set_fixed_time(0)
    ask("cy")
    refresh(kim)
    expect(kim.locator("tbody tr").first).to_contain_text("about cy")
    kim.mouse.down()
    kim.mouse.up()
    expect(kim.locator("#toast")).to_contain_text("has just changed")
    assert [asked["state"] for asked in other.read("requests")] == ["pending", "pending", "refused"]


def test_a_response_shows_its_title_and_that_it_has_not_arrived(open_console, browse, monkeypatch):
    monkeypatch.setenv("SOAR_SECRET", "a secret for responses")
    statuses = [200, 503]
    with receiver(lambda *_: (statuses.pop(), {})) as url:
        response = {"title": "Wipe the laptop", "url": url, "secret": {"env": "SOAR_SECRET"}}
        console = open_console(responses={"soar-7": response})
        analyst, number = console.hire("sam"), console.flag("ana")
        analyst.do("POST", f"incidents/{number}/responses", response="soar-7", **WHY)
        kim = browse(console.hire("kim", "privacy_officer"), "/requests")
        click(kim, "Approve")
        pages = kim, browse(analyst, f"/incidents/{number}")

        for state in ("not delivered, retrying", "delivered"):
            console.now += 31
            console.housekeeper.step()
            for page in pages:
                refresh(page)
                expect(page.locator("#requests .chip").last).to_have_text(state)
                expect(page.locator("#requests")).to_contain_text("Wipe the laptop")
                assert "soar-7" not in page.locator("main").inner_text()


def test_setting_a_password_on_a_stale_page_restores_no_role_and_lifts_the_lockout(console, browse):
    add_account(console.runtime, "test", "sam", ["analyst", "privacy_officer"], password=PASSWORD)
    guesses = [console.visitor().post("session", json={"name": "sam", "password": "wrong"}) for _ in range(6)]
    assert guesses[-1].status_code == 429
    page, other = browse(console.hire("root", "administrator"), "/accounts"), console.hire("ida", "administrator")
    page.get_by_role("row", name="sam").get_by_role("button", name="Edit").click()
    page.locator("dialog[open]").get_by_label("A new password").fill("another long password")
    other.do("PATCH", "accounts/sam", roles=["analyst"])

    refused(page, "Save", "has changed sam's account")
    expect(page.locator("dialog[open]").get_by_label("Privacy officer")).not_to_be_checked()
    click(page, "Save")

    assert [one["roles"] for one in other.read("accounts") if one["name"] == "sam"] == [["analyst"]]
    console.sign_in("sam", "another long password")


def test_the_exception_dialog_covers_the_rule_and_says_plainly_what_is_missing(console, sam, lee):
    for page in (sam, lee):
        page.get_by_role("button", name="Exception").click()
        page.locator("dialog[open]").get_by_label("Reason").fill("Their job.")
    boxes = sam.locator("dialog[open]").get_by_role("checkbox").all()
    for box in boxes:
        box.uncheck()
    refused(sam, "Make it", "What is expected: choose at least 1")
    for box in boxes:
        box.check()
    click(lee, "Make it")
    expect(lee.locator("#exceptions")).to_contain_text("the rule upload with leak site")
    click(sam, "Make it")
    expect(sam.locator("#exceptions tbody tr")).to_have_count(len(boxes))


def test_search_finds_a_closed_incident_as_it_was_closed(console, browse):
    analyst, numbers = console.hire("sam"), {}
    for account, resolution in (("ana", "benign"), ("bo", "confirmed")):  # on 2027-01-15 and the day after
        numbers[account] = console.flag(account, severity="critical")
        analyst.do("POST", f"incidents/{numbers[account]}/close", resolution=resolution, **WHY)
        console.now += 86_400
    page = browse(analyst, "/incidents?view=mine")
    rows = page.locator("tbody tr")

    page.get_by_label("Search").fill(f"INC-{numbers['ana']}")
    click(page, "Filter")
    expect(rows).to_have_text([re.compile(rf"critical.*INC-{numbers['ana']}\s+1\s.*benign", re.DOTALL)])

    visit(page, "/incidents?view=closed")
    page.get_by_label("Resolution").select_option("confirmed")
    click(page, "Filter")
    expect(rows).to_contain_text([f"INC-{numbers['bo']}"])
    page.get_by_label("Resolution").select_option("")
    page.get_by_label("Closed until").fill("2027-01-15")
    click(page, "Filter")
    expect(rows).to_have_text([re.compile(f"INC-{numbers['ana']}")])
    assert [one["id"] for one in analyst.listed(view="all", closed_since="2027-01-16")] == [numbers["bo"]]
