"""feditd feed"""

import time
from typing import Annotated

import typer

from feditd.cli import options
from feditd.errors import InputError

feed = typer.Typer(no_args_is_help=True, help="Manage the SOC's feeds.")

Name = Annotated[str, typer.Argument(help="The feed's name in the site file, or kafka.", show_default=False)]


@feed.command()
def status(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Show what is waiting for each feed, and why."""
    from feditd.alerts.feeds.outbox import backlog
    from feditd.alerts.privacy.disclosure import read_allowance
    from feditd.cli.terminal import out
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime, runtime.database.read() as connection:
        found, allowance = {row.destination: row for row in backlog(connection)}, read_allowance(connection)
    for name in sorted({*runtime.site.feeds, *found}):
        row = found.get(name)
        counts = f"{row.waiting:,} waiting, {row.refused:,} refused" if row else "all delivered"
        out.print(f"{name}: {counts}" + (f"; {row.fault}" if row and row.fault else ""))
    if not found and not runtime.site.feeds:
        out.print("No message is waiting or refused.")
    if allowance and (site_file is None or allowance.holds(runtime.site)):
        out.print(f"Identities are allowed to {allowance.destination}.")
    else:
        out.print(
            "No feed receives identities."
            + (f" The address of {allowance.destination} has changed." if allowance else "")
        )


@feed.command("test")
def send_test(name: Name, site_file: options.SiteFile = None) -> None:
    """Send a made-up finding to a feed now, and say what its receiver answered."""
    from feditd.alerts.feeds.destinations import open_receiver
    from feditd.alerts.feeds.notices import Dispatch, Notice
    from feditd.config import load_site

    feeds = load_site(site_file).feeds
    if name not in feeds:
        raise InputError(f"the site file has no feed {name!r}; it has {', '.join(feeds) or 'none'}")
    now = time.time()
    notice = Notice(
        id=f"test-{int(now)}", kind="rule", rule="test", title="A test of this feed", severity="low", at=now
    )
    with open_receiver(feeds[name], time.time) as receiver:
        receiver.send([Dispatch(notice)])
    typer.echo(f"Sent {notice.id} to {name}.")


@feed.command()
def retry(
    name: Name,
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Queue again the messages that a feed's receiver refused."""
    from feditd.alerts.feeds.outbox import retry_refused
    from feditd.service.runtime import open_existing
    from feditd.storage import audit

    with open_existing(site_file, data, database) as runtime, runtime.database.write() as connection:
        count = retry_refused(connection, name)
        audit.record(connection, runtime.clock(), "cli", "feed.retried", name, messages=count)
    typer.echo(f"Messages queued again: {count:,}.")


@feed.command()
def discard(
    name: Name,
    waiting: Annotated[
        bool, typer.Option("--waiting", help="Those still waiting too, as for a feed that is gone.")
    ] = False,
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Delete the messages that a feed's receiver refused. This is audited."""
    from feditd.alerts.feeds import outbox
    from feditd.service.runtime import open_existing
    from feditd.storage import audit

    with open_existing(site_file, data, database) as runtime, runtime.database.write() as connection:
        if count := outbox.discard(connection, name, waiting_too=waiting):
            audit.record(connection, runtime.clock(), "cli", "feed.discarded", name, messages=count)
    typer.echo(f"Messages deleted: {count:,}.")
