"""feditd flows train, and feditd flows scan"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options
from feditd.errors import InputError

flows = typer.Typer(no_args_is_help=True, help="Detect hostile network flows.")

_PAIRS_SHOWN, _ATTACKS_SHOWN = 10, 20

Files = Annotated[
    list[Path],
    typer.Argument(help="CICFlowMeter, Zeek conn or Suricata EVE files or folders.", show_default=False),
]


class Features(StrEnum):
    ALL = "all"
    SHARED = "shared"


@flows.command()
def train(
    files: Files,
    out: Annotated[Path, typer.Option(help="The folder to write the model to.", show_default=False)],
    sites: Annotated[int, typer.Option(min=1, max=64, help="Split the flows among sites, and federate them.")] = 1,
    features: Annotated[
        Features, typer.Option(help="All that the files give, or those that Zeek and Suricata give too.")
    ] = Features.ALL,
    select: Annotated[int | None, typer.Option(min=1, help="Keep this many features, chosen by Extra Trees.")] = None,
    rounds: Annotated[int, typer.Option(min=1, max=1000, help="Rounds of training.")] = 20,
    seed: options.Seed = 0,
    site_file: options.SiteFile = None,
) -> None:
    """Train a model on flows that have a Label column."""
    from feditd.cli import terminal
    from feditd.config import load_site
    from feditd.flows.model.examples import FlowExamples, gather, require_both_verdicts
    from feditd.flows.model.features import SHARED
    from feditd.flows.model.model import FlowCard, FlowModel
    from feditd.flows.parsing.files import FlowFiles

    needed = SHARED if features is Features.SHARED else ()
    source = FlowFiles(files, needed, load_site(site_file).encoding)
    examples = gather(source, needed)
    _warn(source.warnings)
    require_both_verdicts(examples)
    if len(examples) < sites:
        raise InputError(f"{len(examples)} distinct flows are too few for {sites} sites")
    attacks = examples.flows["kind"].filter(examples.hostile).value_counts().sort("count", "kind", descending=True)
    named = ", ".join(f"{kind[:40]!r} ({count:,})" for kind, count in attacks.head(_ATTACKS_SHOWN).iter_rows())
    terminal.err.print(f"note: labels taken as hostile: {named}{', …' * (attacks.height > _ATTACKS_SHOWN)}")
    out.mkdir(parents=True, exist_ok=True)

    from feditd.flows.model.train import fit
    from feditd.flows.task import federate, select_features

    if select:
        examples = FlowExamples(examples.flows, select_features(examples.split(sites, seed), select, seed))
    with terminal.progress("Training") as update:
        if sites > 1:
            weights = federate(examples.split(sites, seed), rounds, seed, update)
        else:
            weights = fit(examples, rounds, seed, update)
    trained_on = f"{len(examples):,} distinct flows, {examples.hostile.sum():,} of them hostile"
    trained_on += f", at {sites} sites" if sites > 1 else ""
    model = FlowModel(FlowCard(features=examples.features, trained_on=trained_on), weights)
    model.save(out)
    terminal.out.print(
        f"Trained flow model {model.version} with {len(examples.features)} features on {trained_on}; it is in {out}."
    )


@flows.command()
def scan(
    files: Files,
    model_folder: Annotated[Path, typer.Option("--model", help="A flow model's folder.", show_default=False)],
    scores: Annotated[Path | None, typer.Option(help="Write row,score,flagged for every flow to this CSV.")] = None,
    site_file: options.SiteFile = None,
) -> None:
    """Score every flow in some files, and show the sources and targets of the hostile ones."""
    from feditd.cli import terminal
    from feditd.config import load_site
    from feditd.flows.model.model import FlowModel
    from feditd.flows.model.scan import scan_files
    from feditd.flows.parsing.files import FlowFiles

    site, model = load_site(site_file), FlowModel.load(model_folder)
    source = FlowFiles(files, model.card.features, site.encoding)
    if scores and scores.resolve() in {path.resolve() for path in source.paths}:
        raise InputError("is among the files to read; write to another place", scores)
    with terminal.progress("Scoring flows") as update:
        found = scan_files(source, model, site.flows.threshold or model.card.threshold, scores, update)
    _warn(source.warnings)
    for pair in found.pairs.head(_PAIRS_SHOWN).iter_rows(named=True):
        terminal.out.print(f"{pair['source']} > {pair['target']}  {pair['flows']:,} flows  {pair['score']:.4f}")
    terminal.out.print(f"Flagged {found.flagged:,} of {found.flows:,} flows with model {model.version}.")
    if found.hostile + found.benign:
        terminal.out.print(
            f"By their labels, that is {found.caught:,} of {found.hostile:,} hostile flows "
            f"and {found.false_flags:,} of {found.benign:,} benign ones."
        )


def _warn(warnings: list[str]) -> None:
    from feditd.cli.terminal import err

    for warning in warnings:
        err.print(f"warning: {warning}")
