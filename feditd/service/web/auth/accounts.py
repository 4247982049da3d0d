"""The accounts of those who use the console. There is none, and no password, until someone adds one."""

import hashlib
import re
import threading
import unicodedata
from collections.abc import Collection
from typing import Any

import argon2
import msgspec
import sqlalchemy as sa
from pydantic import BaseModel, Field, computed_field

from feditd.alerts.incidents.incidents import SYSTEM
from feditd.config.access import RoleName
from feditd.errors import ConflictError, InputError
from feditd.service.runtime import Runtime
from feditd.service.web.auth.attempts import forget_attempts
from feditd.storage import audit
from feditd.storage.database import Serial, insert, metadata

accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("password", sa.String),  # its Argon2id hash
    sa.Column("oidc_subject", sa.String),
    sa.Column("roles", sa.JSON, nullable=False),
    sa.Column("log_accounts", sa.LargeBinary, nullable=False),  # sealed: their other names in the logs
    sa.Column("disabled", sa.Boolean, nullable=False, default=False),
    sa.Column("changed_by", sa.JSON, nullable=False, default=list),  # whose changes a second person has yet to confirm
    sa.Column("temporary_password", sa.Boolean, nullable=False, default=False),  # an administrator knows it
    sa.Column("analyst_since", sa.BigInteger),  # the audit log's length when it first had that role
)
credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("digest", sa.String, nullable=False, unique=True),
    sa.Column("kind", sa.String, nullable=False),
    sa.Column("account", sa.String, nullable=False, index=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("scopes", sa.JSON, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sqlite_autoincrement=True,
)

FEWEST_PASSWORD_CHARS = 12
_NAME = re.compile(r"\w[\w.@+'-]{0,119}")
# So that nobody passes for feditd itself in the audit log or a history.
_OWN_ACTORS = (SYSTEM, "cli", "directory", "federation", "feed", "oidc", "start-up", "trainer", "unknown")
_HASHER = argon2.PasswordHasher()
_HASHING = threading.Semaphore(2)  # each hash takes 64 MB


class Account(BaseModel):
    name: str
    roles: list[RoleName]
    log_accounts: list[str]
    disabled: bool
    single_sign_on: bool
    changed_by: list[str]  # empty once the account is confirmed
    temporary_password: bool
    analyst_since: int | None = Field(exclude=True)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> str:
        """Differs whenever the roles, the names in the logs or `disabled` do."""
        return hashlib.sha256(msgspec.json.encode([self.roles, self.log_accounts, self.disabled])).hexdigest()[:16]


def normal_name(name: str) -> str:
    return name.strip().lower()


def read_accounts(connection: sa.Connection, runtime: Runtime, **where: object) -> list[Account]:
    seal = runtime.keys.seal("accounts")
    return [
        Account.model_validate(
            {**row._mapping, "log_accounts": msgspec.json.decode(seal.open(row.log_accounts))}
            | {"single_sign_on": row.oidc_subject is not None}
        )
        for row in connection.execute(sa.select(accounts).filter_by(**where).order_by("name"))
    ]


def lock_account(connection: sa.Connection, runtime: Runtime, name: str) -> Account:
    """Raises `InputError` if there is none."""
    name = normal_name(name)
    locked = sa.select(accounts.c.name).filter_by(name=name).with_for_update()
    if not _NAME.fullmatch(name) or not connection.scalar(locked):
        raise InputError(f"there is no account {name[:120]!r}")
    return read_accounts(connection, runtime, name=name)[0]


def add_account(
    runtime: Runtime, actor: str, name: str, roles: Collection[RoleName], *, trusted: bool = True, **given: Any
) -> None:
    """`given` may hold `password`, `log_accounts` and `oidc_subject`. Raises `InputError` if the name is taken.

    Unless the actor is `trusted`, the account needs a second person's confirmation.
    """
    name = normal_name(name)
    if not _NAME.fullmatch(name) or name in _OWN_ACTORS:
        raise InputError("an account's name is up to 120 letters, digits and . @ + ' - _, and none that feditd uses")
    row = _columns(runtime, {"log_accounts": [], **given, "roles": roles}) | {"name": name}
    row |= {} if trusted else {"changed_by": [actor], "temporary_password": True}
    with runtime.database.write() as connection:
        row["analyst_since"] = audit.last_entry(connection)[0] if "analyst" in roles else None
        statement = insert(connection, accounts).values(row).on_conflict_do_nothing()
        if not connection.scalar(statement.returning(accounts.c.name)):
            raise InputError(f"there is an account {name!r} already")
        audit.record(connection, runtime.clock(), actor, "account.added", name, roles=row["roles"])


def change_account(
    runtime: Runtime, actor: str, name: str, *, trusted: bool = True, expected: str | None = None, **changes: Any
) -> None:
    """A new password, or disabling the account, ends its sessions and tokens. A new password also lifts its lockout.

    Raises `ConflictError` if a state is `expected` and the account has another.
    Unless the actor is `trusted`, a change that could lead someone to a name needs a second person's confirmation.
    """
    row = _columns(runtime, changes)
    shown = {key: value if key in ("roles", "disabled") else "changed" for key, value in row.items()}
    with runtime.database.write() as connection:
        before = lock_account(connection, runtime, name)
        if expected not in (None, before.state):
            raise ConflictError(f"someone has changed {before.name}'s account; look again before you repeat this")
        if not row:
            return
        if "password" in row:
            if before.single_sign_on:
                raise InputError(f"{before.name} signs in through the provider, and has no password here")
            row["temporary_password"] = not trusted
            forget_attempts(connection, runtime.keys, before.name)
        if before.analyst_since is None and "analyst" in row.get("roles", ()):
            row["analyst_since"] = audit.last_entry(connection)[0]
        this = sa.update(accounts).filter_by(name=before.name)
        connection.execute(this.values(row))
        if not trusted and ("password" in row or _needs_confirmation(before, lock_account(connection, runtime, name))):
            connection.execute(this.values(changed_by=sorted({*before.changed_by, actor})))
        if row.get("password") or row.get("disabled"):
            connection.execute(sa.delete(credentials).filter_by(account=before.name))
        audit.record(connection, runtime.clock(), actor, "account.changed", before.name, **shown)


def withdraw_roles(runtime: Runtime, actor: str, name: str, *, keep_tokens: bool) -> None:
    """End the account's sessions. Tokens that are kept are refused until it has a role again."""
    ended = sa.delete(credentials).filter_by(account=name)
    with runtime.database.write() as connection:
        if lock_account(connection, runtime, name).roles:
            connection.execute(sa.update(accounts).filter_by(name=name).values(roles=[]))
            audit.record(connection, runtime.clock(), actor, "account.changed", name, roles=[])
        connection.execute(ended.where(credentials.c.kind != "token") if keep_tokens else ended)


def password_matches(runtime: Runtime, name: str, password: str) -> bool:
    """Takes as long for an account that does not exist."""
    with runtime.database.read() as connection:
        usable = sa.select(accounts.c.password).filter_by(name=name, disabled=False, oidc_subject=None)
        stored = connection.scalar(usable) if _NAME.fullmatch(name) else None
    with _HASHING:
        if stored is None:
            _HASHER.hash(password)
            return False
        try:
            return _HASHER.verify(stored, unicodedata.normalize("NFKC", password))
        except argon2.exceptions.VerifyMismatchError:
            return False


def _needs_confirmation(before: Account, after: Account) -> bool:
    # The account may be the administrator's own from an earlier job. With single sign-on, the provider decides that.
    enabled = before.disabled and not after.disabled and not after.single_sign_on
    # Changing the names in the logs hides or shows an incident, which tells whose pseudonym it has.
    renamed = before.log_accounts != after.log_accounts and after.roles != ["administrator"]
    return enabled or renamed or not set(after.roles) <= set(before.roles)


def _columns(runtime: Runtime, given: dict[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in given.items() if value is not None}
    if "roles" in row:
        row["roles"] = sorted(set(row["roles"]))
        if not row["roles"]:
            raise InputError("an account needs a role")
        if "administrator" in row["roles"] and len(row["roles"]) > 1:
            raise InputError("an administrator may not see cases or names, and so cannot have another role")
    if "log_accounts" in row:
        names = sorted({name.strip() for name in row["log_accounts"]} - {""})
        row["log_accounts"] = runtime.keys.seal("accounts").seal(msgspec.json.encode(names))
    if "password" in row:
        if len(row["password"]) < FEWEST_PASSWORD_CHARS:
            raise InputError(f"a password needs at least {FEWEST_PASSWORD_CHARS} characters")
        with _HASHING:
            row["password"] = _HASHER.hash(unicodedata.normalize("NFKC", row["password"]))
    return row
