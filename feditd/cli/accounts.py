"""feditd accounts"""

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from feditd.cli import options

accounts = typer.Typer(no_args_is_help=True, help="The console's accounts.")

_ACTOR = "cli"


class AccountRole(StrEnum):
    analyst = "analyst"
    privacy_officer = "privacy_officer"
    administrator = "administrator"


LogAccounts = Annotated[list[str] | None, typer.Option(help="Another name of theirs in the logs; may be repeated.")]


@accounts.command()
def add(
    name: str,
    role: Annotated[list[AccountRole], typer.Option(help="May be repeated.", show_default=False)],
    log_account: LogAccounts = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Add an account. The password is asked for, or read from standard input."""
    from feditd.service.runtime import open_existing
    from feditd.service.web.auth.accounts import add_account

    with open_existing(None, data, database) as runtime:
        add_account(runtime, _ACTOR, name, _names(role), password=_password(), log_accounts=log_account or [])
    typer.echo(f"added {name}")


@accounts.command()
def change(
    name: str,
    role: Annotated[list[AccountRole] | None, typer.Option(help="In place of their roles; may be repeated.")] = None,
    log_account: LogAccounts = None,
    password: Annotated[bool, typer.Option("--password", help="Ask for a new password.")] = False,
    disabled: Annotated[bool | None, typer.Option("--disable/--enable", show_default=False)] = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Change an account. A new password, or disabling it, ends its sessions and tokens."""
    from feditd.service.runtime import open_existing
    from feditd.service.web.auth.accounts import change_account
    from feditd.service.web.auth.cancelling import cancel_invalid_requests

    with open_existing(None, data, database) as runtime:
        changes: dict[str, Any] = {"roles": role and _names(role), "log_accounts": log_account, "disabled": disabled}
        change_account(runtime, _ACTOR, name, **changes, password=_password() if password else None)
        cancel_invalid_requests(runtime)
    typer.echo(f"changed {name}")


@accounts.command()
def confirm(name: str, data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Confirm an account that an administrator added or changed, once its holder says that its password is theirs."""
    from feditd.service.runtime import open_existing
    from feditd.service.web.auth.confirming import confirm_account

    with open_existing(None, data, database) as runtime:
        confirm_account(runtime, _ACTOR, name, None)
    typer.echo(f"confirmed {name}")


@accounts.command("list")
def list_accounts(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Print each account with its roles."""
    from feditd.service.runtime import open_existing
    from feditd.service.web.auth.accounts import read_accounts

    with open_existing(None, data, database) as runtime, runtime.database.read() as connection:
        for account in read_accounts(connection, runtime):
            state = "\tdisabled" * account.disabled + "\tunconfirmed" * bool(account.changed_by)
            typer.echo(f"{account.name}\t{','.join(account.roles)}{state}")


def _names(roles: list[AccountRole]) -> list[Any]:
    return [role.value for role in roles]


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
