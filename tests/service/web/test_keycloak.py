"""Single sign-on against real Keycloak, whose clients and mappers keep their defaults."""

import html
import re

import httpx
import pytest

from feditd.config import Site
from tests.conftest import run_server
from tests.servers.keycloak import Keycloak
from tests.service.web.site import PASSWORD

SECRET = "a client secret"
GROUPS_MAPPER = {
    "name": "groups",
    "protocol": "openid-connect",
    "protocolMapper": "oidc-group-membership-mapper",
    "config": {"claim.name": "groups", "full.path": "true", "id.token.claim": "true", "access.token.claim": "true"},
}


def user(name, **given):
    profile = {"id": name, "username": name, "email": f"{name}@corp.example", "firstName": "A", "lastName": "B"}
    return profile | {"enabled": True, "credentials": [{"type": "password", "value": PASSWORD}], **given}


REALM = {
    "realm": "corp",
    "enabled": True,
    "roles": {"realm": [{"name": "dpo"}]},
    "groups": [{"id": "soc", "name": "soc"}, {"name": "guests", "subGroups": [{"name": "soc"}]}],
    "users": [
        user("sam", groups=["/soc"]),
        user("lee", groups=["/soc"]),
        user("guest", groups=["/guests/soc"]),
        user("kim", realmRoles=["dpo"]),
    ],
    "clients": [
        {"clientId": name, "secret": SECRET, "redirectUris": ["http://testserver/*"], "protocolMappers": mappers}
        for name, mappers in {"plain": [], "mapped": [GROUPS_MAPPER]}.items()
    ],
}


@pytest.fixture(scope="module")
def keycloak():
    yield from run_server(Keycloak(REALM))


@pytest.fixture
def connect(keycloak, console, monkeypatch):
    """Restart the site as one of the realm's clients."""

    def as_client(client, secret=SECRET, **keys):
        monkeypatch.setenv("OIDC_SECRET", secret)
        oidc = {"issuer": keycloak.issuer, "client_id": client, "client_secret": {"env": "OIDC_SECRET"}, **keys}
        oidc["roles"] = {"soc": "analyst", "dpo": "privacy_officer"}
        console.restart(Site(access={"url": "http://testserver", "oidc": oidc}))

    return as_client


def sign_in(console, name):
    """Return the browser, and the console's refusal if there is one."""
    visitor = console.visitor()
    answer = httpx.get(visitor.get("/sign-in/oidc").headers["location"], timeout=60)
    if form := re.search(r'<form[^>]* action="([^"]+)"', answer.text):
        # Keycloak's cookies are Secure, which browsers send to loopback and HTTPX does not.
        cookies = {"Cookie": "; ".join(f"{key}={value}" for key, value in answer.cookies.items())}
        typed = {"username": name, "password": PASSWORD}
        answer = httpx.post(html.unescape(form[1]), data=typed, headers=cookies, timeout=60)
    answer = visitor.get(answer.headers["location"])
    return visitor, None if answer.status_code == 303 else answer.json()["detail"]


def test_the_defaults_name_both_remedies_and_each_works(console, connect):
    connect("plain")
    refusal = sign_in(console, "sam")[1]
    assert "no claim 'groups'" in refusal
    assert "Group Membership mapper" in refusal

    connect("plain", groups_claim=re.search(r'groups_claim = "(.+)"', refusal)[1])
    assert sign_in(console, "kim")[0].get("privacy").status_code == 200
    connect("mapped")
    assert sign_in(console, "sam")[0].get("incidents").status_code == 200
    assert "has '/guests/soc', and access.oidc.roles has 'dpo', 'soc'" in sign_in(console, "guest")[1]


def test_a_lost_group_or_mapper_ends_access_only_until_it_is_back(keycloak, console, connect):
    grant = {"grant_type": "password", "client_id": "admin-cli", "username": "admin", "password": "admin"}

    def membership(method):
        token = httpx.post(f"{keycloak.url}/realms/master/protocol/openid-connect/token", data=grant, timeout=60).json()
        headers = {"Authorization": f"Bearer {token['access_token']}"}
        url = f"{keycloak.url}/admin/realms/corp/users/lee/groups/soc"
        httpx.request(method, url, headers=headers, timeout=60).raise_for_status()

    connect("mapped")
    assert sign_in(console, "lee")[1] is None
    connect("plain")
    assert "no claim 'groups'" in sign_in(console, "lee")[1]
    connect("mapped")
    session, _ = sign_in(console, "lee")
    token = console.token(console.session("lee"), "cases:read")
    assert [client.get("incidents").status_code for client in (session, token)] == [200, 200]

    membership("DELETE")
    assert "in no group" in sign_in(console, "lee")[1]
    assert [client.get("incidents").status_code for client in (session, token)] == [401, 401]
    membership("PUT")
    assert sign_in(console, "lee")[0].get("incidents").status_code == 200
    console.hire("root", "administrator").do("PATCH", "accounts/lee", disabled=True)
    assert "disabled" in sign_in(console, "lee")[1]


@pytest.mark.parametrize(
    ("wrong", "said"),
    [({"secret": "not the client's secret"}, "Invalid client.*client_secret"), ({"scopes": "openid groups"}, "scopes")],
)
def test_a_wrong_setting_is_named(console, connect, wrong, said):
    connect("mapped", **wrong)

    assert re.search(said, sign_in(console, "sam")[1])
