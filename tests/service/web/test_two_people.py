"""No one person gets to a name."""

import pytest

from feditd.config import Site
from feditd.service.web.auth.accounts import change_account
from tests.service.web.site import PASSWORD, WHY

ANALYST, OFFICER, ADMINISTRATOR = "analyst", "privacy_officer", "administrator"
OWN_PASSWORD = "one that only I know"


def choose_password(console, name):
    console.sign_in(name, PASSWORD).do("PUT", "password", current=PASSWORD, new=OWN_PASSWORD)
    return console.sign_in(name, OWN_PASSWORD)


def confirm(confirmer, holder, name):
    return confirmer.put(f"confirmations/{name}", json={"code": holder.read("confirmation")["code"] or ""})


def test_an_administrator_who_resets_passwords_gets_no_name_and_decides_nothing(open_console, database):
    console = open_console(database)
    number, identity = console.flag("ana"), f"people/{console.pseudonym('ana')}/identity"
    admin = console.hire("root", ADMINISTRATOR)
    console.hire("sam").do("POST", f"incidents/{number}/reveal", **WHY)
    console.hire("kim", OFFICER).do("POST", "requests/1/decision", approve=True)
    console.hire("lee").do("POST", f"incidents/{number}/reveal", **WHY)
    for name in ("sam", "kim"):
        admin.do("PATCH", f"accounts/{name}", password=PASSWORD)
    sam, kim = choose_password(console, "sam"), choose_password(console, "kim")

    assert "a second person has yet to confirm" in sam.get(identity).json()["detail"]
    assert kim.post("requests/2/decision", json={"approve": True}).status_code == 403
    assert kim.post("holds", json={"person": "ana", **WHY}).status_code == 403
    assert kim.post("tokens", json={"name": "t", "scopes": ["privacy:manage"]}).status_code == 400
    assert [confirm(who, sam, "sam").status_code for who in (admin, kim, sam)] == [400, 403, 403]
    assert confirm(console.hire("max", OFFICER), sam, "sam").status_code == 204
    assert sam.read(identity)["account"] == "ana"


@pytest.mark.parametrize(
    ("role", "path"), [(ANALYST, "findings"), (ANALYST, "watchlists"), (OFFICER, "audit"), (ADMINISTRATOR, "accounts")]
)
def test_an_account_of_an_administrators_making_can_do_nothing_alone(console, role, path):
    admin = console.hire("root", ADMINISTRATOR)
    admin.do("POST", "accounts", name="made", password=PASSWORD, roles=[role])
    made = console.session("made")

    assert made.get(path).status_code == 403
    assert made.get("confirmations").status_code == 403
    assert made.patch("accounts/root", json={"roles": [ANALYST]}).status_code == 403


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ([{"roles": [ANALYST]}, {"roles": [ANALYST, OFFICER]}], 403),
        ([{"log_accounts": ["sjones", "ana"]}], 403),
        ([{"log_accounts": []}], 403),
        ([{"disabled": True}, {"disabled": False}], 403),
        ([{"roles": [ANALYST], "log_accounts": ["sjones", ""], "disabled": False}], 200),
    ],
)
def test_which_changes_need_confirming(console, changes, status):
    admin = console.hire("root", ADMINISTRATOR)
    console.hire("sam", ANALYST, OFFICER, log_accounts=["sjones"])
    for change in changes:
        admin.do("PATCH", "accounts/sam", **change)

    assert console.session("sam").get("incidents").status_code == status


def test_a_confirmation_needs_the_holders_own_password_and_their_current_code(console):
    admin, officer = console.hire("root", ADMINISTRATOR), console.hire("kim", OFFICER)
    admin.do("POST", "accounts", name="sam", password=PASSWORD, roles=[ANALYST])

    assert "must first replace the password" in confirm(officer, console.session("sam"), "sam").text
    sam = choose_password(console, "sam")
    told = sam.read("confirmation")["code"]
    assert told in sam.get("/confirmation").text
    assert "PUT /confirmations/sam" in officer.get("/confirmations").text
    admin.do("PATCH", "accounts/sam", password=PASSWORD)
    sam = choose_password(console, "sam")
    assert officer.put("confirmations/sam", json={"code": told}).status_code == 400
    assert confirm(console.hire("other", ADMINISTRATOR), sam, "sam").status_code == 204
    assert (sam.listed(), officer.read("confirmations")) == ([], [])
    assert officer.read("audit", q="account.confirmed")[0]["actor"] == "other"


def test_the_command_line_confirms_and_looks_up(console, cli):
    data = ("--data", console.stores.data)
    console.flag("ana")
    admin = console.hire("root", ADMINISTRATOR)
    admin.do("POST", "accounts", name="kim", password=PASSWORD, roles=[OFFICER])

    assert "kim\tprivacy_officer\tunconfirmed\n" in cli("accounts", "list", *data)[1]
    assert cli("accounts", "confirm", "kim", *data)[0] == 2
    kim = choose_password(console, "kim")
    assert cli("accounts", "confirm", "kim", *data)[0] == 0
    assert cli("key", "pseudonym", "nobody", *data)[0] == 2
    assert cli("key", "pseudonym", "Ana", *data)[1].strip() == console.pseudonym("ana")
    assert [entry["actor"] for entry in kim.read("audit", q="person.looked_up")] == ["cli"]


def test_a_site_without_a_second_person_needs_no_confirmation(console):
    console.restart(Site(privacy={"second_person": False}))
    console.flag("ana")
    console.hire("root", ADMINISTRATOR).do("POST", "accounts", name="sam", password=PASSWORD, roles=[ANALYST, OFFICER])
    sam = console.session("sam")

    sam.do("POST", "watchlists", watchlist="leavers", person="ana", days=1)
    assert sam.listed()[0]["watchlists"] == {"leavers": 2}


def test_an_officer_who_becomes_an_analyst_does_not_see_those_whom_they_looked_up(console):
    known, other = console.flag("ana"), console.flag("bo")
    kim = console.hire("kim", OFFICER)
    kim.do("POST", "watchlists", watchlist="leavers", person="ana", days=9)
    change_account(console.runtime, "cli", "kim", roles=[ANALYST])

    assert [incident["id"] for incident in kim.listed()] == [other]
    assert (kim.get(f"incidents/{known}").status_code, kim.read("watchlists")) == (404, [])
    assert len(console.hire("sam").listed()) == 2


@pytest.mark.parametrize("roles_now", [[ANALYST, OFFICER], [OFFICER]])
def test_whoever_has_seen_cases_ties_no_account_to_a_pseudonym(console, roles_now):
    console.flag("ana")
    person, sam = console.pseudonym("ana"), console.hire("sam")
    console.hire("kim", OFFICER).do("POST", "holds", person="ana", reason="Ana's lawsuit")
    change_account(console.runtime, "cli", "sam", roles=roles_now)

    for client in (sam, console.token(sam, "privacy:manage", "watchlists:manage", "audit:read")):
        for account in ("ana", "nobody"):
            answers = [
                client.post("watchlists", json={"watchlist": "leavers", "person": account, "days": 1}),
                client.post("holds", json={"person": account, **WHY}),
                client.post("erasures", json={"person": account, "reference": "1"}),
                client.get("audit", params={"person": account}),
                client.put("identity-destination", json={"destination": "soc", **WHY}),
            ]
            assert [answer.status_code for answer in answers] == [403] * 5
        assert "lawsuit" not in client.get("privacy").raise_for_status().text
    sam.do("POST", "watchlists", watchlist="leavers", person=person, days=1)
    assert "Pseudonym or account" not in sam.get("/watchlists").text
