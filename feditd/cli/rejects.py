"""feditd rejects"""

import json

import typer

from feditd.cli import options


def rejects(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Print the lines that the service could not read, with their reasons, as JSON Lines."""
    from feditd.service.admin.rejects import read_rejected
    from feditd.service.runtime import open_existing
    from feditd.storage import audit

    with open_existing(site_file, data, database) as runtime:
        with runtime.database.write() as connection:
            audit.record(connection, runtime.clock(), "cli", "rejects.read")  # the lines may name people
        for line in read_rejected(runtime):
            typer.echo(json.dumps(line))
