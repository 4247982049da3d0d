"""feditd rejects"""

import json
from contextlib import closing

import typer

from feditd.cli import options


def rejects(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Print the lines that the service could not read, with their reasons, as JSON Lines."""
    from feditd.service.rejects import read_rejected
    from feditd.service.runtime import Runtime, Stores
    from feditd.site import load_site
    from feditd.storage import audit

    with closing(Runtime(load_site(site_file), Stores(data, database=database).existing())) as runtime:
        with runtime.database.write() as connection:
            audit.record(connection, runtime.clock(), "cli", "rejects.read")  # the lines may name people
        for line in read_rejected(runtime):
            typer.echo(json.dumps(line))
