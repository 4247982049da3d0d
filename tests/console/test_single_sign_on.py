import base64
import hashlib
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.console.receiver import receiver

KEY, OTHER_KEY = (RSAKey.generate_key(2048, {"kid": "1"}) for _ in range(2))


@pytest.fixture
def provider(open_office, monkeypatch):
    """An OpenID provider that checks PKCE, and signs whatever claims the test gives."""
    state = SimpleNamespace()

    def answer(path, headers, body):
        if path == "/token":
            verifier = dict(parse_qsl(body.decode()))["code_verifier"].encode()
            challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier).digest()).decode().rstrip("=")
            if challenge != state.asked["code_challenge"]:
                return 400, {"error": "invalid_grant"}
            return 200, {"access_token": "a", "token_type": "Bearer", "id_token": state.token}
        if path == "/keys":
            return 200, {"keys": [KEY.as_dict(private=False)]}
        ends = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        return 200, {"issuer": url} | {name: f"{url}/{end}" for name, end in ends.items()}

    def sign_in(key=KEY, returned=None, **claims):
        visitor = state.office.visitor()
        state.asked = dict(parse_qsl(urlsplit(visitor.get("/sign-in/oidc?then=/health").headers["location"]).query))
        usual = {"iss": url, "aud": "console", "sub": "1", "nonce": state.asked["nonce"], "iat": int(time.time())}
        usual |= {"exp": int(time.time()) + 600, "preferred_username": "Sam", "groups": ["soc", "staff"]}
        state.token = jwt.encode({"alg": "RS256", "kid": "1"}, usual | claims, key)
        back = {"code": "c", "state": returned or state.asked["state"]}
        return visitor, visitor.get("/sign-in/oidc/callback", params=back)

    monkeypatch.setenv("OIDC_SECRET", "a client secret")
    with receiver(answer) as url:
        oidc = {"issuer": url, "client_id": "console", "client_secret": {"env": "OIDC_SECRET"}}
        roles = {"soc": "analyst", "dpo": "privacy_officer"}
        state.office = open_office(access={"url": "http://testserver", "oidc": oidc | {"roles": roles}})
        state.sign_in = sign_in
        yield state


def test_groups_give_roles_at_each_sign_in(provider):
    provider.office.flag("s.jones@corp.example")
    visitor, answer = provider.sign_in(email="s.jones@corp.example")

    assert answer.headers["location"] == "/health"
    assert visitor.listed() == []
    provider.sign_in(groups=["dpo"])
    assert (visitor.get("incidents").status_code, visitor.get("privacy").status_code) == (403, 200)
    assert provider.sign_in(groups=[])[1].status_code == 403
    assert visitor.get("privacy").status_code == 401


def test_a_sign_in_that_does_not_check_out_is_refused(provider):
    provider.office.hire("kim", "privacy_officer")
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
