"""A request ends when its grounds do, or when someone takes it back."""

from types import SimpleNamespace

import pytest

from feditd.alerts.incidents.incidents import close
from feditd.service.web.auth.accounts import change_account
from tests.service.web.receiver import receiver
from tests.service.web.site import WHY


@pytest.fixture
def open_case(open_console, monkeypatch):
    """Sam has a reveal in force, an approved response that is not sent yet, and one that waits for a decision."""
    monkeypatch.setenv("SOAR_SECRET", "a secret for responses")
    case = SimpleNamespace(got=[], answer=lambda: 200)

    def opened(database=None):
        response = {"title": "Wipe the laptop", "url": url, "secret": {"env": "SOAR_SECRET"}}
        case.console = console = open_console(database, responses={"wipe": response, "disable": response})
        case.number = console.flag("ana")
        case.path, case.identity = f"incidents/{case.number}", f"people/{console.pseudonym('ana')}/identity"
        case.sam, case.lee = console.hire("sam"), console.hire("lee")
        case.kim, case.max = console.hire("kim", "privacy_officer"), console.hire("max", "privacy_officer")
        case.sam.do("POST", f"{case.path}/reveal", **WHY)
        for name in ("wipe", "disable"):
            case.sam.do("POST", f"{case.path}/responses", response=name, **WHY)
        for number in (1, 2):
            case.kim.do("POST", f"requests/{number}/decision", approve=True)
        return case

    with receiver(lambda *request: case.got.append(request) or (case.answer(), {})) as url:
        yield opened


def states(case):
    return [asked["state"] for asked in sorted(case.max.read("requests"), key=lambda asked: asked["id"])]


def history(case):
    return [f"{entry['actor']} {entry['what']}" for entry in case.lee.read(case.path)["history"]]


def test_closing_as_benign_cancels_for_good(open_case, database):
    case = open_case(database)
    case.lee.do("POST", f"{case.path}/close", resolution="benign", **WHY)
    assert case.sam.post(f"{case.path}/responses", json={"response": "wipe", **WHY}).status_code == 409
    case.lee.do("POST", f"{case.path}/reopen", **WHY)
    case.console.housekeeper.step()

    assert (case.got, states(case)) == ([], ["cancelled"] * 3)
    assert case.sam.get(case.identity).status_code == 403
    assert case.kim.post("requests/3/decision", json={"approve": True}).status_code == 409
    assert "feditd cancelled sam's request for a reveal: the incident was closed as benign" in history(case)
    assert len(case.kim.read("audit", q="response.cancelled")) == 2
    assert "the incident was closed as benign" in case.kim.get("/requests").text
    case.sam.do("POST", f"{case.path}/reveal", **WHY)


def test_a_response_of_an_incident_that_is_benign_already_is_not_sent(open_case):
    case = open_case()
    with case.console.runtime.database.write() as connection:
        close(connection, case.number, "benign", case.console.now)
    case.console.housekeeper.step()

    assert (case.got, states(case)) == ([], ["cancelled"] * 3)


def test_closing_as_confirmed_cancels_nothing(open_case):
    case = open_case()
    case.lee.do("POST", f"{case.path}/close", resolution="confirmed", **WHY)
    case.console.housekeeper.step()

    assert (len(case.got), states(case)) == (1, ["approved", "delivered", "pending"])


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("sam", {"disabled": True}, "sam's account was disabled"),
        ("sam", {"roles": ["privacy_officer"]}, "sam lost the role analyst"),
        ("kim", {"disabled": True}, "kim's account was disabled"),
        ("kim", {"roles": ["analyst"]}, "kim lost the role privacy officer"),
    ],
)
def test_a_request_needs_its_requester_and_its_approver(open_case, name, change, cause):
    case = open_case()
    change_account(case.console.runtime, "test", name, **change)
    case.console.housekeeper.step()
    role = "analyst" if name == "sam" else "privacy_officer"
    change_account(case.console.runtime, "test", name, disabled=False, roles=[role])
    case.console.housekeeper.step()

    assert (case.got, states(case)) == ([], ["cancelled", "cancelled", "cancelled" if name == "sam" else "pending"])
    assert f"feditd cancelled sam's request for the response “Wipe the laptop”: {cause}" in history(case)
    assert [entry["detail"]["cause"] for entry in case.max.read("audit", q="reveal.cancelled")] == [cause]


def test_showing_and_deciding_do_not_wait_for_housekeeping(open_case):
    case = open_case()
    assert case.sam.read(case.identity)["account"] == "ana"
    change_account(case.console.runtime, "test", "kim", disabled=True)
    assert case.sam.get(case.identity).status_code == 403

    change_account(case.console.runtime, "test", "sam", disabled=True)
    refusal = case.max.post("requests/3/decision", json={"approve": True})
    assert (refusal.status_code, refusal.json()["detail"]) == (409, "sam's account was disabled")


def test_its_requester_withdraws_a_request(open_case):
    case = open_case()
    assert case.lee.delete(f"{case.path}/requests/1").status_code == 403
    for number in (1, 2, 3):
        case.sam.do("DELETE", f"{case.path}/requests/{number}")
    case.console.housekeeper.step()

    assert (case.got, states(case)) == ([], ["withdrawn"] * 3)
    assert case.sam.get(case.identity).status_code == 403
    assert case.sam.delete(f"{case.path}/requests/1").status_code == 409
    assert [entry["actor"] for entry in case.kim.read("audit", q="response.withdrawn")] == ["sam", "sam"]


def test_any_officer_revokes_an_approval(open_case):
    case = open_case()
    assert [case.max.post(f"requests/{number}/revoke").status_code for number in (1, 2, 3, 4)] == [200, 200, 409, 404]
    case.console.housekeeper.step()

    assert (case.got, states(case)) == ([], ["revoked", "revoked", "pending"])
    assert case.sam.get(case.identity).status_code == 403
    assert "max revoked sam's request for a reveal" in history(case)
    assert {"decided_by": "kim", "ended_by": "max"}.items() <= case.sam.read("requests")[-1].items()


@pytest.mark.parametrize(("status", "state"), [(503, "withdrawn"), (200, "delivered")])
def test_a_response_withdrawn_on_its_way_is_not_tried_again_and_its_state_is_true(open_case, status, state):
    case = open_case()
    case.answer = lambda: case.sam.do("DELETE", f"{case.path}/requests/2") and status
    for _ in range(2):
        case.console.housekeeper.step()
        case.console.now += 31

    assert (len(case.got), states(case)[1]) == (1, state)
