"""feditd backup"""

from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options
from feditd.cli.passphrase import read_passphrase
from feditd.errors import InputError

_MIN_PASSPHRASE_CHARS = 12


def backup(
    file: Annotated[Path, typer.Argument(help="The backup to write.", show_default=False)],
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Write a site to one file, while it runs. The key is in it, sealed under FEDITD_BACKUP_PASSPHRASE."""
    from feditd.service.admin.backups import back_up
    from feditd.service.runtime import Stores

    stores = Stores(data, database=database).existing()
    if len(passphrase := read_passphrase(new=True)) < _MIN_PASSPHRASE_CHARS:
        raise InputError(f"the passphrase needs at least {_MIN_PASSPHRASE_CHARS} characters")
    back_up(stores, file, passphrase)
    typer.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB). Keep its passphrase somewhere else.")
