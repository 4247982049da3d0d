import pytest

from feditd.site import Site
from tests.console.office import WHY


def token(office, client):
    made = client.do("POST", "tokens", name="siem", scopes=["audit:read"]).json()
    return office.visitor(Authorization=f"Bearer {made['token']}")


def test_each_way_of_opening_a_case_is_audited_once(open_office, database):
    office = open_office(database)
    number, person = office.flag("ana"), office.pseudonym("ana")
    analyst, officer = office.hire("sam"), office.hire("kim", "privacy_officer")
    ways = {
        f"/incidents/{number}": ["incident.viewed"],
        f"/incidents/{number}?day=2026-03-01": ["incident.viewed"],
        f"/people/{person}": ["person.viewed"],
        f"/people/{person}?day=2026-03-02": ["person.viewed"],
        f"incidents/{number}": ["incident.viewed"],
        f"people/N{person[1:]}": ["person.viewed"],
        f"people/{person}/days/2026-03-02": ["day.viewed"],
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
                office.now += 4
            added = officer.read("audit", q=person)[::-1][before:]
            assert [(entry["actor"], entry["action"]) for entry in added] == [("sam", a) for a in actions], path
        office.now += 300
    office.hire("lee").read(f"incidents/{number}")
    assert officer.read("audit", q=person)[0]["actor"] == "lee"


def test_a_search_by_account_is_audited_and_finds_merged_and_erased_people(open_office, database):
    office = open_office(database)
    analyst = office.hire("sam")
    office.hire("kim", "privacy_officer")
    for account in ("ana", "a.silva", "bo"):
        analyst.do("POST", f"incidents/{office.flag(account)}/notes", text="seen")
    both = {office.pseudonym("ana"), office.pseudonym("a.silva")}
    office.restart(Site(people={"ana": {"aliases": ["a.silva"]}}))
    officer = office.session("kim")

    def noted(person):
        return {entry["subject"] for entry in officer.read("audit", person=person, q="incident.noted")}

    assert [noted(one) for one in ("ANA", "a.silva", *both)] == [both] * 4
    (looked,) = officer.read("audit", q="person.looked_up")
    assert (looked["actor"], looked["subject"]) == ("kim", office.pseudonym("ana"))
    officer.do("POST", "erasures", person="ana", reference="DSR-1")
    office.restart(Site())
    officer = office.session("kim")
    assert [noted(one) for one in ("ana", "a.silva", *both)] == [both] * 4
    assert officer.get("audit", params={"person": "nobody"}).status_code == 404
    assert "silva" not in officer.get("audit").text


def test_a_search_tells_nobody_of_their_own_case(office):
    office.hire("sam").do("POST", f"incidents/{office.flag('kim')}/reveal", **WHY)
    officer = office.hire("kim", "privacy_officer")

    assert officer.get("audit?person=kim").json() == officer.get("audit?person=nobody").json()
    assert officer.read("audit", person=office.pseudonym("kim")) == []
    assert "their own case" in officer.get("audit").headers["feditd-withheld"]


def test_an_officer_who_is_an_analyst_too_ties_no_account_to_a_pseudonym(open_office):
    office = open_office(feeds={"siem": {"kind": "syslog", "host": "siem.example"}})
    office.flag("ana")
    both = office.hire("sam", "analyst", "privacy_officer")

    for account in ("ana", "nobody"):
        assert both.get("audit", params={"person": account}).status_code == 403
        assert both.post("holds", json={"person": account, **WHY}).status_code == 403
        assert both.post("watchlists", json={"watchlist": "leavers", "person": account, "days": 1}).status_code == 403
    assert both.put("identity-destination", json={"destination": "siem", **WHY}).status_code == 403
    both.do("POST", "holds", person=office.pseudonym("ana"), **WHY)
    assert [entry["action"] for entry in both.read("audit", person=office.pseudonym("ana"))] == ["hold.placed"]


def test_a_token_gets_what_its_owners_role_may_see(office):
    office.hire("sam").do("POST", f"incidents/{office.flag('ana')}/notes", text="seen")
    officer = office.hire("kim", "privacy_officer")
    siem = token(office, officer)

    assert "incident.noted" in {entry["action"] for entry in siem.read("audit", person="ana")}
    assert siem.read("audit") == officer.read("audit")
    assert siem.get("privacy").status_code == 403


@pytest.mark.parametrize("by_token", [False, True])
def test_an_administrator_is_told_what_is_left_out(office, by_token):
    office.hire("sam").do("POST", f"incidents/{office.flag('ana')}/notes", text="seen")
    admin = office.hire("root", "administrator")
    admin = token(office, admin) if by_token else admin
    said = "only a privacy officer sees entries about people and incidents"

    assert admin.get("audit?q=sam").headers["feditd-withheld"] == said
    assert said in admin.get("/audit").text
    assert office.pseudonym("ana") not in admin.get("audit").text
    for query in ("person=ana", "person=nobody", f"q={office.pseudonym('ana')}", "q=incident"):
        answer = admin.get(f"audit?{query}")
        assert (answer.status_code, answer.json()) == (403, {"detail": said})
