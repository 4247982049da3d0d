"""Signing in to the console: a password, single sign-on, the demo's link, and a second person's confirmation."""

import base64
import hmac
import re

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from feditd.service.runtime import Runtime
from feditd.service.web.api import accounts
from feditd.service.web.auth import PUBLIC
from feditd.service.web.auth.accounts import credentials
from feditd.service.web.auth.credentials import holder
from feditd.service.web.auth.sign_in import set_cookie, start_session
from feditd.service.web.console.rendering import render
from feditd.storage.encryption import BrokenSealError

_BEGUN_COOKIE = "feditd_sign_in"
_BEGUN_LASTS_S = 600


def sign_in_router(runtime: Runtime) -> APIRouter:
    router = APIRouter()
    router.include_router(_public_router(runtime))

    @router.get("/confirmation")
    def own_confirmation_page(request: Request, context: accounts.Owner) -> Response:
        return render(request, "confirmation.html", **dict(accounts.get_own_confirmation(context)))

    @router.get("/confirmations")
    def confirmations_page(request: Request, context: accounts.Confirmer) -> Response:
        return render(request, "confirmations.html", accounts=accounts.list_unconfirmed(context))

    return router


def _public_router(runtime: Runtime) -> APIRouter:
    router = APIRouter(prefix="/sign-in", dependencies=[PUBLIC])

    def enter(request: Request, account: str, way: str, then: str) -> Response:
        response = RedirectResponse(then, 303)
        start_session(runtime, request, response, account, way)
        return response

    @router.get("")
    def sign_in_page(request: Request, then: str = "/") -> Response:
        with runtime.database.read() as connection:
            is_demo = connection.scalar(sa.select(credentials.c.id).filter_by(kind="link").limit(1)) is not None
        return render(request, "sign_in.html", then=_local(then), is_demo=is_demo)

    @router.get("/link")
    def follow_link(request: Request, code: str) -> Response:
        if (caller := holder(runtime, "link", code)) is None:
            raise HTTPException(403, "this link is wrong or has expired")
        return enter(request, caller.name, "link", "/")

    if settings := runtime.site.access.oidc:
        from feditd.service.web.auth.oidc import SingleSignOn

        provider, seal = SingleSignOn(runtime, settings), runtime.keys.seal("sign-in")

        @router.get("/oidc")
        def begin(request: Request, then: str = "/") -> Response:
            begun = provider.begin() | {"then": _local(then), "at": str(runtime.clock())}
            response = RedirectResponse(begun.pop("url"), 303)
            sealed = base64.urlsafe_b64encode(seal.seal(msgspec.json.encode(begun))).decode()
            set_cookie(runtime, request, response, _BEGUN_COOKIE, sealed, _BEGUN_LASTS_S)
            return response

        @router.get("/oidc/callback")
        def finish(
            request: Request, state: str = "", code: str = "", error: str = "", error_description: str = ""
        ) -> Response:
            elsewhere = HTTPException(403, "this sign-in did not begin in this browser, or took too long; try again")
            try:
                begun = msgspec.json.decode(seal.open(base64.urlsafe_b64decode(request.cookies.get(_BEGUN_COOKIE, ""))))
            except (BrokenSealError, ValueError):
                raise elsewhere from None
            late = runtime.clock() - float(begun["at"]) > _BEGUN_LASTS_S
            if late or not hmac.compare_digest(begun["state"].encode(), state.encode()):
                raise elsewhere
            if error:
                raise HTTPException(403, f"the provider refused: {error[:100]} {error_description[:300]}".strip())
            response = enter(request, provider.finish(code, begun), "oidc", begun["then"])
            response.delete_cookie(_BEGUN_COOKIE)
            return response

    return router


def _local(path: str) -> str:
    """Signing in never leads to another site."""
    return path if re.fullmatch(r"/\w[\w/?=&%+.-]{0,500}", path, re.ASCII) else "/"
