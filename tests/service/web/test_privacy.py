import base64
import csv
import hashlib
import hmac
import io
import json
import zipfile

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from feditd.alerts.findings.scores import scores
from feditd.alerts.privacy.masking import mask
from feditd.config import Site
from feditd.storage.database import metadata
from feditd.stream.archive.events import chunks
from feditd.stream.archive.touched import ValueHasher
from feditd.stream.state.archive import days
from tests.logs import event, night_leak
from tests.service.web.receiver import receiver
from tests.service.web.site import DAY_S, WHY

SECRET = "a secret for responses"


def actions(officer, q):
    return [(entry["actor"], entry["action"]) for entry in reversed(officer.read("audit", q=q))]


def test_a_reveal_needs_a_second_person_expires_and_is_audited(open_console, database):
    console = open_console(database)
    number, person = console.leak("ana.silva"), console.pseudonym("ana.silva")
    analyst, colleague = console.hire("sam", "analyst", "privacy_officer"), console.hire("lee")
    officer = console.hire("kim", "privacy_officer")

    def named(client):
        paths = (f"/incidents/{number}", f"people/{person}/days/2026-03-02", f"people/{person}/identity")
        return {"ana.silva" in client.get(path).text for path in paths}

    assert analyst.post(f"incidents/{number}/reveal", json={"reason": " "}).status_code == 422
    asked = analyst.do("POST", f"incidents/{number}/reveal", **WHY).json()["id"]
    assert analyst.post(f"requests/{asked}/decision", json={"approve": True}).status_code == 403
    assert named(analyst) == {False}
    officer.do("POST", f"requests/{asked}/decision", approve=True)
    assert officer.post(f"requests/{asked}/decision", json={"approve": True}).status_code == 409
    assert (named(analyst), named(colleague)) == ({True}, {False})
    console.now += 8 * 3600
    assert named(analyst) == {False}
    assert actions(officer, "reveal") == [
        ("sam", "reveal.requested"),
        ("kim", "reveal.approved"),
        *[("sam", "reveal.used")] * 3,
    ]


def test_a_refused_reveal_shows_nothing_and_a_lone_analyst_needs_nobody(console):
    number, path = console.flag("ana"), f"people/{console.pseudonym('ana')}/identity"
    console.hire("sam").do("POST", f"incidents/{number}/reveal", **WHY)
    console.hire("kim", "privacy_officer").do("POST", "requests/1/decision", approve=False)
    assert console.session("sam").get(path).status_code == 403

    console.restart(Site(privacy={"second_person": False}))
    console.session("sam").do("POST", f"incidents/{number}/reveal", **WHY)
    assert console.session("sam").read(path)["account"] == "ana"


@given(
    st.from_regex(r"[q-z]{5,9}", fullmatch=True),
    st.sampled_from(["https://{0}:pw@{0}.example/{0}?u={0}", "C:\\Users\\{0}\\cv.{0}", "{0}@{0}.example;x@y.example"]),
    st.sampled_from(["web_visit", "file_read", "mail_send", "account_change"]),
)
def test_masked_events_never_hold_the_name(name, target, action):
    logged = {"time": "10:00:00", "action": action, "id": name, "host": f"pc-{name}", "address": "192.0.2.7"}
    others = (
        "operation",
        "country",
        "coordinates",
        "network",
        "device",
        "client",
        "risk",
        "label",
        "detail",
        "user_domain",
    )
    logged |= dict.fromkeys(others, name) | {"grantee": f"{name}@{name}.example"}
    masked = repr(
        mask(logged | {"target": target.format(name.upper())}, name, ValueHasher(bytes(32), b"secret"))
    ).lower()

    assert name not in masked
    assert "192.0.2.7" not in masked


