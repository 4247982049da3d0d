"""feditd accounts, feditd key and feditd audit"""

import os
import sys
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from feditd.cli import options
from feditd.errors import FeditdError, InputError

if TYPE_CHECKING:
    from feditd.service.runtime import Runtime

accounts = typer.Typer(no_args_is_help=True, help="The console's accounts.")
key = typer.Typer(no_args_is_help=True, help="The site's key.")
audit = typer.Typer(no_args_is_help=True, help="The audit log.")

_ACTOR = "cli"


class Role(StrEnum):
    analyst = "analyst"
    privacy_officer = "privacy_officer"
    administrator = "administrator"


LogAccounts = Annotated[list[str] | None, typer.Option(help="Another name of theirs in the logs; may be repeated.")]


@accounts.command()
def add(
    name: str,
    role: Annotated[list[Role], typer.Option(help="May be repeated.", show_default=False)],
    log_account: LogAccounts = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Add an account. The password is asked for, or read from standard input."""
    from feditd.service.web.auth.accounts import add_account

    with _service(data, database) as runtime:
        add_account(runtime, _ACTOR, name, _names(role), password=_password(), log_accounts=log_account or [])
    typer.echo(f"added {name}")


@accounts.command()
def change(
    name: str,
    role: Annotated[list[Role] | None, typer.Option(help="In place of their roles; may be repeated.")] = None,
    log_account: LogAccounts = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new password.")] = False,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable", show_default=False)] = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Change an account. A new password, or disabling it, ends its sessions and tokens."""
    from feditd.service.web.auth.accounts import change_account
    from feditd.service.web.auth.cancelling import cancel_invalid_requests

    with _service(data, database) as runtime:
        changes: dict[str, Any] = {"roles": role and _names(role), "log_accounts": log_account, "disabled": disabled}
        change_account(runtime, _ACTOR, name, **changes, password=_password() if password else None)
        cancel_invalid_requests(runtime)
    typer.echo(f"changed {name}")


@accounts.command()
def confirm(name: str, data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Confirm an account that an administrator added or changed, once its holder says that its password is theirs."""
    from feditd.service.web.auth.confirming import confirm_account

    with _service(data, database) as runtime:
        confirm_account(runtime, _ACTOR, name, None)
    typer.echo(f"confirmed {name}")


@accounts.command("list")
def list_accounts(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Print each account with its roles."""
    from feditd.service.web.auth.accounts import read_accounts

    with _service(data, database) as runtime, runtime.database.read() as connection:
        for account in read_accounts(connection, runtime):
            state = "\tdisabled" * account.disabled + "\tunconfirmed" * bool(account.changed_by)
            typer.echo(f"{account.name}\t{','.join(account.roles)}{state}")


@key.command("pseudonym")
def look_up(
    account: str,
    site: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Print the pseudonym of an account in the logs, for a hold or an erasure. This is audited."""
    from feditd.service.runtime import open_existing
    from feditd.storage.audit import record
    from feditd.stream.identity.pseudonyms import pseudonym

    with open_existing(site, data, database) as runtime:
        person = runtime.identities.person(account)
        if person not in runtime.people.seals([person]):
            raise InputError("no event has named that account; pass the service's site file with --site")
        with runtime.database.write() as connection:
            record(connection, runtime.clock(), _ACTOR, "person.looked_up", pseudonym(person))
    typer.echo(pseudonym(person))


@key.command()
def rotate(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Replace the key: with FEDITD_NEW_KEY if the key is in FEDITD_KEY, else with a new one in its file."""
    from feditd.storage.audit import record
    from feditd.storage.keys import create_secret, find_secret

    in_file, draft = "FEDITD_KEY" not in os.environ, data / "key.new"
    if in_file == ("FEDITD_NEW_KEY" in os.environ):
        raise InputError("set both FEDITD_KEY and FEDITD_NEW_KEY, or neither if the key is in its file")
    with _service(data, database) as runtime:
        # The new key is on disk before the database needs it, so no crash can lose it.
        new = find_secret("FEDITD_NEW_KEY", draft) or create_secret(draft)
        with runtime.database.write() as connection:
            runtime.keys.rotate(connection, new)
            record(connection, runtime.clock(), _ACTOR, "key.rotated")
    if in_file:
        draft.replace(data / "key")
    where = f"is in {data / 'key'}" if in_file else "must be in FEDITD_KEY from each process's next start"
    typer.echo(f"rotated; the new key {where}. A backup made until now restores with the old one.")


@audit.command()
def verify(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Check that no entry was changed or taken out, and print the last one's digest to keep elsewhere."""
    from feditd.storage import audit as log

    with _service(data, database) as runtime, runtime.database.read() as connection:
        if (broken := log.first_break(connection)) is not None:
            raise FeditdError(f"audit entry {broken} does not follow from those before it")
        entries, digest = log.last_entry(connection)
    typer.echo(f"{entries} entries are intact" + (f"; the last digest is {digest}" if entries else ""))


def _service(data: Path, database: str | None) -> "closing[Runtime]":
    from feditd.service.runtime import open_existing

    return open_existing(None, data, database)


def _names(roles: list[Role]) -> list[Any]:
    return [role.value for role in roles]


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
