"""feditd model"""

import time
from pathlib import Path
from typing import Annotated

import typer

from feditd.cli import options
from feditd.dates import day_at
from feditd.errors import InputError

model = typer.Typer(no_args_is_help=True, help="Manage a service's models. It need not be stopped.")

Version = Annotated[str, typer.Argument(help="As `feditd model list` prints it.", show_default=False)]
_ACTOR = "cli"
_RESULTS = {True: "passed", False: "FAILED", None: "not run"}


@model.command("list")
def list_models(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """List the models, the newest first."""
    from feditd.cli.terminal import out
    from feditd.learning.jobs import last_training
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime, runtime.database.read() as connection:
        entries, last = runtime.registry.entries(), last_training(connection)
    for entry in entries:
        made = f"{entry.created_at:%Y-%m-%d %H:%M}"
        out.print(f"{entry.version}  {entry.state:<11}  {entry.layer:<8}  {made}  {entry.origin}: {entry.trained_on}")
    if last.outcome:
        out.print(f"The last training: {last.outcome}.")


@model.command()
def show(
    version: Version,
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Print a model's results in the gate and in shadow, and when it was active."""
    from feditd.cli.terminal import out
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime:
        entry, history = runtime.registry.entry(version), runtime.registry.history()
    out.print(f"Model {version} is {entry.state}" + (f": {entry.note}." if entry.note else "."))
    out.print(f"Trained on {entry.trained_on}; it flags a score of {entry.threshold:.4g} or more.")
    if entry.verdict:
        out.print(f"The gate, against model {entry.rival}:")
        for check in entry.verdict["checks"]:
            figures = "" if check["passed"] is None else f" {check['current']:.2%} -> {check['candidate']:.2%}"
            out.print(f"  {_RESULTS[check['passed']]:<7}  {check['name']}{figures} ({check['detail']})")
    if (shadow := entry.shadow) and shadow.days:
        flags = f"{shadow.flagged_by_candidate:,} of {shadow.days:,} days, the active one {shadow.flagged_by_current:,}"
        out.print(f"In shadow it flagged {flags}, and both {shadow.flagged_by_both:,}.")
    for change in reversed([change for change in history if change.version == version]):
        out.print(f"{change.at:%Y-%m-%d %H:%M}  {change.action} by {change.actor}")


@model.command()
def train(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Have the service's trainer make a candidate now, however few the new labels."""
    from feditd.learning.jobs import request_training
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime, runtime.database.write() as connection:
        request_training(connection, _ACTOR, runtime.clock())
    typer.echo("The running service will train; `feditd model list` shows the result.")


@model.command("import")
def import_model(
    folder: Annotated[Path, typer.Argument(help="A model's folder.", show_default=False)],
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Offer a model to the gate."""
    from feditd.detector.model.model import Model
    from feditd.service.runtime import open_existing

    given = Model.load(folder)
    with open_existing(site_file, data, database) as runtime:
        runtime.registry.submit(given, "import")
        typer.echo(f"Model {given.version} is {runtime.registry.entry(given.version).state}.")


@model.command()
def export(
    version: Version,
    out: Annotated[Path, typer.Option(help="A new or empty folder.", show_default=False)],
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Write a model to a folder, for `scan --model` or another site."""
    from feditd.service.runtime import open_existing

    if out.exists() and any(out.iterdir()):
        raise InputError("is not empty", out)
    with open_existing(site_file, data, database) as runtime:
        runtime.registry.load(version).save(out)
    typer.echo(f"Model {version} is in {out}.")


@model.command()
def promote(
    version: Version,
    site_file: options.SiteFile = None,
    data: options.Data = options.DEFAULT_DATA,
    database: options.Database = None,
) -> None:
    """Make a model active that has passed the gate, without waiting for the end of its time in shadow."""
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime:
        runtime.registry.promote(version, _ACTOR)
    typer.echo(f"Model {version} is active.")


@model.command()
def rollback(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Go back to the model before the active one, and score again the days that the active one scored."""
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime:
        typer.echo(f"Model {runtime.registry.rollback(_ACTOR)} is active again.")


@model.command()
def drift(
    site_file: options.SiteFile = None, data: options.Data = options.DEFAULT_DATA, database: options.Database = None
) -> None:
    """Compare last week's scores with those of the four weeks before."""
    from feditd.learning.drift import FEWEST_DAYS, measure_drift
    from feditd.service.runtime import open_existing

    with open_existing(site_file, data, database) as runtime, runtime.database.read() as connection:
        found = measure_drift(connection, day_at(time.time()) + 1)
    if found is None:
        typer.echo(f"Too early to say: one model must have scored {FEWEST_DAYS} days of last week, and as many before.")
        return
    typer.echo(f"The scores of model {found.model} have {'' if found.drifted else 'not '}drifted: PSI {found.psi:.3f}.")
    for window in (found.reference, found.recent):
        typer.echo(f"{window.first} to {window.last}: {window.flag_rate:.2%} of {window.days:,} days flagged")