def test_a_response_is_approved_signed_retried_and_audited(open_console, monkeypatch):
    monkeypatch.setenv("SOAR_SECRET", SECRET)
    got, statuses = [], [503, 200, 200]

    def answer(path, headers, body):
        got.append((path, headers, body))
        return statuses.pop(0), {}

    with receiver(answer) as url:
        secret = {"env": "SOAR_SECRET"}
        console = open_console(
            responses={
                "disable": {"title": "Disable the account", "url": f"{url}/disable", "secret": secret},
                "ticket": {
                    "title": "Open a ticket",
                    "url": f"{url}/ticket",
                    "secret": secret,
                    "carries_account": False,
                },
            }
        )
        number, analyst, officer = console.leak("ana"), console.hire("sam"), console.hire("kim", "privacy_officer")
        asked = analyst.do("POST", f"incidents/{number}/responses", response="disable", **WHY).json()["id"]
        console.sweep()
        assert got == []
        officer.do("POST", f"requests/{asked}/decision", approve=True)
        console.housekeeper.step()
        assert "503" in analyst.read("requests")[0]["fault"]
        console.now += 31
        console.housekeeper.step()
        analyst.do("POST", f"incidents/{number}/responses", response="ticket", reason="about ana")
        console.housekeeper.step()
        console.sweep()

    (_, first, _), (path, headers, body), (_, _, ticket) = got
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert (
        headers["webhook-signature"]
        == "v1," + base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
    )
    assert (path, first["webhook-id"]) == ("/disable", headers["webhook-id"])
    assert {"account": "ana", "hosts": ["pc-ana"], "approver": "kim"}.items() <= json.loads(body).items()
    assert b"ana" not in ticket
    assert [action.partition(".")[2] for _, action in actions(officer, "response")] == [
        *("requested", "approved", "delivered", "requested", "delivered")
    ]


def test_a_response_is_not_sent_long_after_it_was_wanted(open_console, monkeypatch):
    monkeypatch.setenv("SOAR_SECRET", SECRET)
    got = []
    with receiver(lambda *request: got.append(request) or (200, {})) as url:
        response = {"title": "Isolate", "url": url, "secret": {"env": "SOAR_SECRET"}}
        console = open_console(responses={"isolate": response}, privacy={"second_person": False})
        analyst = console.hire("sam")
        analyst.do("POST", f"incidents/{console.flag('ana')}/responses", response="isolate", **WHY)
        console.sweep(days=1)

    assert (got, analyst.read("requests")[0]["state"]) == ([], "failed")


def test_an_export_has_checksums_and_keeps_log_text_as_text(open_console):
    console = open_console(privacy={"second_person": False})
    console.send([event("ana.silva", "2026-03-02 23:55", "file_delete", host="=1+1", target="<script>x</script>")])
    number, analyst = console.leak("ana.silva"), console.hire("sam", "analyst", "privacy_officer")

    def export():
        packed = analyst.do("POST", f"incidents/{number}/export", **WHY).content
        assert analyst.read("audit", q="incident.exported")[0]["detail"]["sha256"] == hashlib.sha256(packed).hexdigest()
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    assert not any(b"ana.silva" in data for data in export().values())
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)
    files = export()
    sums = dict(line.split("  ")[::-1] for line in files.pop("SHA256SUMS").decode().splitlines())
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert json.loads(files["incident.json"])["account"] == "ana.silva"
    assert b"&lt;script&gt;x" in files["report.html"]
    assert "'=1+1" in [row["host"] for row in csv.DictReader(io.StringIO(files["events.csv"].decode()))]


def test_erasure_leaves_a_tombstone_only_and_a_hold_prevents_it(open_console, database):
    console = open_console(database)
    number, person, kept = console.leak("ana"), console.pseudonym("ana"), console.leak("bo")
    analyst, officer = console.hire("sam"), console.hire("kim", "privacy_officer")
    analyst.do("POST", f"incidents/{number}/reveal", **WHY)
    analyst.do("PUT", f"people/{person}/days/2026-03-02/label", verdict="malicious", **WHY)
    analyst.do("POST", "exceptions", person=person, signs=["upload"], days=3, **WHY)
    officer.do("POST", "watchlists", watchlist="leavers", person="ana", days=3)
    officer.do("POST", "holds", person="ana", **WHY)

    assert officer.post("erasures", json={"person": "ana", "reference": "DSR-1"}).status_code == 409
    officer.do("DELETE", f"holds/{person}")
    officer.do("POST", "erasures", person="ana", reference="DSR-1")
    console.wait()
    console.send(night_leak("ana", "2026-03-09"))
    console.settle()

    for table in metadata.tables.values():
        if "person" in table.c:
            assert console.person("ana") not in {row.person for row in console.rows(table)}, table.name
    assert {row.incident for row in console.rows(metadata.tables["history"])} == {kept}
    assert console.runtime.people.name(console.person("ana")) is None
    assert ("kim", "person.erased") in actions(officer, person)


