"""Signing in, and the session's cookie."""

import hmac

from fastapi import HTTPException, Request, Response

from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import normal_name, password_matches, read_accounts
from feditd.service.web.auth.attempts import count_attempt, take_back
from feditd.service.web.auth.credentials import issue
from feditd.storage import audit

SESSION_COOKIE = "feditd_session"


def check_password(runtime: Runtime, request: Request, name: str, password: str) -> str:
    """Return the account's name. An attempt counts before it is checked, so parallel guesses gain nothing."""
    name, address, now = normal_name(name), request.client.host if request.client else "", runtime.clock()
    with runtime.database.write() as connection:
        counted = count_attempt(connection, runtime.keys, name, address, now)
    matches = password_matches(runtime, name, password)
    with runtime.database.write() as connection:
        if matches:
            take_back(connection, counted)
        else:
            # What was typed as a name may be someone's password.
            known = any(account.name == name for account in read_accounts(connection, runtime))
            audit.record(connection, now, name if known else "unknown", "session.refused")
    if not matches:
        raise HTTPException(401, "the name or the password is wrong")
    return name


def start_session(runtime: Runtime, request: Request, response: Response, account: str, way: str) -> str:
    now, seconds = runtime.clock(), runtime.site.access.session_hours * 3600
    with runtime.database.write() as connection:
        secret = issue(connection, "session", account, now + seconds)
        audit.record(connection, now, account, "session.started", way=way)
    set_cookie(runtime, request, response, SESSION_COOKIE, secret, int(seconds))
    return secret


def set_cookie(runtime: Runtime, request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    secure = (runtime.site.access.url or request.url).scheme == "https"
    response.set_cookie(name, value, seconds, httponly=True, secure=secure, samesite="lax")


def csrf_token(runtime: Runtime, session: str) -> str:
    return hmac.digest(runtime.keys.secret("csrf"), session.encode(), "sha256").hex()
