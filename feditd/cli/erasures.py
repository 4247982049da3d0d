"""feditd erasures"""

import typer

from feditd.cli import options


def erasures(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Print the pseudonyms of everyone who was erased, for `restore`."""
    from feditd.service.admin.erasures import list_erasures
    from feditd.service.runtime import open_existing

    with open_existing(None, data, database) as runtime:
        typer.echo(list_erasures(runtime))
