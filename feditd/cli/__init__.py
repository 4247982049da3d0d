"""The command line. A command imports what it needs when it runs, so that `--help` is instant."""

import gc
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from feditd.allocators import keep_freed_memory
from feditd.cli import (
    accounts,
    audit,
    backup,
    check,
    demo,
    doctor,
    erasures,
    evaluate,
    federation,
    feed,
    flows,
    key,
    migrate,
    model,
    personalise,
    rebuild,
    rejects,
    replay,
    restore,
    scan,
    serve,
    train,
    train_starter,
)
from feditd.errors import FeditdError, InputError

# Locals in a traceback would print people's data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo.demo)
app.command()(check.check)
app.command("scan")(scan.scan_logs)
app.command("train")(train.train_model)
app.command()(evaluate.evaluate)
app.command("personalise")(personalise.personalise_model)
app.command()(serve.serve)
app.command()(replay.replay)
app.command()(rejects.rejects)
app.command()(rebuild.rebuild)
app.command()(train_starter.train_starter)
app.command()(doctor.doctor)
app.command()(migrate.migrate)
app.command()(backup.backup)
app.command()(erasures.erasures)
app.command()(restore.restore)
app.add_typer(accounts.accounts, name="accounts")
app.add_typer(key.key, name="key")
app.add_typer(audit.audit, name="audit")
app.add_typer(federation.federation, name="federation")
app.add_typer(feed.feed, name="feed")
app.add_typer(flows.flows, name="flows")
app.add_typer(model.model, name="model")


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
    # A batch is tens of thousands of objects, which the garbage collector would otherwise scan repeatedly.
    gc.set_threshold(100_000)
    keep_freed_memory()
    try:
        app(prog_name="feditd")
    except FeditdError as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        typer.echo(f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", err=True)
        sys.exit(2 if error.filename else 1)
    finally:
        gc.freeze()  # or exiting would spend up to a second on collecting the modules' objects
