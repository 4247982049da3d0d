"""Signing in, and the limits on guessing. They are kept in the database, so every replica shares them."""

import hmac

import sqlalchemy as sa
from fastapi import HTTPException, Request, Response

from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import normal_name, password_matches, read_accounts
from feditd.service.web.auth.credentials import issue
from feditd.storage import audit
from feditd.storage.database import insert, metadata

attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("key", sa.String, primary_key=True),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
)

SESSION_COOKIE = "feditd_session"
_WINDOW_S = 900
_MOST_FOR_BOTH, _MOST_FOR_ADDRESS, _MOST_FOR_NAME = 5, 50, 25


def check_password(runtime: Runtime, request: Request, name: str, password: str) -> str:
    """Return the account's name. An attempt counts before it is checked, so parallel guesses gain nothing."""
    name, address, now = normal_name(name), request.client.host if request.client else "", runtime.clock()
    limits = {
        hmac.digest(runtime.keys.secret("attempts"), repr(key).encode(), "sha256").hex(): most
        for key, most in (
            ((name, address), _MOST_FOR_BOTH),
            ((None, address), _MOST_FOR_ADDRESS),
            (name, _MOST_FOR_NAME),
        )
    }
    with runtime.database.write() as connection:
        connection.execute(sa.delete(attempts).where(attempts.c.expires_at <= now))
        for key, most in limits.items():
            first = insert(connection, attempts).values(key=key, count=1, expires_at=now + _WINDOW_S)
            counted = first.on_conflict_do_update(index_elements=["key"], set_={"count": attempts.c["count"] + 1})
            if connection.execute(counted.returning(attempts.c["count"])).scalar_one() > most:
                raise HTTPException(429, "too many attempts; try again in 15 minutes", {"Retry-After": str(_WINDOW_S)})
    matches = password_matches(runtime, name, password)
    with runtime.database.write() as connection:
        if matches:
            undo = sa.update(attempts).where(attempts.c.key.in_(limits)).values(count=attempts.c["count"] - 1)
            connection.execute(undo)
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
