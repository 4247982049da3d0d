"""feditd check"""

import json
import textwrap
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from feditd.cli import options

_REASONS_SHOWN = 8


def check(
    logs: options.Logs,
    site_file: options.SiteFile = None,
    format: options.Format = None,
    rejects: options.Rejects = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what feditd can read in some logs, and what it cannot."""
    from feditd.alerts.findings.rules import Rules
    from feditd.alerts.rules.coverage import Logged, why_never
    from feditd.cli.inputs import open_corpus
    from feditd.cli.terminal import out
    from feditd.config import load_site
    from feditd.stream.days.summary import Summary
    from feditd.stream.vocabulary.behaviours import SOURCES

    site = load_site(site_file)
    summary, rules = Summary(site), Rules(site.rules).rules
    with open_corpus(logs, site, format, rejects, watch_format=summary.watch) as (corpus, files):
        found = summary.report(corpus, files)
    sources = set(SOURCES) - found["cannot_show"].keys()
    logged = Logged(sources, summary.products, summary.fields, site.directory is not None)
    found["cannot_fire"] = {rule.hit.name: reason for rule in rules if (reason := why_never(rule, logged))}
    if as_json:
        typer.echo(json.dumps(found))
    else:
        out.print("\n".join(_describe(found)))


def _describe(found: Mapping[str, Any]) -> Iterator[str]:
    for file in found["files"]:
        counts = f"{file['events']:,} events, {file['ignored']:,} ignored, {file['rejected']:,} rejected"
        yield f"{file['path']}: {file['skipped'] or ', '.join(file['formats']) + ': ' + counts}"
        for kind in file["rejections"][:_REASONS_SHOWN]:
            yield f"{kind['count']:>12,}  rejected, such as line {kind['line']}: {kind['reason']}"
    for name, source in found["sources"].items():
        yield f"\n{name}: {source['events']:,} events of {_people(source['users'])}"
        yield from (f"{count:>12,}  {action}" for action, count in source["actions"].items())
        if source["future"]:
            yield f"{source['future']:>12,}  dated in the future: a clock or a time format is wrong"
        reasons = list(source["ignored"].items())
        yield from (f"{count:>12,}  ignored: {reason}" for reason, count in reasons[:_REASONS_SHOWN])
        if rest := reasons[_REASONS_SHOWN:]:
            yield f"{sum(count for _, count in rest):>12,}  ignored for other reasons; --json lists them"

    span = f", from {found['first']} to {found['last']}" if found["first"] else ""
    services = {0: "", 1: " and 1 service"}.get(found["services"], f" and {found['services']:,} services")
    yield f"\n{found['events']:,} events of {_people(found['users'])}{services}{span}"
    yield f"{found['ignored']:,} ignored, {found['duplicates']:,} duplicates, {found['rejected']:,} rejected"
    if unmatched := found["unmatched"]:
        more = ", …" if unmatched["count"] > len(unmatched["accounts"]) else ""
        yield f"\nAccounts that are not in the directory: {unmatched['count']:,}"
        yield from _indented(", ".join(unmatched["accounts"]) + more)
    if found["cannot_show"]:
        yield "\nThese logs cannot show, for want of a source of this kind:"
        for source, behaviours in found["cannot_show"].items():
            yield from _indented(f"{source}: {', '.join(behaviours)}")
    if found["not_seen"]:
        yield "\nNobody did these, or the sources do not record them:"
        yield from _indented(", ".join(found["not_seen"]))
    if found["cannot_fire"]:
        yield "\nThese logs can never fire these rules:"
        for reason in sorted(set(found["cannot_fire"].values())):
            yield from _indented(
                f"{reason}: {', '.join(n for n, why in found['cannot_fire'].items() if why == reason)}"
            )
    if found["advice"]:
        yield "\nIn the site file:"
        for advice in found["advice"]:
            yield from _indented(advice)


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _indented(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="  ", subsequent_indent="    ")
