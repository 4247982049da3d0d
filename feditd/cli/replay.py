"""feditd replay"""

from typing import Annotated
from urllib.parse import urlsplit

import typer

from feditd.cli import options


def replay(
    logs: options.Logs,
    to: Annotated[str, typer.Option(help="http://host:port, or kafka://host:port/topic.", show_default=False)],
    speed: Annotated[float, typer.Option(min=0, help="Times real time; 0 sends as fast as they are taken.")] = 0,
    backfill: Annotated[bool, typer.Option("--backfill", help="Build baselines, and notify nobody.")] = False,
    token: Annotated[
        str | None, typer.Option(envvar="FEDITD_TOKEN", help="Else, for this machine, from --data.")
    ] = None,
    data: options.Data = options.DEFAULT_DATA,
    site_file: options.SiteFile = None,
    format: options.Format = None,
    rejects: options.Rejects = None,
) -> None:
    """Send logs to a running service, merged in time order."""
    from feditd.cli.inputs import open_logs
    from feditd.cli.terminal import out
    from feditd.config import load_site
    from feditd.service.admin.replay import connect, paced
    from feditd.storage.keys import find_secret

    site = load_site(site_file)
    if not token and urlsplit(to).hostname in ("127.0.0.1", "localhost", "::1"):
        token = find_secret("FEDITD_TOKEN", data / "token")
    sent = 0
    with connect(to, token, site.kafka, backfill=backfill) as send, open_logs(logs, site, format, rejects) as files:
        for events in paced(files.in_time_order(), speed):
            send(events)
            sent += events.height
    out.print(f"Sent {sent:,} events.")
