import base64
import hashlib
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.service.web.receiver import receiver
from tests.service.web.site import PASSWORD

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


@pytest.fixture
def provider(open_console, monkeypatch):
    """An OpenID provider that checks PKCE, and signs whatever claims the test gives."""
    state = SimpleNamespace()

    def answer(path, headers, body):
        if path == "/token":
            verifier = dict(parse_qsl(body.decode()))["code_verifier"].encode()
            challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier).digest()).decode().rstrip("=")
            if challenge != state.asked["code_challenge"]:
                return 400, {"error": "invalid_grant"}
            return 200, {"access_token": state.access_token, "token_type": "Bearer", "id_token": state.token}
        if path == "/keys":
            return 200, {"keys": [KEY.as_dict(private=False)]}
        ends = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        return 200, {"issuer": url} | {name: f"{url}/{end}" for name, end in ends.items()}

    def sign_in(key=KEY, returned=None, access_token="opaque", **claims):
        visitor = state.console.visitor()
        state.asked = dict(parse_qsl(urlsplit(visitor.get("/sign-in/oidc?then=/health").headers["location"]).query))
        usual = {"iss": url, "aud": "console", "sub": "1", "nonce": state.asked["nonce"], "iat": int(time.time())}
        usual |= {"exp": int(time.time()) + 600, "preferred_username": "Sam", "groups": ["soc", "staff"]}
        sent = {name: value for name, value in (usual | claims).items() if value is not None}
        state.token = jwt.encode({"alg": "RS256", "kid": "1"}, sent, key)
        state.access_token = access_token
        back = {"code": "c", "state": returned or state.asked["state"]}
        return visitor, visitor.get("/sign-in/oidc/callback", params=back)

    monkeypatch.setenv("OIDC_SECRET", "a client secret")
    with receiver(answer) as url:
        oidc = {"issuer": url, "client_id": "console", "client_secret": {"env": "OIDC_SECRET"}}
        roles = {"soc": "analyst", "dpo": "privacy_officer", "platform": "administrator"}
        state.console = open_console(access={"url": "http://testserver", "oidc": oidc | {"roles": roles}})
        state.sign_in = sign_in
        yield state


def test_groups_give_roles_at_each_sign_in(provider):
    provider.console.flag("s.jones@corp.example")
    visitor, answer = provider.sign_in(email="s.jones@corp.example")

    assert answer.headers["location"] == "/health"
    assert visitor.listed() == []
    provider.sign_in(groups=["dpo"])
    assert (visitor.get("incidents").status_code, visitor.get("privacy").status_code) == (403, 200)
    assert provider.sign_in(groups=[])[1].status_code == 403
    assert visitor.get("privacy").status_code == 401


def test_a_sign_in_that_does_not_check_out_is_refused(provider):
    provider.console.hire("kim", "privacy_officer")
    for wrong in (
        {"key": OTHER_KEY},
        {"returned": "another state"},
        {"nonce": "another"},
        {"aud": "another"},
        {"iss": "https://other.example"},
        {"exp": 1},
        {"groups": "not-soc"},
        {"preferred_username": "kim"},
    ):
        visitor, answer = provider.sign_in(**wrong)
        assert answer.status_code in (400, 403), wrong
        assert visitor.get("status").status_code == 401


@pytest.mark.parametrize(
    ("groups", "cause", "token_after"),
    [
        (None, "sent no claim 'groups'", 200),
        (["/guests/soc"], "has '/guests/soc', and access.oidc.roles has 'dpo', 'platform', 'soc'", 401),
        (["soc", "platform"], "'platform', 'soc' give both", 401),
        ({"soc": True}, "has none", 401),
    ],
)
def test_without_a_role_access_ends_until_the_next_good_sign_in(provider, groups, cause, token_after):
    session, _ = provider.sign_in()
    token = provider.console.token(provider.console.session("sam"), "cases:read")
    _, refusal = provider.sign_in(groups=groups)

    assert refusal.status_code == 403
    assert cause in refusal.json()["detail"]
    assert [client.get("incidents").status_code for client in (session, token)] == [401, 401]
    again, _ = provider.sign_in(groups=["/soc"])
    assert [client.get("incidents").status_code for client in (again, session, token)] == [200, 401, token_after]


def test_an_administrators_disabling_outlasts_any_sign_in(provider):
    admin = provider.console.hire("root", "administrator")
    provider.sign_in()
    admin.do("PATCH", "accounts/sam", disabled=True)

    for groups in (None, ["soc"]):
        assert "an administrator can enable it" in provider.sign_in(groups=groups)[1].json()["detail"]
    assert admin.patch("accounts/sam", json={"password": PASSWORD}).status_code == 400
    admin.do("PATCH", "accounts/sam", disabled=False)
    assert provider.sign_in()[0].get("incidents").status_code == 200


@pytest.mark.parametrize(("key", "subject", "status"), [(KEY, "1", 303), (OTHER_KEY, "1", 403), (KEY, "2", 403)])
def test_an_access_token_gives_groups_if_the_provider_signed_it_for_this_person(provider, key, subject, status):
    signed = jwt.encode({"alg": "RS256", "kid": "1"}, {"sub": subject, "groups": ["soc"]}, key)

    assert provider.sign_in(groups=None, access_token=signed)[1].status_code == status


def test_a_name_that_people_can_set_at_the_provider_does_not_tell_whose_pseudonym_it_hides(provider):
    provider.console.flag("ana")

    assert len(provider.sign_in(email="ana", email_verified=False)[0].listed()) == 1
    assert len(provider.sign_in(preferred_username="SAM")[0].listed()) == 1
    visitor, _ = provider.sign_in(email="ana@own.example", email_verified=True)
    assert visitor.get("incidents").status_code == 403
    assert provider.console.hire("kim", "privacy_officer").read("confirmations")[0]["changed_by"] == ["oidc"]
