"""feditd audit"""

import typer

from feditd.cli import options
from feditd.errors import FeditdError

audit = typer.Typer(no_args_is_help=True, help="The audit log.")


@audit.command()
def verify(data: options.Data = options.DEFAULT_DATA, database: options.Database = None) -> None:
    """Check that no entry was changed or taken out, and print the last one's digest to keep elsewhere."""
    from feditd.service.runtime import open_existing
    from feditd.storage.audit import first_break, last_entry

    with open_existing(None, data, database) as runtime, runtime.database.read() as connection:
        if (broken := first_break(connection)) is not None:
            raise FeditdError(f"audit entry {broken} does not follow from those before it")
        entries, digest = last_entry(connection)
    typer.echo(f"{entries} entries are intact" + (f"; the last digest is {digest}" if entries else ""))
