"""feditd personalise"""

from pathlib import Path
from typing import Annotated

import typer

from feditd.allocators import keep_freed_memory
from feditd.cli import options


def personalise_model(
    logs: options.Logs,
    out: Annotated[Path, typer.Option(help="The folder to write the model to.", show_default=False)],
    model: options.ModelFolder = None,
    labels: Annotated[Path | None, typer.Option(help="The site's labels, if it has any.")] = None,
    site_file: options.SiteFile = None,
    users: options.Users = None,
    coral_lambda: Annotated[
        list[float] | None, typer.Option("--lambda", min=0, help="A weight of the CORAL loss to try; may be repeated.")
    ] = None,
    seed: options.Seed = 0,
    format: options.Format = None,
    rejects: options.Rejects = None,
) -> None:
    """Adapt a model to a site's logs. If the result fails the gate, the model is written unchanged."""
    keep_freed_memory()
    from feditd.cli import terminal
    from feditd.cli.inputs import open_corpus, read_people
    from feditd.config import load_site
    from feditd.detector.model.model import Model
    from feditd.detector.scoring.scorer import Scorer
    from feditd.detector.training.label_files import NO_LABELS, read_labels
    from feditd.detector.training.personalise import LAMBDAS, personalise
    from feditd.detector.training.train import gather

    site = load_site(site_file)
    known, start = read_labels(labels, site) if labels else NO_LABELS, Model.load(model)
    out.mkdir(parents=True, exist_ok=True)
    with open_corpus(logs, site, format, rejects) as (corpus, _):
        examples = gather(corpus, known, read_people(users, site, corpus), seed, planting=True)
    with terminal.progress("Personalising") as update:
        lambdas = coral_lambda or LAMBDAS
        current = Scorer(start, site.model)
        found = personalise(start, current, examples, site.model, lambdas=lambdas, seed=seed, progress=update)
    for check in found.verdict.checks:
        result = "not run" if check.passed is None else f"{check.current:.2%} to {check.candidate:.2%}"
        terminal.out.print(f"{'FAILED ' if check.passed is False else ''}{check.name}: {result} ({check.detail})")
    kept = found.model if found.verdict.passed else start
    kept.save(out)
    terminal.out.print(
        f"Personal model {kept.version} (lambda {found.coral_lambda:g}) passed the gate; it is in {out}."
        if found.verdict.passed
        else f"No candidate passed the gate, so {out} holds model {kept.version} unchanged."
    )
