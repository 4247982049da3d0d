"""feditd check"""

import json
from typing import Annotated

import typer

from feditd.cli import options


def check(
    logs: options.Logs,
    site_file: options.SiteFile = None,
    format: options.Format = None,
    rejects: options.Rejects = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what feditd can read in some logs, and what it cannot."""
    from feditd.cli.inputs import open_corpus
    from feditd.cli.terminal import out
    from feditd.site import load_site
    from feditd.stream.survey import survey

    with open_corpus(logs, load_site(site_file), format, rejects) as (corpus, files):
        found = survey(corpus, files)
    if as_json:
        typer.echo(json.dumps(found))
        return
    for file in found["files"]:
        read = f"{', '.join(file['formats'])}: {file['events']:,} events, {file['rejected']:,} rejected"
        out.print(f"{file['path']}: {file['skipped'] or read}")
    out.print(f"\n{found['events']:,} events of {found['users']:,} people, from {found['first']} to {found['last']}")
    out.print(f"{found['ignored']:,} ignored, {found['duplicates']:,} duplicates, {found['rejected']:,} rejected\n")
    for action, count in found["actions"].items():
        out.print(f"{count:>14,}  {action}")
