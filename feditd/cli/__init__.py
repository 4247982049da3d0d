"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from feditd.cli import (
    access_commands,
    check,
    demo,
    evaluate,
    operations_commands,
    personalise,
    rejects,
    replay,
    scan,
    serve,
    train,
    train_starter,
)
from feditd.cli import federation as federation_commands
from feditd.cli import feed as feed_commands
from feditd.cli import flows as flows_commands
from feditd.cli import model as model_commands
from feditd.errors import FeditdError, InputError

# Locals in a traceback would print people's data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(check.check)
app.command()(scan.scan)
app.command()(train.train)
app.command()(evaluate.evaluate)
app.command()(personalise.personalise)
app.command()(serve.serve)
app.command()(replay.replay)
app.command()(rejects.rejects)
app.command()(train_starter.train_starter)
app.command()(operations_commands.doctor)
app.command()(operations_commands.migrate)
app.command()(operations_commands.backup)
app.command()(operations_commands.erasures)
app.command()(operations_commands.restore)
app.add_typer(access_commands.accounts, name="accounts")
app.add_typer(access_commands.key, name="key")
app.add_typer(access_commands.audit, name="audit")
app.add_typer(federation_commands.commands, name="federation")
app.add_typer(feed_commands.feed, name="feed")
app.add_typer(flows_commands.flows, name="flows")
app.add_typer(model_commands.model, name="model")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"feditd {version('feditd')}")
        raise typer.Exit


@app.callback()
def feditd(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Detect insider threats in logs, as they arrive or from files."""


def main() -> None:
    # A batch is tens of thousands of objects, which the collector would otherwise walk over and over.
    gc.set_threshold(100_000)
    try:
        app(prog_name="feditd")
    except FeditdError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        typer.echo(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", err=True)
        sys.exit(2 if error.filename else 1)
