import pytest

from feditd.config import Site
from tests.service.web.site import WHY


def token(console, client):
    made = client.do("POST", "tokens", name="siem", scopes=["audit:read"]).json()
    return console.visitor(Authorization=f"Bearer {made['token']}")


def test_each_way_of_opening_a_case_is_audited_once(open_console, database):
    console = open_console(database)
    number, person = console.flag("ana"), console.pseudonym("ana")
    analyst, officer = console.hire("sam"), console.hire("kim", "privacy_officer")
    ways = {
        f"/incidents/{number}": ["incident.viewed"],
        f"/incidents/{number}?day=2026-03-01": ["incident.viewed"],
        f"/people/{person}": ["person.viewed"],
        f"/people/{person}?day=2026-03-02": ["person.viewed"],
        f"incidents/{number}": ["incident.viewed"],
        f"people/N{person[1:]}": ["person.viewed"],
        f"people/{person}/days/2026-03-02": ["day.viewed"],
        f"people/{person}/events?since=2026-03-02": ["events.viewed"],
        f"/people/{person}/events?behaviour=upload": ["events.viewed"],
        f"findings/{analyst.read('findings')[0]['id']}": ["finding.viewed"],
        f"findings?person={person}": ["person.viewed"],
        f"scores?person={person}": ["person.viewed"],
        "/incidents": [],
        "/requests": [],
    }

    for _ in range(2):
        for path, actions in ways.items():
            before = len(officer.read("audit", q=person))
            for _ in range(3):
                analyst.get(path).raise_for_status()
                console.now += 4
            added = officer.read("audit", q=person)[::-1][before:]
            assert [(entry["actor"], entry["action"]) for entry in added] == [("sam", a) for a in actions], path
        console.now += 300
    console.hire("lee").read(f"incidents/{number}")
    assert officer.read("audit", q=person)[0]["actor"] == "lee"


def test_a_search_by_account_is_audited_and_finds_merged_and_erased_people(open_console, database):
    console = open_console(database)
    analyst = console.hire("sam")
    console.hire("kim", "privacy_officer")
    for account in ("ana", "a.silva", "bo"):
        analyst.do("POST", f"incidents/{console.flag(account)}/notes", text="seen")
    both = {console.pseudonym("ana"), console.pseudonym("a.silva")}
    console.restart(Site(people={"ana": {"aliases": ["a.silva"]}}))
    officer = console.session("kim")

    def noted(person):
        return {entry["subject"] for entry in officer.read("audit", person=person, q="incident.noted")}

    assert [noted(one) for one in ("ANA", "a.silva", *both)] == [both] * 4
    (looked,) = officer.read("audit", q="person.looked_up")
    assert (looked["actor"], looked["subject"]) == ("kim", console.pseudonym("ana"))
    officer.do("POST", "erasures", person="ana", reference="DSR-1")
    console.restart(Site())
    officer = console.session("kim")
    assert [noted(one) for one in ("ana", "a.silva", *both)] == [both] * 4
    assert officer.get("audit", params={"person": "nobody"}).status_code == 404
    assert "silva" not in officer.get("audit").text


def test_a_search_tells_nobody_of_their_own_case(console):
    console.hire("sam").do("POST", f"incidents/{console.flag('kim')}/reveal", **WHY)
    officer = console.hire("kim", "privacy_officer")

    assert officer.get("audit?person=kim").json() == officer.get("audit?person=nobody").json()
    assert officer.read("audit", person=console.pseudonym("kim")) == []
    assert "their own case" in officer.get("audit").headers["feditd-withheld"]


def test_an_officer_who_is_an_analyst_too_ties_no_account_to_a_pseudonym(open_console):
    console = open_console(feeds={"siem": {"kind": "syslog", "host": "siem.example"}})
    console.flag("ana")
    both = console.hire("sam", "analyst", "privacy_officer")

    for account in ("ana", "nobody"):
        assert both.get("audit", params={"person": account}).status_code == 403
        assert both.post("holds", json={"person": account, **WHY}).status_code == 403
        assert both.post("watchlists", json={"watchlist": "leavers", "person": account, "days": 1}).status_code == 403
    assert both.put("identity-destination", json={"destination": "siem", **WHY}).status_code == 403
    both.do("POST", "holds", person=console.pseudonym("ana"), **WHY)
    assert [entry["action"] for entry in both.read("audit", person=console.pseudonym("ana"))] == ["hold.placed"]


def test_a_token_gets_what_its_owners_role_may_see(console):
    console.hire("sam").do("POST", f"incidents/{console.flag('ana')}/notes", text="seen")
    officer = console.hire("kim", "privacy_officer")
    siem = token(console, officer)

    assert "incident.noted" in {entry["action"] for entry in siem.read("audit", person="ana")}
    assert siem.read("audit") == officer.read("audit")
    assert siem.get("privacy").status_code == 403


@pytest.mark.parametrize("by_token", [False, True])
def test_an_administrator_is_told_what_is_left_out(console, by_token):
    console.hire("sam").do("POST", f"incidents/{console.flag('ana')}/notes", text="seen")
    admin = console.hire("root", "administrator")
    admin = token(console, admin) if by_token else admin
    said = "only a privacy officer sees entries about people and incidents"

    assert admin.get("audit?q=sam").headers["feditd-withheld"] == said
    assert said in admin.get("/audit").text
    assert console.pseudonym("ana") not in admin.get("audit").text
    for query in ("person=ana", "person=nobody", f"q={console.pseudonym('ana')}", "q=incident"):
        answer = admin.get(f"audit?{query}")
        assert (answer.status_code, answer.json()) == (403, {"detail": said})
