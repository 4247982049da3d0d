import io
import re

import pytest
import sqlalchemy as sa

from feditd.config import Site
from feditd.service.web.auth import route_permissions
from feditd.service.web.auth.accounts import accounts, change_account, credentials
from feditd.storage.audit import audit
from tests.service.web.site import DAY_S, PASSWORD, WHY

ANALYST, OFFICER, ADMINISTRATOR, SITE = "analyst", "privacy_officer", "administrator", "site token"
ROLES = {ANALYST, OFFICER, ADMINISTRATOR}
ANYONE = ROLES | {SITE, "nobody", "wrong token"}
# Written out by hand, so that a change to the roles or a new route has to be made twice. The first match holds.
ALLOWED = {
    r"GET /(healthz|readyz|metrics|sign-in)|POST /session": ANYONE,
    r"GET /sign-in/link": set(),  # without a link's code
    r"GET /services/collector/health.*": ANYONE,
    r"POST /services/collector.*": {SITE, ADMINISTRATOR},
    r"POST /(events|flows)": {SITE, ADMINISTRATOR},
    r"GET /(findings.*|scores)": {SITE, ANALYST},
    r"GET /(status|health)": ROLES | {SITE},
    r"POST /incidents|GET /pivots/requests": {ANALYST, OFFICER},
    r"POST /pivots/requests/.*": {OFFICER},
    r"\w+ /(pivots.*|report|trials.*)": {ANALYST},
    r"\w+ /(incidents.*|people/.*|exceptions.*|rules|responses)": {ANALYST},
    r"GET /requests|\w+ /watchlists.*": {ANALYST, OFFICER},
    r"\w+ /(requests/.*|privacy|holds.*|erasures|identity-destination)": {OFFICER},
    r"\w+ /(models.*|federation)": {ANALYST, ADMINISTRATOR},
    r"GET /audit.*|\w+ /confirmations.*": {OFFICER, ADMINISTRATOR},
    r"\w+ /(accounts.*|feeds/.*)": {ADMINISTRATOR},
    r"\w+ /(|profile|confirmation|password|tokens.*|session)": ROLES,
}


def test_every_route_with_every_role_and_with_none(console):
    number = console.leak("ana")
    clients = {role: console.hire(role, role) for role in ROLES} | {
        SITE: console.visitor(Authorization=f"Bearer {console.runtime.token()}"),
        "wrong token": console.visitor(Authorization="Bearer not-the-token-at-all"),
        "nobody": console.visitor(),
    }
    clients[ANALYST].do("POST", f"incidents/{number}/reveal", **WHY)
    clients[OFFICER].do("POST", "requests/1/decision", approve=True)
    values = {"id": number, "person": console.pseudonym("ana"), "day": "2026-03-02"}
    routes = sorted(route_permissions(console.app), key=lambda route: route == ("DELETE", "/api/v1/session"))

    assert len(routes) > 65
    for method, path in routes:
        name = f"{method} {path.removeprefix('/api/v1')}"
        allowed = next((who for pattern, who in ALLOWED.items() if re.fullmatch(pattern, name)), None)
        assert allowed is not None, f"say who may {name}"
        url = re.sub(r"{(\w+)}", lambda found: str(values.get(found[1], "x")), path)
        for who, client in clients.items():
            status = client.request(method, url + "?code=x" * path.endswith("link"), json={}).status_code
            assert status < 500, (name, who)
            assert (status not in (401, 403)) == (who in allowed), (name, who, status)
            if method == "GET" and who in allowed and not re.search("findings/|(pivots|trials)/{", path):
                assert status in (200, 303), (name, who, status)


def test_a_route_that_names_no_permission_is_refused(console):
    console.app.get("/forgotten")(lambda: "secret")

    with pytest.raises(TypeError, match="/forgotten"):
        route_permissions(console.app)


