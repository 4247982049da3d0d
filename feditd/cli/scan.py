"""feditd scan"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options

_FINDINGS_SHOWN = 10


def scan_logs(
    logs: options.Logs,
    site_file: options.SiteFile = None,
    model: options.ModelFolder = None,
    users: options.Users = None,
    scores: Annotated[Path | None, typer.Option(help="Write user,day,score,flagged for every day to this CSV.")] = None,
    alerts: Annotated[Path | None, typer.Option(help="Write the findings to this file, as JSON Lines.")] = None,
    format: options.Format = None,
    rejects: options.Rejects = None,
) -> None:
    """Score every person's every day in some logs, and show the findings."""
    from feditd.alerts.findings.rules import Rules
    from feditd.alerts.findings.spool import FindingSpool
    from feditd.cli.inputs import open_corpus, read_people
    from feditd.cli.terminal import out, progress
    from feditd.config import load_site
    from feditd.csv_output import write_csv
    from feditd.detector.model.model import Model

    site, chosen = load_site(site_file), Model.load(model)
    rules = Rules(site.rules)
    with (
        open_corpus(logs, site, format, rejects, scores, alerts, evidence=bool(alerts)) as (corpus, _),
        tempfile.TemporaryFile(prefix="feditd-") as temporary,
    ):
        people = read_people(users, site, corpus)
        from feditd.alerts.findings.scan import highest, scan
        from feditd.alerts.findings.shifts import SITE_NAME
        from feditd.detector.scoring.scorer import Scorer

        spool = FindingSpool(temporary)
        most, write = (None, spool.add) if alerts else (_FINDINGS_SHOWN, None)
        with progress("Scoring") as update:
            found = scan(corpus, Scorer(chosen, site.model), rules, people, most, update, write)
        if scores:
            write_csv(found.scores, scores)
        if alerts:
            spool.write((finding["id"] for finding in found.findings), alerts)

    for finding in highest(found.findings, _FINDINGS_SHOWN):
        subject = (
            f"{finding['user']}  {finding['score']:.4f}" if "user" in finding else finding.get("address", SITE_NAME)
        )
        out.print(f"{finding['day']}  {subject}", style="bold")
        for rule in finding["rules"]:
            out.print(f"    Rule: {rule['title']}")
        for reason in finding["reasons"]:
            out.print(f"    {reason['text']}")
    days, flagged = found.scores, found.scores.filter("flagged")
    out.print(
        f"Flagged {flagged.height:,} of {days.height:,} days, and {flagged['user'].n_unique():,} of "
        f"{days['user'].n_unique():,} people, with {chosen.card.layer} model {chosen.version}."
        + (f" Rules flagged {found.ruled:,} more." if found.ruled else "")
        + (f" Findings about addresses: {found.addresses:,}." if found.addresses else "")
    )
