"""feditd key"""

import os

import typer

from feditd.cli import options
from feditd.errors import InputError

key = typer.Typer(no_args_is_help=True, help="The site's key.")

_ACTOR = "cli"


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
    from feditd.service.runtime import open_existing
    from feditd.storage.audit import record
    from feditd.storage.keys import create_secret, find_secret

    in_file, draft = "FEDITD_KEY" not in os.environ, data / "key.new"
    if in_file == ("FEDITD_NEW_KEY" in os.environ):
        raise InputError("set both FEDITD_KEY and FEDITD_NEW_KEY, or neither if the key is in its file")
    with open_existing(None, data, database) as runtime:
        # The new key is on disk before the database needs it, so no crash can lose it.
        new = find_secret("FEDITD_NEW_KEY", draft) or create_secret(draft)
        with runtime.database.write() as connection:
            runtime.keys.rotate(connection, new)
            record(connection, runtime.clock(), _ACTOR, "key.rotated")
    if in_file:
        draft.replace(data / "key")
    where = f"is in {data / 'key'}" if in_file else "must be in FEDITD_KEY from each process's next start"
    typer.echo(f"rotated; the new key {where}. A backup made until now restores with the old one.")
