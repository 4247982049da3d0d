"""Single sign-on by OpenID Connect: the code flow with PKCE, checked by Authlib."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from fastapi import HTTPException

from feditd.errors import InputError, UnavailableError
from feditd.service.access.accounts import add_account, change_account, normal_name, read_accounts
from feditd.service.runtime import Runtime
from feditd.site.cases import OidcSettings

CALLBACK = "/sign-in/oidc/callback"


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
        with _asking_provider():
            token = self._client.fetch_access_token(self._callback, code=code, code_verifier=begun["code_verifier"])
            claims: dict[str, Any] = self._client.parse_id_token(token, begun["nonce"]) or {}
        settings, runtime = self._settings, self._runtime
        if not isinstance(name := claims.get(settings.name_claim), str):
            raise HTTPException(403, f"the provider's ID token has no claim {settings.name_claim!r}")
        groups: Any = claims.get(settings.groups_claim) or []
        roles = {
            role for group, role in settings.roles.items() if group in ([groups] if isinstance(groups, str) else groups)
        }
        with runtime.database.read() as connection:
            known = read_accounts(connection, runtime, oidc_subject=claims["sub"])
        if not roles or (known and known[0].disabled):
            if known and not known[0].disabled:
                change_account(runtime, "oidc", known[0].name, disabled=True)  # which ends their tokens too
            raise HTTPException(403, "your account is disabled, or none of your groups has a role here")
        logged = {name, *([claims["email"]] if isinstance(claims.get("email"), str) else [])}
        if not known:
            add_account(runtime, "oidc", name, roles, oidc_subject=claims["sub"], log_accounts=logged)
            return normal_name(name)
        if roles != set(known[0].roles) or not logged <= set(known[0].log_accounts):
            change_account(runtime, "oidc", known[0].name, roles=roles, log_accounts={*logged, *known[0].log_accounts})
        return known[0].name


@contextmanager
def _asking_provider() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise HTTPException(403, f"single sign-on failed: {error.error}") from None
    except (httpx.HTTPError, ValueError) as error:
        raise UnavailableError(f"the sign-on provider gave no usable answer ({type(error).__name__})") from None