@pytest.mark.parametrize(("name", "log_accounts"), [("Ana", []), ("ana@corp.example", []), ("a.silva", ["ANA"])])
def test_nobody_sees_labels_or_approves_their_own(console, name, log_accounts):
    number, person = console.leak("ana"), console.pseudonym("ana")
    other = console.hire("sam")
    other.do("POST", f"incidents/{number}/reveal", **WHY)
    other.do("POST", "exceptions", person=person, signs=["upload"], days=3, **WHY)
    other.do("POST", "watchlists", watchlist="leavers", person=person, days=3)
    console.hire("kim", OFFICER).do("POST", "holds", person="ana", **WHY)
    finding = other.read("findings")[0]["id"]
    console.restart(Site(privacy={"second_person": False}))  # or they could not even try to erase by account
    console.hire(name, ANALYST, OFFICER, log_accounts=log_accounts)
    ana = console.session(name.lower())

    for path in (
        "incidents?view=all",
        "findings",
        "scores",
        "requests",
        "exceptions",
        "watchlists",
        "privacy",
        "audit",
    ):
        text = ana.get(path).raise_for_status().text
        assert person not in text
        assert str(number) not in text
    assert not any(ana.read("incidents")["open"].values())
    for method, path, body in [
        ("GET", f"incidents/{number}", None),
        ("GET", f"findings/{finding}", None),
        ("GET", f"people/{person}", None),
        ("GET", f"people/{person}/days/2026-03-02", None),
        ("GET", f"people/{person}/events", None),
        ("GET", f"/people/{person}/events", None),
        ("PUT", f"people/{person}/days/2026-03-02/label", {"verdict": "benign", **WHY}),
        ("POST", f"incidents/{number}/close", {"resolution": "benign", **WHY}),
        ("POST", f"incidents/{number}/export", WHY),
        ("POST", "requests/1/decision", {"approve": False}),
        ("POST", "exceptions", {"person": person, "signs": ["upload"], "days": 3, **WHY}),
        ("DELETE", "exceptions/1", None),
        ("DELETE", f"watchlists/leavers/{person}", None),
        ("DELETE", f"holds/{person}", None),
        ("POST", "erasures", {"person": "ana", "reference": "1"}),
    ]:
        assert ana.request(method, path, json=body).status_code == 404, path


def test_an_administrator_cannot_get_at_cases(console):
    number = console.flag("ana")
    console.hire("sam").do("POST", f"incidents/{number}/notes", text="seen")
    admin = console.hire("root", ADMINISTRATOR)

    assert {entry["action"] for entry in admin.read("audit")} == {"account.added", "model.adopted"}
    assert admin.patch("accounts/root", json={"roles": [ANALYST]}).status_code == 403
    assert admin.patch("accounts/sam", json={"roles": [ANALYST, ADMINISTRATOR]}).status_code == 400
    assert admin.post("tokens", json={"name": "t", "scopes": ["cases:read"]}).status_code == 400


def test_signing_in_and_out(console):
    assert console.rows(accounts) == []
    console.hire("sam", password=PASSWORD)
    visitor = console.visitor()

    page = visitor.get("/incidents?view=all", headers={"Accept": "text/html"})
    assert page.headers["location"] == "/sign-in?then=%2Fincidents%3Fview%3Dall"
    assert visitor.post("session", data={"name": "sam", "password": PASSWORD}).status_code == 422
    as_text = f'{{"name": "sam", "password": "{PASSWORD}"}}'
    assert visitor.post("session", content=as_text, headers={"Content-Type": "text/plain"}).status_code == 422
    answer = visitor.do("POST", "session", name=" Sam", password=PASSWORD)
    assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
    assert console.rows(accounts)[0].password.startswith("$argon2id$")
    assert visitor.cookies["feditd_session"] not in repr(console.rows(credentials))
    assert visitor.delete("session").status_code == 403
    assert visitor.delete("session", headers={"X-CSRF-Token": "0" * 64}).status_code == 403
    stolen = console.visitor(Cookie=f"feditd_session={visitor.cookies['feditd_session']}")
    assert visitor.delete("session", headers={"X-CSRF-Token": answer.json()["csrf_token"]}).status_code == 204
    assert stolen.get("incidents").status_code == 401
    visitor.do("POST", "session", name="sam", password=PASSWORD)
    console.now += 13 * 3600
    assert visitor.get("incidents").status_code == 401


@pytest.mark.parametrize("then", ["//evil.example", "https://evil.example", "/\\evil.example", "javascript:alert(1)"])
def test_signing_in_never_leads_elsewhere(console, then):
    assert 'data-then="/"' in console.visitor().get("/sign-in", params={"then": then}).text


