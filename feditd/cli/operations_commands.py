"""feditd doctor, migrate, backup, erasures and restore"""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options
from feditd.errors import FeditdError, InputError

_PASSPHRASE, _FEWEST_CHARS = "FEDITD_BACKUP_PASSPHRASE", 12


def doctor(
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    model: options.ModelFolder = None,
    kafka: options.Kafka = None,
    redis: options.Redis = None,
    database: options.Database = None,
) -> None:
    """Check the configuration, connections, model and device that `serve` would use with the same options."""
    from feditd.config import load_site
    from feditd.service.admin.doctor import Doctor
    from feditd.service.monitoring.logging import configure_logging
    from feditd.service.runtime import Stores

    configure_logging()
    failed = []
    for result in Doctor(load_site(site_file), Stores(data, kafka, redis, database), model).examine():
        typer.echo(f"{'ok' if result.passed else 'FAILED':7}{result.check:11}{result.detail}")
        failed += [] if result.passed else [result.check]
    if failed:
        raise FeditdError(f"checks failed: {', '.join(failed)}")


def migrate(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Create or upgrade the database's tables, as `serve` does when it starts. It needs no key."""
    from feditd.service.runtime import Stores
    from feditd.storage.database import Database

    with closing(Database(Stores(data, database=database).existing().database_url)) as opened:
        opened.migrate()
    typer.echo("The database is up to date.")


def backup(
    file: Annotated[Path, typer.Argument(help="The backup to write.", show_default=False)],
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Write a site to one file, while it runs. The key is in it, sealed under FEDITD_BACKUP_PASSPHRASE."""
    from feditd.service.admin.backups import back_up
    from feditd.service.runtime import Stores

    stores = Stores(data, database=database).existing()
    if len(passphrase := _passphrase(new=True)) < _FEWEST_CHARS:
        raise InputError(f"the passphrase needs at least {_FEWEST_CHARS} characters")
    back_up(stores, file, passphrase)
    typer.echo(f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB). Keep its passphrase somewhere else.")


def erasures(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Print the pseudonyms of everyone who was erased, for `restore`."""
    from feditd.service.admin.erasures import list_erasures
    from feditd.service.runtime import open_existing

    with open_existing(None, data, database) as runtime:
        typer.echo(list_erasures(runtime))


def restore(
    file: Annotated[Path, typer.Argument(help="What `feditd backup` wrote.", show_default=False)],
    erasures: Annotated[
        str, typer.Option(help="The latest output of `feditd erasures`, or none if nobody was erased since the backup.")
    ],
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    redis: options.Redis = None,
    database: options.Database = None,
) -> None:
    """Restore a site with its key into an empty folder or database, without those who were erased since."""
    from feditd.config import load_site
    from feditd.service.admin import backups
    from feditd.service.admin.erasures import read_erasures
    from feditd.service.runtime import Stores

    erased = set() if erasures == "none" else read_erasures(Path(erasures))
    stores = Stores(data, redis=redis, database=database)
    count = backups.restore(file, load_site(site_file), stores, _passphrase(new=False), erased)
    typer.echo(f"Restored, with {count} erased since the backup. The key is in {data / 'key'}.")


def _passphrase(*, new: bool) -> str:
    if _PASSPHRASE in os.environ:
        return os.environ[_PASSPHRASE].strip()
    if not sys.stdin.isatty():
        raise InputError(f"set {_PASSPHRASE}, which seals the site's key in the backup")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=new)).strip()
