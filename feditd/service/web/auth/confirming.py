"""A second person's confirmation that an account, as an administrator left it, is its holder's alone."""

import hmac

import msgspec
import sqlalchemy as sa

from feditd.errors import InputError
from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import Account, accounts, lock_account
from feditd.storage import audit


def confirmation_code(connection: sa.Connection, runtime: Runtime, account: Account) -> str:
    """What the holder tells the second person. A later change, or a password of someone else's, gives another code."""
    password = connection.scalar(sa.select(accounts.c.password).filter_by(name=account.name))
    state = msgspec.json.encode([password, account.model_dump()])
    return hmac.digest(runtime.keys.secret("confirmations"), state, "sha256").hex()[:12]


def confirm_account(runtime: Runtime, actor: str, name: str, code: str | None) -> None:
    """Only the command line gives no `code`. Raises `InputError` if the account cannot be confirmed by this actor."""
    with runtime.database.write() as connection:
        account = lock_account(connection, runtime, name)
        if not account.changed_by:
            raise InputError(f"{account.name} needs no confirmation")
        if actor in (account.name, *account.changed_by):
            raise InputError("someone who neither holds the account nor changed it must confirm it")
        if account.temporary_password:
            raise InputError(f"{account.name} must first replace the password that an administrator gave them")
        expected = confirmation_code(connection, runtime, account)
        if code is not None and not hmac.compare_digest(code.lower().encode(), expected.encode()):
            raise InputError(f"the code is wrong, or the account has changed since; ask {account.name} for it again")
        connection.execute(sa.update(accounts).filter_by(name=account.name).values(changed_by=[]))
        detail = {"roles": account.roles, "changed_by": account.changed_by}
        audit.record(connection, runtime.clock(), actor, "account.confirmed", account.name, **detail)
