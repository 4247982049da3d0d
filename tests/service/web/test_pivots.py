"""Pivots, and the second person that a typed value may need."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from feditd.alerts.privacy.pivot_requests import pivot_requests
from feditd.service.web.auth.accounts import change_account
from feditd.storage.audit import audit
from tests.logs import event, office_weeks
from tests.service.web.browser import click, follow, photograph, refresh
from tests.service.web.cases import ATTACKER, DAY, checkpoint, intrusion
from tests.service.web.site import WHY

PAY = "\\\\files\\hr\\pay.xlsx"
EVERYONE = ("ana.silva", "bo", "cy")


@pytest.fixture
def site(console):
    events = [*office_weeks("ana.silva", 2), *intrusion("ana.silva", "bo", "ana.silva")]
    for user in EVERYONE:
        events += [event(user, f"{DAY} 10:00", "file_read", target=PAY, host="kiosk", address="10.0.0.1")]
        events += [event(user, f"{DAY} 10:01", "file_read", target="/home/u17/notes.txt")]
        events += [event(user, f"{DAY} 10:02", "mail_send", target="u17@corp.example; jobs@rival.example")]
    events += [
        event("bo", f"{DAY} 11:00", host="pc-ana.silva"),
        event("cy", f"{DAY} 11:00", host="lt-204", address="10.0.0.7"),
    ]
    events += [event("cy", f"2026-02-0{day} 07:00", address="198.51.100.4") for day in range(1, 7)]
    events += [event("cy", f"{DAY} 12:00", "upload", target="https://www.mega.nz/up", address="198.51.100.99")]
    events += [event("cy", f"{DAY} 12:01", "file_write", target="drafts/cv.docx")]
    events += [event("ana.silva", f"{DAY} 12:02", "web_visit", target="https://silva-photos.example/")]
    console.send(events[::2])
    checkpoint(console)
    console.send(events[1::2])
    return console


def ask(client, field, value, **more):
    return client.post("pivots", json={"field": field, "value": value, **WHY, **more})


def test_a_masked_value_leads_to_everyone_who_touched_it(site):
    analyst, ana, bo = site.hire("sam"), site.pseudonym("ana.silva"), site.pseudonym("bo")
    logon, read, *_ = analyst.read(f"people/{bo}/events")
    expected = [{"person": who, "events": count, "first": DAY, "last": DAY} for who, count in ((ana, 2), (bo, 1))]

    for value in (logon["address"], *logon["pivots"]):
        assert analyst.do("POST", "pivots", field="address", value=value).json() == expected
    assert len(analyst.do("POST", "pivots", field="target", value=read["pivots"][-1]).json()) == 3
    assert analyst.do("POST", "pivots", field="address", value=logon["address"], until="2026-03-01").json() == []
    assert [one["time"] for one in analyst.read(f"people/{ana}/events", touching=logon["pivots"][0])] == [
        "03:10:00",
        "03:12:00",
    ]
    assert [row.actor for row in site.rows(audit) if row.action == "pivot.run"] == ["sam"] * 4
    assert [one["person"] for one in ask(site.hire("bo"), "address", ATTACKER).json()] == [ana]


def test_a_typed_value_needs_a_reason_and_a_second_person_if_it_points_to_one(site):
    analyst = site.hire("sam")
    free = {
        ("address", ATTACKER): 2,
        ("address", "198.51.100.99"): 1,
        ("address", "10.0.0.1"): 3,
        ("host", "KIOSK"): 3,
        ("host", "unheard-of"): 0,
        ("target", "mega.nz/…"): 1,
        ("target", "https://mega.nz/up"): 1,
        ("target", "rival.example"): 3,
        ("target", PAY): 3,
        ("target", "Pay.xlsx"): 3,
    }
    personal = [("host", "pc-ana.silva"), ("host", "lt-204"), ("address", "10.0.0.7"), ("address", "198.51.100.4")]
    personal += [
        ("target", one) for one in ("u17@corp.example", "/home/u17/notes.txt", "cv.docx", "silva-photos.example")
    ]

    assert {asked: len(ask(analyst, *asked).raise_for_status().json()) for asked in free} == free
    for asked in personal:
        for dates in ({}, {"since": "2026-02-06", "until": "2026-02-06"}):
            answer = ask(analyst, *asked, **dates)
            assert (asked, answer.status_code, "P-" in answer.text) == (asked, 403, False)
    assert analyst.post("pivots", json={"field": "address", "value": ATTACKER}).status_code == 400
    assert analyst.get("/pivots", params={"value": "lt-204"}).status_code == 400
    assert analyst.get(f"people/{site.pseudonym('cy')}/events", params={"touching": "lt-204"}).status_code == 422
    assert sum(one["state"] == "pending" for one in analyst.read("pivots/requests")) == len(personal)
    stored = str(site.rows(audit)) + str(site.rows(pivot_requests))
    assert [value for _, value in (*free, *personal) if value in stored] == []
    assert not any(row.handle in str(site.rows(audit)) for row in site.rows(pivot_requests))


def test_no_typed_value_or_date_causes_a_fault(site):
    analyst, person = site.hire("sam"), site.pseudonym("ana.silva")
    dates = st.none() | st.dates().map(str)

    @settings(max_examples=30)
    @given(st.sampled_from(["address", "host", "target"]), st.text("a.@/\\:…1 %?#\0-", max_size=9), dates, dates)
    def check(field, value, since, until):
        assert ask(analyst, field, value, since=since, until=until).status_code in (200, 403, 422)
        chosen = {"since": since or "", "until": until or ""}
        assert analyst.get(f"/people/{person}/timeline", params=chosen).status_code in (200, 422)

    check()


def test_an_approval_is_for_one_analyst_and_ends(site):
    analyst, other, officer = (
        site.hire("sam", "analyst", "privacy_officer"),
        site.hire("lee"),
        site.hire("kim", "privacy_officer"),
    )

    def approved():
        assert ask(analyst, "host", "lt-204").status_code == 403
        number = officer.read("pivots/requests")[0]["id"]
        assert analyst.post(f"pivots/requests/{number}/decision", json={"approve": True}).status_code == 403
        officer.do("POST", f"pivots/requests/{number}/decision", approve=True)
        assert ask(analyst, "host", "LT-204").json()[0]["person"] == site.pseudonym("cy")
        return number

    number = approved()
    assert other.get(f"/pivots/{number}").status_code == 404
    assert site.pseudonym("cy") not in officer.get("pivots/requests").text + officer.get("/requests").text
    assert site.hire("cy", "privacy_officer").read("pivots/requests") == []
    assert [row.subject for row in site.rows(audit) if row.action == "reveal.used"] == [site.pseudonym("cy")]
    officer.do("POST", f"pivots/requests/{number}/revoke")
    approved()
    site.now += 8 * 3600
    approved()
    change_account(site.runtime, "test", "kim", disabled=True)
    assert ask(analyst, "host", "lt-204").status_code == 403
    assert [one["state"] for one in analyst.read("pivots/requests")] == ["pending", "cancelled", "expired", "revoked"]


def test_a_value_that_comes_to_point_to_one_person_is_refused_from_then_on(site):
    analyst = site.hire("sam")
    number = analyst.do("POST", "pivots/requests", field="host", value="lt-999", **WHY).json()["id"]
    assert analyst.get(f"/pivots/{number}").status_code == 200

    site.send([event("cy", f"{DAY} 13:00", host="lt-999")])

    assert analyst.get(f"/pivots/{number}").status_code == 403


def test_a_reveal_of_one_person_does_not_unmask_the_owner_of_a_machine_that_they_used(site, browse):
    analyst, officer, bo = site.hire("sam"), site.hire("kim", "privacy_officer"), site.pseudonym("bo")
    borrowed = {"field": "host", "value": analyst.read(f"people/{bo}/events")[-1]["pivots"][0]}
    assert len(analyst.do("POST", "pivots", **borrowed).json()) == 2
    analyst.do("POST", f"incidents/{site.flag('bo')}/reveal", **WHY)
    officer.do("POST", "requests/1/decision", approve=True)
    site.now += 9 * 3600

    assert analyst.post("pivots", json=borrowed | {"since": DAY}).status_code == 403
    page = browse(analyst, f"/pivots?value={borrowed['value']}")
    assert site.pseudonym("ana.silva") not in page.content()
    page.get_by_label("Reason").fill("Whose machine was it?")
    photograph(page, "pivot-borrowed")
    click(page, "Request")
    officer.do("POST", "pivots/requests/1/decision", approve=True)
    page.reload()
    expect(page.locator("#pivot")).to_contain_text(site.pseudonym("ana.silva"))


def test_typed_pivots_are_erased_with_their_person_and_expire(site):
    analyst = site.hire("sam")
    ask(analyst, "host", "lt-204")
    ask(analyst, "host", "kiosk")

    site.hire("kim", "privacy_officer").do("POST", "erasures", person="cy", reference="1")
    assert [row.person for row in site.rows(pivot_requests)] == [None]
    assert len(ask(analyst, "target", PAY).json()) == 2
    site.sweep(731)
    assert site.rows(pivot_requests) == []


def test_pivoting_in_the_console(site, browse):
    analyst, bo = site.hire("sam"), site.pseudonym("bo")
    site.flag("ana.silva")
    page = browse(analyst, f"/people/{bo}/timeline")
    with page.expect_navigation():
        page.get_by_title("Who else touched this address?").first.click()
    expect(page.locator("tbody tr")).to_contain_text(["INC-", bo])
    assert ATTACKER not in page.content()
    photograph(page, "pivot")
    follow(page, "2 events")
    expect(page.locator("tbody .when:first-child")).to_have_text(["03:10:00", "03:12:00"])

    for value, shown in (("kiosk", "3 people"), ("lt-204", "A privacy officer must approve")):
        follow(page, "Pivots")
        page.get_by_label("Kind").select_option("host")
        page.get_by_label("Value").fill(value)
        page.get_by_label("Reason").fill("Found on the stolen badge's desk.")
        photograph(page, "pivots")
        click(page, "Search")
        expect(page.locator("#pivot")).to_contain_text(shown)
    officer = browse(site.hire("kim", "privacy_officer"), "/requests")
    photograph(officer, "pivot-requests")
    click(officer, "Approve")
    refresh(page)
    expect(page.locator("#pivot")).to_contain_text(site.pseudonym("cy"))
    click(officer, "Revoke")
    refresh(page)
    expect(page.locator("#pivot")).to_contain_text("This request is revoked")
