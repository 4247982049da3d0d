"""Sessions, API tokens and the demo's sign-in link: random secrets, of which only a digest is stored."""

import hashlib
import secrets
from collections.abc import Collection
from typing import Literal

import sqlalchemy as sa

from feditd.alerts.subjects import parse_subject
from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import Account, credentials, read_accounts
from feditd.service.web.auth.permissions import UNCONFIRMED, Caller, Permission, granted
from feditd.storage.audit import audit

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
    if not (row and found and found[0].roles):
        return None
    account, second_person = found[0], runtime.site.privacy.second_person
    unconfirmed = second_person and bool(account.changed_by)
    allowed = UNCONFIRMED if unconfirmed else granted(account.roles)
    return Caller(
        account.name,
        allowed.intersection(row.scopes) if kind == "token" else allowed | {"account:own"},
        tuple(account.roles),
        _hidden_from(runtime, account),
        row.id,
        unconfirmed,
        kept_from_names=second_person and account.analyst_since is not None,
    )


def hidden_from_anyone(runtime: Runtime) -> frozenset[int]:
    """Return the people whose case some account may not know of."""
    with runtime.database.read() as connection:
        found = read_accounts(connection, runtime)
    return frozenset(person for account in found for person in _hidden_from(runtime, account))


def _hidden_from(runtime: Runtime, account: Account) -> frozenset[int]:
    # Logs may know ana@corp.example as ana.
    names = {spelling for name in (account.name, *account.log_accounts) for spelling in (name, name.partition("@")[0])}
    hidden, erased_or_merged = set(map(runtime.identities.person, names)), runtime.people.erased_or_merged()
    if runtime.site.privacy.second_person and "analyst" in account.roles:
        # They know whose pseudonyms they looked up as a privacy officer.
        theirs = sa.select(audit.c.subject).filter_by(action="person.looked_up", actor=account.name).distinct()
        with runtime.database.read() as connection:
            subjects = connection.scalars(theirs.where(audit.c.id <= account.analyst_since))
            known = set(map(parse_subject, subjects))
        hidden |= {erased_or_merged.get(person) or person for person in known}
    return frozenset(hidden | {person for person, merge_target in erased_or_merged.items() if merge_target in hidden})


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