def test_guessing_is_limited(open_console, database):
    console = open_console(database)
    console.hire("sam", password=PASSWORD)

    def attempt(name, password):
        return console.visitor().post("session", json={"name": name, "password": password}).status_code

    assert [attempt("sam", "guess") for _ in range(6)] == [401] * 5 + [429]
    assert attempt("sam", PASSWORD) == 429
    assert attempt(PASSWORD, "in the wrong field") == 401
    assert PASSWORD not in repr(console.rows(audit))
    console.now += 901
    assert attempt("sam", PASSWORD) == 200


def test_a_token_has_its_scopes_and_no_more_than_its_account(console):
    analyst, admin, number = console.hire("sam"), console.hire("root", ADMINISTRATOR), console.flag("ana")

    def token(**given):
        made = analyst.do("POST", "tokens", name="soar", scopes=["cases:read"], **given).json()
        return console.visitor(Authorization=f"Bearer {made['token']}")

    revoked, brief, lasting = token(), token(days=1), token()
    assert brief.get("incidents").status_code == 200
    assert brief.post(f"incidents/{number}/notes", json={"text": "x"}).status_code == 403
    assert brief.post("tokens", json={"name": "t", "scopes": ["cases:write"]}).status_code == 403
    analyst.do("DELETE", f"tokens/{analyst.read('tokens')[0]['id']}")
    console.now += DAY_S
    assert [client.get("incidents").status_code for client in (revoked, brief, lasting)] == [401, 401, 200]
    change_account(console.runtime, "cli", "sam", roles=[OFFICER])
    assert lasting.get("incidents").status_code == 403
    admin.do("PATCH", "accounts/sam", disabled=True)
    assert [client.get("status").status_code for client in (lasting, analyst)] == [401, 401]


def test_the_audit_log_is_append_only_and_shows_tampering(open_console, database):
    console = open_console(database)
    officer = console.hire("kim", OFFICER)
    console.hire("sam")

    for change in (sa.update(audit).values(actor="someone"), sa.delete(audit)):
        with pytest.raises(sa.exc.DBAPIError, match="append-only"), console.runtime.database.write() as connection:
            connection.execute(change)
    assert officer.read("audit/verification") == {"intact": True, "first_break": None}
    with console.runtime.database.write() as connection:
        connection.exec_driver_sql("DROP TRIGGER audit_no_delete" + " ON audit" * bool(database))
        connection.execute(sa.delete(audit).filter_by(id=2))
    assert officer.read("audit/verification") == {"intact": False, "first_break": 3}


def test_answers_carry_a_strict_policy_and_large_bodies_are_refused(console):
    visitor = console.visitor()
    headers = visitor.get("/sign-in").headers

    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["cache-control"] == "no-store"
    assert visitor.post("session", json={"name": "x" * 70_000, "password": ""}).status_code == 413
    assert PASSWORD not in visitor.post("session", json={"password": PASSWORD}).text
    assert "/api/v1/incidents/{id}/close" in visitor.read("openapi.json")["paths"]


def test_accounts_key_rotation_and_audit_from_the_command_line(console, cli, monkeypatch):
    data, person = ("--data", console.stores.data), console.pseudonym("ana")
    console.flag("ana")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"short\n{PASSWORD}\r\n"))
    old = (console.stores.data / "key").read_text()

    assert cli("accounts", "add", "sam", "--role", ANALYST, *data)[0] == 2
    assert cli("accounts", "add", "sam", "--role", ANALYST, *data)[0] == 0
    assert cli("key", "rotate", *data)[0] == 0
    console.restart()
    analyst = console.visitor()
    analyst.do("POST", "session", name="sam", password=PASSWORD)
    assert console.pseudonym("ana") == person == analyst.listed()[0]["subject"]
    assert console.runtime.people.name(console.person("ana")) == "ana"
    assert cli("accounts", "change", "sam", "--disable", *data)[0] == 0
    assert cli("accounts", "list", *data)[1] == "sam\tanalyst\tdisabled\n"
    assert "entries are intact" in cli("audit", "verify", *data)[1]
    monkeypatch.setenv("FEDITD_KEY", old)
    status, _, error = cli("accounts", "list", *data)
    assert (status, "restore that key" in error) == (2, True)
