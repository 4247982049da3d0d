"""feditd restore"""

from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options
from feditd.cli.passphrase import read_passphrase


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
    count = backups.restore(file, load_site(site_file), stores, read_passphrase(new=False), erased)
    typer.echo(f"Restored, with {count} erased since the backup. The key is in {data / 'key'}.")
