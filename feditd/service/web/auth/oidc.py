"""Single sign-on by OpenID Connect: the code flow with PKCE, checked by Authlib."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from fastapi import HTTPException
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet

from feditd.config.access import OidcSettings, RoleName
from feditd.errors import InputError, UnavailableError
from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import add_account, change_account, normal_name, read_accounts, withdraw_roles
from feditd.service.web.auth.groups import groups_in, roles_of

CALLBACK = "/sign-in/oidc/callback"
_ACTOR = "oidc"


class _Client(OAuth2Mixin, OpenIDMixin, BaseApp):
    client_cls = OAuth2Client


class SingleSignOn:
    def __init__(self, runtime: Runtime, settings: OidcSettings) -> None:
        """Raises `InputError` if the site's settings are not complete. Does not call the provider."""
        if not runtime.site.access.url:
            raise InputError("access.oidc needs access.url, the address that the provider sends people back to")
        self._runtime = runtime
        self._settings = settings
        self._callback = str(runtime.site.access.url).rstrip("/") + CALLBACK
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.client_id,
            client_secret=settings.client_secret.read(),
            server_metadata_url=settings.issuer.rstrip("/") + "/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scopes, "code_challenge_method": "S256", "timeout": 10},
        )

    def begin(self) -> dict[str, str]:
        """Return the provider's `url`, with the `state`, `nonce` and `code_verifier` that `finish` needs."""
        with _asking_provider():
            return dict(self._client.create_authorization_url(self._callback))

    def finish(self, code: str, begun: dict[str, str]) -> str:
        """Return the account that the provider vouches for, with its roles set anew from its groups."""
        settings, runtime = self._settings, self._runtime
        with _asking_provider():
            token = self._client.fetch_access_token(self._callback, code=code, code_verifier=begun["code_verifier"])
            claims: dict[str, Any] = self._client.parse_id_token(token, begun["nonce"]) or {}
            groups = groups_in(claims, settings.groups_claim)
            if groups is None:
                groups = groups_in(self._access_claims(token, claims.get("sub")), settings.groups_claim)
        if not isinstance(name := claims.get(settings.name_claim), str):
            raise HTTPException(
                403,
                f"the provider's ID token has no claim {settings.name_claim!r}; "
                "add the scope that carries it to access.oidc.scopes, or set access.oidc.name_claim",
            )
        with runtime.database.read() as connection:
            known = next(iter(read_accounts(connection, runtime, oidc_subject=claims["sub"])), None)
        if known and known.disabled:
            raise HTTPException(403, "your account is disabled here; an administrator can enable it")
        try:
            roles = roles_of(groups, settings)
        except InputError as error:
            if known:
                # A missing claim may be the provider's fault, which should not cost everyone their API tokens.
                withdraw_roles(runtime, _ACTOR, known.name, keep_tokens=groups is None)
            raise HTTPException(403, str(error)) from None
        logged = {name, *_addresses(claims)}
        if not known:
            self._add(name, roles, claims["sub"], logged)
            return normal_name(name)
        if roles != set(known.roles):
            change_account(runtime, _ACTOR, known.name, roles=roles)
        if not set(map(normal_name, logged)) <= set(map(normal_name, known.log_accounts)):
            # People can often change these, and could learn a name's pseudonym from which incident is hidden.
            change_account(runtime, _ACTOR, known.name, trusted=False, log_accounts={*logged, *known.log_accounts})
        return known.name

    def _add(self, name: str, roles: set[RoleName], subject: str, logged: set[str]) -> None:
        try:
            add_account(self._runtime, _ACTOR, name, roles, oidc_subject=subject, log_accounts=logged)
        except InputError as error:
            remedy = "change your name at the provider, or access.oidc.name_claim"
            raise HTTPException(403, f"no account can be made for you: {error}; {remedy}") from None

    def _access_claims(self, token: dict[str, Any], subject: str | None) -> dict[str, Any]:
        """Keycloak puts roles in the access token alone. Other providers' may be opaque, and then tell nothing."""
        keys = KeySet.import_key_set(self._client.fetch_jwk_set())
        signed_with = self._client.server_metadata.get("id_token_signing_alg_values_supported") or ["RS256"]
        try:
            claims = jwt.decode(token.get("access_token", ""), keys, list(set(signed_with) - {"none"})).claims
        except (JoseError, ValueError):
            return {}
        return claims if claims.get("sub") == subject else {}


def _addresses(claims: dict[str, Any]) -> list[str]:
    """An address that the provider calls unverified may be anyone's."""
    email = claims.get("email")
    return [email] if isinstance(email, str) and email and claims.get("email_verified") not in (False, "false") else []


@contextmanager
def _asking_provider() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        cause = f"{error.error} ({error.description})" if error.description else error.error
        remedy = "try again, and if it stays, check issuer, client_id and client_secret under access.oidc"
        raise HTTPException(403, f"single sign-on failed: {cause}; {remedy}") from None
    except (httpx.HTTPError, ValueError) as error:
        cause = f"the sign-on provider gave no usable answer ({type(error).__name__})"
        raise UnavailableError(f"{cause}; check that it is up, and that access.oidc.issuer is its address") from None
