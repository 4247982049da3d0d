"""Reading a command's logs, with progress shown and unreadable lines kept."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from feditd.cli.terminal import err, progress
from feditd.config import Site
from feditd.detector.training.label_files import read_users
from feditd.errors import InputError
from feditd.stream.days.corpus import Corpus
from feditd.stream.events import Batch
from feditd.stream.parsing.files import Logs
from feditd.stream.parsing.locations import Location


@contextmanager
def open_logs(paths: Sequence[Location], site: Site, format: str | None, rejects: Path | None) -> Iterator[Logs]:
    """Yield the logs. Once they have been read, say what was rejected or passed over."""
    kept: IO[bytes] | None = None
    events = 0
    with ExitStack() as stack:
        update = stack.enter_context(progress("Reading events"))

        def watch(path: Location, batch: Batch) -> None:
            nonlocal kept, events
            events += batch.events.height
            update(events, None)
            if batch.rejected.height:
                kept = kept or stack.enter_context(_reject_file(rejects))
                batch.rejected.select(pl.lit(str(path)).alias("file"), "line", "reason", "text").write_ndjson(kept)

        logs = Logs(paths, site, format, watch)
        refuse_to_overwrite(logs, rejects)
        yield logs
    for report in logs.reports:
        if report.first_rejected:
            line, reason = report.first_rejected
            err.print(f"warning: {report.path}, line {line}: {reason} ({report.rejected:,} rejected in this file)")
        if report.skipped:
            err.print(f"note: skipped {report.path}: {report.skipped}")
    if kept:
        err.print(f"note: the rejected lines are in {kept.name}")


@contextmanager
def open_corpus(
    paths: Sequence[Location],
    site: Site,
    format: str | None,
    rejects: Path | None,
    *outputs: Path | None,
    evidence: bool = False,
    watch_format: Callable[[str, Batch], None] | None = None,
) -> Iterator[tuple[Corpus, Logs]]:
    """Read the logs into days. The command's `outputs` are checked first, so that no long read ends in vain."""
    with ExitStack() as stack:
        with open_logs(paths, site, format, rejects) as logs:
            refuse_to_overwrite(logs, *outputs)
            logs.watch_format = watch_format
            corpus = stack.enter_context(Corpus((batch.events for batch in logs.batches()), site, evidence=evidence))
        yield corpus, logs


def read_people(users: Path | None, site: Site, corpus: Corpus) -> set[int] | None:
    """Return the people whom `--users` names, or `None` for everyone."""
    people = read_users(users, site)
    if people and (absent := len(people - corpus.accounts.keys())):
        if absent == len(people):
            raise InputError("none of these accounts is in the logs", users)
        err.print(f"warning: {users}: {absent:,} of these accounts are not in the logs")
    return people


def refuse_to_overwrite(logs: Logs, *outputs: Path | None) -> None:
    for output in filter(None, outputs):
        if output.resolve() in logs.files:
            raise InputError("is among the logs to read; write to another place", output)
        if output.is_dir() or not output.parent.is_dir():
            raise InputError("is a folder" if output.is_dir() else "its folder does not exist", output)


def _reject_file(path: Path | None) -> IO[bytes]:
    if path is None:
        return tempfile.NamedTemporaryFile(prefix="feditd-rejects-", suffix=".jsonl", delete=False)
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))
