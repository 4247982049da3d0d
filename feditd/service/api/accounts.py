"""Sessions, the caller's own password and tokens, the administrator's list of accounts, and their confirmation."""

from datetime import UTC, datetime
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, Field, StringConstraints

from feditd.errors import InputError
from feditd.service.access import Anyone, Desk, needs
from feditd.service.access.accounts import Account, add_account, change_account, credentials, normal_name, read_accounts
from feditd.service.access.cancelling import cancel_invalid_requests
from feditd.service.access.confirming import confirm_account, confirmation_code
from feditd.service.access.credentials import issue
from feditd.service.access.permissions import Permission
from feditd.service.access.sign_in import SESSION_COOKIE, check_password, csrf_token, start_session
from feditd.service.api.fields import Body, Name, Number
from feditd.site.cases import RoleName

router = APIRouter(tags=["access"])

Owner = Annotated[Desk, needs("account:own")]
Administrator = Annotated[Desk, needs("accounts:manage")]
Confirmer = Annotated[Desk, needs("accounts:confirm")]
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
def sign_out(desk: Owner, response: Response) -> None:
    with desk.runtime.database.write() as connection:
        connection.execute(sa.delete(credentials).filter_by(id=desk.caller.credential))
        desk.audit(connection, "session.ended")
    response.delete_cookie(SESSION_COOKIE)


@router.put("/password", status_code=204)
def change_password(desk: Owner, request: Request, given: PasswordChange) -> None:
    """Ends all the caller's sessions and tokens."""
    check_password(desk.runtime, request, desk.caller.name, given.current)
    change_account(desk.runtime, desk.caller.name, desk.caller.name, password=given.new)


@router.get("/tokens")
def list_tokens(desk: Owner) -> list[Token]:
    query = sa.select(credentials).filter_by(account=desk.caller.name, kind="token").order_by("id")
    with desk.runtime.database.read() as connection:
        return [
            Token(id=row.id, name=row.name, scopes=row.scopes, expires_at=datetime.fromtimestamp(row.expires_at, UTC))
            for row in connection.execute(query.where(credentials.c.expires_at > desk.now))
        ]


@router.post("/tokens", status_code=201)
def create_token(desk: Owner, given: TokenRequest) -> NewToken:
    """A token acts as the caller, within its scopes."""
    if beyond := set(given.scopes) - (desk.caller.permissions - {"account:own"}):
        raise InputError(f"a token of yours cannot have the scope {min(beyond)}")
    with desk.runtime.database.write() as connection:
        token = issue(connection, "token", desk.caller.name, desk.now + given.days * 86_400, given.name, given.scopes)
        desk.audit(connection, "token.created", desk.caller.name, name=given.name, scopes=given.scopes)
    return NewToken(token=token)


@router.delete("/tokens/{id}", status_code=204)
def revoke_token(desk: Owner, id: Number) -> None:
    mine = sa.delete(credentials).filter_by(id=id, account=desk.caller.name, kind="token")
    with desk.runtime.database.write() as connection:
        if (name := connection.scalar(mine.returning(credentials.c.name))) is None:
            raise HTTPException(404, "you have no such token")
        desk.audit(connection, "token.revoked", desk.caller.name, name=name)


@router.get("/accounts")
def list_accounts(desk: Administrator) -> list[Account]:
    with desk.runtime.database.read() as connection:
        return read_accounts(connection, desk.runtime)


@router.post("/accounts", status_code=204)
def create_account(desk: Administrator, given: NewAccount) -> None:
    """The account sees nothing about people until a second person confirms it."""
    add_account(desk.runtime, desk.caller.name, trusted=False, **dict(given))


@router.patch("/accounts/{name}", status_code=204)
def update_account(desk: Administrator, name: Name, given: AccountChange) -> None:
    """Anything but disabling the account or taking a role away needs a second person's confirmation."""
    if normal_name(name) == desk.caller.name:
        raise HTTPException(403, "another administrator must change your account")
    change_account(desk.runtime, desk.caller.name, name, trusted=False, **dict(given))
    cancel_invalid_requests(desk.runtime)


@router.get("/confirmation")
def get_own_confirmation(desk: Owner) -> OwnConfirmation:
    with desk.runtime.database.read() as connection:
        (account,) = read_accounts(connection, desk.runtime, name=desk.caller.name)
        ready = desk.caller.unconfirmed and not account.temporary_password
        code = confirmation_code(connection, desk.runtime, account) if ready else None
    return OwnConfirmation(needed=desk.caller.unconfirmed, code=code)


@router.get("/confirmations")
def list_unconfirmed(desk: Confirmer) -> list[Account]:
    with desk.runtime.database.read() as connection:
        found = read_accounts(connection, desk.runtime, disabled=False)
    return [account for account in found if account.changed_by and desk.runtime.site.privacy.second_person]


@router.put("/confirmations/{name}", status_code=204)
def confirm(desk: Confirmer, name: Name, given: Confirmation) -> None:
    """Vouch that the holder has no other account here, and that its roles and names in the logs are theirs."""
    confirm_account(desk.runtime, desk.caller.name, name, given.code)
