"""Sessions, the caller's own password and tokens, the administrator's list of accounts, and their confirmation."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field, StringConstraints

from feditd.config.access import RoleName
from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.service.web.api.fields import Body, Expected, Name, Number
from feditd.service.web.auth import Anyone, RequestContext, needs
from feditd.service.web.auth.accounts import (
    Account,
    add_account,
    change_account,
    credentials,
    normal_name,
    read_accounts,
)
from feditd.service.web.auth.cancelling import cancel_invalid_requests
from feditd.service.web.auth.confirming import confirm_account, confirmation_code
from feditd.service.web.auth.credentials import issue
from feditd.service.web.auth.permissions import Permission
from feditd.service.web.auth.sign_in import SESSION_COOKIE, check_password, csrf_token, start_session

router = APIRouter(tags=["access"])

Owner = Annotated[RequestContext, needs("account:own")]
Administrator = Annotated[RequestContext, needs("accounts:manage")]
Confirmer = Annotated[RequestContext, needs("accounts:confirm")]
Password = Annotated[str, StringConstraints(max_length=1024)]


class SignIn(Body):
    name: Name
    password: Password


class Session(BaseModel):
    csrf_token: str  # to send as X-CSRF-Token with the session's cookie


class PasswordChange(Body):
    current: Password
    new: Password


class TokenRequest(Body):
    name: Name = Field(min_length=1)
    scopes: list[Permission] = Field(min_length=1)
    days: int = Field(default=90, ge=1, le=366)


class NewToken(BaseModel):
    token: str  # shown this once


class Token(BaseModel):
    id: int
    name: str
    scopes: list[Permission]
    expires_at: datetime


class NewAccount(Body):
    name: Name
    password: Password
    roles: list[RoleName]
    log_accounts: list[Name] = Field(default=[], max_length=50, description="Their other names in the logs.")


class AccountChange(Body):
    password: Password | None = None
    roles: list[RoleName] | None = None
    log_accounts: list[Name] | None = Field(default=None, max_length=50)
    disabled: bool | None = None


class OwnConfirmation(BaseModel):
    needed: bool
    code: str | None  # none until the caller has replaced an administrator's password


class Confirmation(Body):
    code: Name = Field(description="From the account's holder in person, and never from an administrator.")


@router.post("/session")
def sign_in(runtime: Anyone, request: Request, response: Response, given: SignIn) -> Session:
    """Only JSON is taken, which a form on another site cannot send."""
    account = check_password(runtime, request, given.name, given.password)
    return Session(csrf_token=csrf_token(runtime, start_session(runtime, request, response, account, "password")))


@router.delete("/session", status_code=204)
def sign_out(context: Owner, response: Response) -> None:
    with context.runtime.database.write() as connection:
        connection.execute(sa.delete(credentials).filter_by(id=context.caller.credential))
        context.audit(connection, "session.ended")
    response.delete_cookie(SESSION_COOKIE)


@router.put("/password", status_code=204)
def change_password(context: Owner, request: Request, given: PasswordChange) -> None:
    """Ends all the caller's sessions and tokens."""
    check_password(context.runtime, request, context.caller.name, given.current)
    change_account(context.runtime, context.caller.name, context.caller.name, password=given.new)


@router.get("/tokens")
def list_tokens(context: Owner) -> list[Token]:
    query = sa.select(credentials).filter_by(account=context.caller.name, kind="token").order_by("id")
    with context.runtime.database.read() as connection:
        return [
            Token(id=row.id, name=row.name, scopes=row.scopes, expires_at=datetime.fromtimestamp(row.expires_at, UTC))
            for row in connection.execute(query.where(credentials.c.expires_at > context.now))
        ]


@router.post("/tokens", status_code=201)
def create_token(context: Owner, given: TokenRequest) -> NewToken:
    """A token acts as the caller, within its scopes."""
    if beyond := set(given.scopes) - (context.caller.permissions - {"account:own"}):
        raise InputError(f"a token of yours cannot have the scope {min(beyond)}")
    with context.runtime.database.write() as connection:
        token = issue(
            connection, "token", context.caller.name, context.now + given.days * DAY_S, given.name, given.scopes
        )
        context.audit(connection, "token.created", context.caller.name, name=given.name, scopes=given.scopes)
    return NewToken(token=token)


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(context: Owner, id: Number) -> None:
    mine = sa.delete(credentials).filter_by(id=id, account=context.caller.name, kind="token")
    with context.runtime.database.write() as connection:
        if (name := connection.scalar(mine.returning(credentials.c.name))) is None:
            raise HTTPException(404, "you have no such token")
        context.audit(connection, "token.revoked", context.caller.name, name=name)


@router.get("/accounts")
def list_accounts(context: Administrator) -> list[Account]:
    with context.runtime.database.read() as connection:
        return read_accounts(connection, context.runtime)


@router.post("/accounts", status_code=204)
def create_account(context: Administrator, given: NewAccount) -> None:
    """The account sees nothing about people until a second person confirms it."""
    add_account(context.runtime, context.caller.name, trusted=False, **dict(given))


@router.patch("/accounts/{name}", status_code=204)
def update_account(context: Administrator, name: Name, given: AccountChange, expected: Expected = None) -> None:
    """Anything but disabling the account or taking a role away needs a second person's confirmation.

    `expected` is the account's `state`.
    """
    if normal_name(name) == context.caller.name:
        raise HTTPException(403, "another administrator must change your account")
    change_account(context.runtime, context.caller.name, name, trusted=False, expected=expected, **dict(given))
    cancel_invalid_requests(context.runtime)


@router.get("/confirmation")
def get_own_confirmation(context: Owner) -> OwnConfirmation:
    with context.runtime.database.read() as connection:
        (account,) = read_accounts(connection, context.runtime, name=context.caller.name)
        ready = context.caller.unconfirmed and not account.temporary_password
        code = confirmation_code(connection, context.runtime, account) if ready else None
    return OwnConfirmation(needed=context.caller.unconfirmed, code=code)


@router.get("/confirmations")
def list_unconfirmed(context: Confirmer) -> list[Account]:
    with context.runtime.database.read() as connection:
        found = read_accounts(connection, context.runtime, disabled=False)
    return [account for account in found if account.changed_by and context.runtime.site.privacy.second_person]


@router.put("/confirmations/{name}", status_code=204)
def confirm(context: Confirmer, name: Name, given: Confirmation) -> None:
    """Vouch that the holder has no other account here, and that its roles and names in the logs are theirs."""
    confirm_account(context.runtime, context.caller.name, name, given.code)
