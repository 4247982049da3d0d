"""Sessions, API tokens and the demo's sign-in link: random secrets, of which only a digest is stored."""

import hashlib
import secrets
from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa

from feditd.service.access.accounts import credentials, read_accounts
from feditd.service.access.permissions import Caller, Permission, granted
from feditd.service.runtime import Runtime

Kind = Literal["session", "token", "link"]


def issue(
    connection: sa.Connection,
    kind: Kind,
    account: str,
    expires_at: float,
    name: str = "",
    scopes: Collection[Permission] = (),
) -> str:
    secret = f"feditd_{secrets.token_urlsafe(32)}"
    row = {"kind": kind, "account": account, "name": name, "scopes": sorted(scopes), "expires_at": expires_at}
    connection.execute(sa.insert(credentials).values(digest=_digest(secret), **row))
    return secret


def holder(runtime: Runtime, kind: Kind, secret: str) -> Caller | None:
    """A token never allows more than its account's roles do now."""
    valid = sa.select(credentials).filter_by(digest=_digest(secret), kind=kind)
    with runtime.database.read() as connection:
        row = connection.execute(valid.where(credentials.c.expires_at > runtime.clock())).first()
        found = read_accounts(connection, runtime, name=row.account, disabled=False) if row else []
    if not (row and found):
        return None
    account = found[0]
    allowed = granted(account.roles)
    # Logs may know ana@corp.example as ana.
    names = {spelling for name in (account.name, *account.log_accounts) for spelling in (name, name.partition("@")[0])}
    own = set(map(runtime.identities.person, names))
    own |= {person for person, heir in runtime.people.departed().items() if heir in own}
    return Caller(
        account.name,
        allowed.intersection(row.scopes) if kind == "token" else allowed | {"account:own"},
        tuple(account.roles),
        frozenset(own),
        row.id,
    )


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
