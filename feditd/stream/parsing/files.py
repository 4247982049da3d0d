"""Log files and folders, read as a stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from feditd.config import Site
from feditd.errors import InputError
from feditd.prefetch import one_ahead
from feditd.stream.events import Batch
from feditd.stream.formats import cert
from feditd.stream.parsing.csv import find_header
from feditd.stream.parsing.lines import file_blocks
from feditd.stream.parsing.parser import Parser, UnknownFormatError
from feditd.stream.parsing.pieces import BLOCK_CHARS

_LOG_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".log"}


@dataclass
class FileReport:
    """What was found in one file so far."""

    path: Path
    formats: set[str] = field(default_factory=set)
    events: int = 0
    ignored: int = 0
    rejected: int = 0
    first_rejected: tuple[int, str] | None = None
    rejections: dict[str, dict[str, Any]] = field(default_factory=dict)  # the first of each kind, and their number
    skipped: str | None = None  # why a file found in a folder was skipped

    def count(self, batch: Batch) -> None:
        self.events += batch.events.height
        self.ignored += batch.ignored.height
        self.rejected += batch.rejected.height
        if batch.rejected.is_empty():
            return
        kind = pl.col("reason").str.replace_all(r"'.*'|[0-9]+", "").alias("kind")
        kinds = batch.rejected.sort("line").group_by(kind, maintain_order=True)
        for name, line, reason, count in kinds.agg(pl.col("line", "reason").first(), pl.len()).iter_rows():
            self.first_rejected = self.first_rejected or (line, reason)
            self.rejections.setdefault(name, {"line": line, "reason": reason, "count": 0})["count"] += count


class Logs:
    """The files that a command was given. `watch` sees every batch, to show progress and keep rejected lines."""

    def __init__(
        self,
        paths: Sequence[Path],
        site: Site,
        format: str | None = None,
        watch: Callable[[Path, Batch], None] = lambda path, batch: None,
    ) -> None:
        self.site = site
        self._paths = paths
        self._format = format
        self._watch = watch
        self.watch_format: Callable[[str, Batch], None] | None = None  # is called with each format's batches
        files = {file.resolve(): file for path in paths for file in files_in(path)}
        self.reports = [FileReport(file) for file in files.values()]

    def batches(self) -> Iterator[Batch]:
        """Yield file after file. Raises `InputError` for a file in which nothing can be read."""
        for report in self.reports:
            yield from self._read(report, one_ahead(file_blocks(report.path, self.site.encoding)))
        self._require_some()

    def in_time_order(self) -> Iterator[pl.DataFrame]:
        """Yield the events of all files merged by time, as far as each file is itself in order."""
        block_chars = max(BLOCK_CHARS // max(len(self.reports), 1), 1 << 16)
        readers = [self._read(r, file_blocks(r.path, self.site.encoding, block_chars)) for r in self.reports]
        sources = [(batch.events for batch in reader if batch.events.height) for reader in readers]
        waiting = {source: events for source in sources if (events := next(source, None)) is not None}
        while waiting:
            horizon = min(events.select(pl.col("time").max()).item() for events in waiting.values())
            due = pl.col("time") <= horizon
            yield pl.concat(events.filter(due) for events in waiting.values()).sort("time", maintain_order=True)
            for source, events in list(waiting.items()):
                rest = events.filter(~due)
                if (following := rest if rest.height else next(source, None)) is None:
                    del waiting[source]
                else:
                    waiting[source] = following
        self._require_some()

    def _read(self, report: FileReport, blocks: Iterator[pl.DataFrame]) -> Iterator[Batch]:
        path = report.path
        parser = Parser(self.site, self._format, written=path.stat().st_mtime, watch=self.watch_format)
        report.formats = parser.recognised
        try:
            for batch in parser.read(blocks):
                report.count(batch)
                self._watch(path, batch)
                yield batch
        except InputError as error:
            if isinstance(error, UnknownFormatError) and self._is_no_log(path):
                report.skipped = "not a log"
                return
            raise InputError(error.cause, path, error.line) from None
        if not report.events + report.ignored:
            if report.first_rejected:
                raise InputError(report.first_rejected[1], path, report.first_rejected[0])
            report.skipped = "holds no events"

    def _is_no_log(self, path: Path) -> bool:
        if self.site.directory and path.resolve().is_relative_to(self.site.directory.resolve()):
            return True
        if path not in self._paths and not _LOG_SUFFIXES.intersection(s.lower() for s in path.suffixes):
            return True
        with closing(file_blocks(path, self.site.encoding, 1 << 16)) as start:
            return find_header(next(start), lambda names: any(c <= {*names} for c in cert.COMPANIONS)) is not None

    def _require_some(self) -> None:
        if all(report.skipped for report in self.reports):
            alone = self.reports[0].skipped if self._paths[0].is_file() else "holds no log files"
            raise InputError(alone or "", self._paths[0])


def files_in(path: Path) -> Iterator[Path]:
    if not path.exists():
        raise InputError("no such file or folder", path)
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir()):
        is_answer_key = (child / "insiders.csv").is_file()
        if not (child.name.startswith((".", "~$")) or is_answer_key or (child.is_symlink() and child.is_dir())):
            yield from files_in(child)
