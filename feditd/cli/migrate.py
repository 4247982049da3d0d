"""feditd migrate"""

from contextlib import closing

import typer

from feditd.cli import options


def migrate(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Create or upgrade the database's tables, as `serve` does when it starts. It needs no key."""
    from feditd.service.runtime import Stores
    from feditd.storage.database import Database

    with closing(Database(Stores(data, database=database).existing().database_url)) as opened:
        opened.migrate()
    typer.echo("The database is up to date.")
