"""feditd evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options


def evaluate(
    logs: options.Logs,
    labels: options.Labels,
    site_file: options.SiteFile = None,
    model: options.ModelFolder = None,
    users: options.Users = None,
    report: Annotated[Path | None, typer.Option(help="Also write a self-contained HTML report here.")] = None,
    format: options.Format = None,
    rejects: options.Rejects = None,
) -> None:
    """Measure a model against labelled logs."""
    from rich.box import SIMPLE_HEAD
    from rich.table import Table

    from feditd.cli.inputs import open_corpus, read_people
    from feditd.cli.terminal import out, progress
    from feditd.config import load_site
    from feditd.detector.evaluation import metrics
    from feditd.detector.evaluation.report import render_report
    from feditd.detector.model.model import Model
    from feditd.detector.scoring.corpus_scores import CorpusScores
    from feditd.detector.scoring.scorer import Scorer
    from feditd.detector.training.label_files import read_labels

    site = load_site(site_file)
    known, chosen = read_labels(labels, site), Model.load(model)
    with open_corpus(logs, site, format, rejects, report) as (corpus, _), progress("Scoring") as update:
        people, scores = read_people(users, site, corpus), CorpusScores(Scorer(chosen, site.model))
        for done, share in enumerate(corpus, 1):
            scores.add(corpus.compare(share))
            update(done, len(corpus))
    found = metrics.evaluate(metrics.label_scores(scores.of(people), known))
    if report:
        report.write_text(render_report(found, chosen), "utf-8")

    out.print(
        f"{chosen.card.layer.capitalize()} model {chosen.version} caught {found.caught} of {found.insiders} insiders."
    )
    out.print(
        f"{found.days:,} days of {found.people:,} people: "
        f"{found.malicious_days:,} malicious, {found.unreviewed:,} unreviewed."
    )
    figures = Table("figure", "value", "95% interval, over people", box=SIMPLE_HEAD)
    for figure in found.figures:
        figures.add_row(figure.name, str(figure), figure.interval)
    scenarios = Table("scenario", "caught", "days flagged", "median delay", box=SIMPLE_HEAD)
    for name, insiders, caught, days, recall, delay in found.scenarios.iter_rows():
        scenarios.add_row(
            name, f"{caught} of {insiders}", f"{recall:.0%} of {days:,}", "" if delay is None else f"{delay:g} days"
        )
    out.print(figures, scenarios, soft_wrap=False)