def test_retention_spares_holds_open_cases_and_what_baselines_need(open_console, database):
    console = open_console(database, privacy={"evidence_days": 10, "history_days": 20, "incident_days": 30})
    numbers = {account: console.leak(account) for account in ("closed", "held", "open")}
    analyst, officer = console.hire("sam"), console.hire("kim", "privacy_officer")
    for account in ("closed", "held"):
        analyst.do("POST", f"incidents/{numbers[account]}/close", resolution="confirmed", **WHY)
    analyst.do("PUT", f"incidents/{numbers['open']}/assignee", assignee="sam")
    officer.do("POST", "holds", person="held", **WHY)
    for _ in range(2):
        console.wait(2 * DAY_S)
    names = {console.person(account): account for account in numbers}

    def having(table, *conditions):
        with console.runtime.database.read() as connection:
            return {names[person] for person in connection.scalars(sa.select(table.c.person).where(*conditions))}

    console.sweep()
    assert having(chunks) == set(numbers), "old history was deleted as it arrived"
    console.sweep(days=11)
    assert having(chunks) == {"held", "open"}
    assert analyst.read(f"people/{console.pseudonym('open')}/days/2026-03-02")["events"]
    console.sweep(days=20)
    assert (having(scores), having(days)) == ({"held"}, set(numbers))
    assert {one["id"] for one in analyst.listed(view="all")} == {numbers["held"], numbers["open"]}
    console.sweep(days=126)
    assert having(days) == {"held"}
    assert analyst.get(f"/incidents/{numbers['open']}").status_code == 200
    assert len(actions(officer, "retention")) == 3


def test_an_idle_incident_closes_unless_it_is_critical(console):
    console.flag("ana")
    critical = console.flag("bo", severity="critical")
    console.sweep(days=91)

    assert [one["id"] for one in console.hire("sam").listed(view="open")] == [critical]


def test_a_merged_person_passes_on_their_hold_and_their_incident_closes(console):
    console.leak("ana")
    number = console.leak("a.silva")
    console.hire("kim", "privacy_officer").do("POST", "holds", person="a.silva", **WHY)
    console.restart(Site(people={"ana": {"aliases": ["a.silva"]}}))
    console.wait()
    console.settle()
    console.sweep()
    analyst = console.hire("sam")

    assert [one["subject"] for one in analyst.listed()] == [console.pseudonym("ana")]
    assert analyst.read(f"people/{console.pseudonym('ana')}")["on_hold"]
    assert "this is now P-" in analyst.get(f"/incidents/{number}").text
    assert console.hire("ana").listed(view="all") == []


def test_an_officer_lets_one_destination_receive_identities(open_console):
    console = open_console(feeds={"siem": {"kind": "syslog", "host": "siem.example"}})
    officer = console.hire("kim", "privacy_officer")

    officer.do("PUT", "identity-destination", destination="siem", **WHY)
    assert officer.read("privacy")["identities_go_to"] == "siem"
    officer.do("DELETE", "identity-destination")
    assert officer.read("privacy")["identities_go_to"] is None
    assert actions(officer, "identities") == [("kim", "identities.allowed"), ("kim", "identities.withdrawn")]


@pytest.mark.parametrize("path", ["people/ana", "people/P-0000000000000000", "incidents/1", f"incidents/{2**63}"])
def test_what_does_not_exist_gets_a_plain_answer(console, path):
    answer = console.hire("sam").get(path)

    assert answer.status_code in (400, 404, 422)
    assert isinstance(answer.json()["detail"], str)
