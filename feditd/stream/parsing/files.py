"""Log files and folders, read as a stream."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from feditd.config import Site
from feditd.errors import InputError, SetupError
from feditd.prefetch import one_ahead
from feditd.stream.events import LINES, Batch
from feditd.stream.formats import cert
from feditd.stream.parsing.containers import Opened, unpack
from feditd.stream.parsing.csv import MAX_TITLE_LINES, find_header
from feditd.stream.parsing.earlier_records import EarlierRecords
from feditd.stream.parsing.locations import Location, LogFile, files_at
from feditd.stream.parsing.parser import Parser, UnknownFormatError
from feditd.stream.parsing.pieces import BLOCK_CHARS

_HEADER_CHARS = 4096
_LOG_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".log"}


@dataclass
class FileReport:
    """What was found in one file so far."""

    path: Location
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
        locations: Sequence[Location],
        site: Site,
        format: str | None = None,
        watch: Callable[[Location, Batch], None] = lambda path, batch: None,
        earlier: EarlierRecords | None = None,
    ) -> None:
        self.site = site
        self._locations = locations
        self._format = format
        self._watch = watch
        self._earlier = earlier or EarlierRecords()
        self.watch_format: Callable[[str, Batch], None] | None = None  # is called with each format's batches
        self.files: dict[Location, LogFile] = {}  # each once, however often it was named
        for file in (file for location in locations for file in files_at(location, site)):
            key = file.path.resolve() if isinstance(file.path, Path) else file.path
            if file.named or key not in self.files:
                self.files[key] = file
        self.reports: list[FileReport] = []  # of the files and archives' members that have been begun

    def batches(self) -> Iterator[Batch]:
        """Yield file after file. Raises `InputError` for a file in which nothing can be read."""
        self.reports = []
        for file in self.files.values():
            yield from self.read(file)
        self._require_some()

    def read(self, file: LogFile) -> Iterator[Batch]:
        """Yield one file's batches, or those of an archive's members."""
        with ExitStack() as stack:
            for opened in unpack(file, stack):
                yield from self._read(opened, one_ahead(opened.blocks(self.site.encoding)))

    def in_time_order(self) -> Iterator[pl.DataFrame]:
        """Yield the events of all files merged by time, as far as each file is itself in order."""
        self.reports = []
        with ExitStack() as stack:
            members = [opened for file in self.files.values() for opened in unpack(file, stack)]
            block_chars = max(BLOCK_CHARS // max(len(members), 1), 1 << 16)
            readers = (self._read(opened, opened.blocks(self.site.encoding, block_chars)) for opened in members)
            yield from _merged((batch.events for batch in reader if batch.events.height) for reader in readers)
        self._require_some()

    def _read(self, opened: Opened, blocks: Iterator[pl.DataFrame]) -> Iterator[Batch]:
        file = opened.file
        parser = Parser(self.site, self._format, written=file.written, watch=self.watch_format, earlier=self._earlier)
        self.reports.append(report := FileReport(file.path, parser.recognised))
        start = LINES.to_frame()

        def remembering() -> Iterator[pl.DataFrame]:
            nonlocal start
            if opened.is_office_document:
                raise UnknownFormatError("is a workbook or another office document; save it as CSV")
            for block in blocks:
                if start.is_empty():  # copied through Python, since a slice would keep the whole block in memory
                    first = block.head(MAX_TITLE_LINES).select("line", pl.col("text").str.head(_HEADER_CHARS))
                    start = pl.DataFrame(first.rows(), LINES, orient="row")
                yield block

        try:
            for batch in parser.read(remembering()):
                report.count(batch)
                self._watch(file.path, batch)
                yield batch
        except SetupError:
            raise
        except InputError as error:
            if isinstance(error, UnknownFormatError) and self._is_no_log(file, start):
                report.skipped = "not a log"
                return
            raise InputError(error.cause, file.path, error.line) from None
        if not report.events + report.ignored:
            if report.first_rejected:
                raise InputError(report.first_rejected[1], file.path, report.first_rejected[0])
            report.skipped = "holds no events"

    def _is_no_log(self, file: LogFile, start: pl.DataFrame) -> bool:
        path, directory = file.path, self.site.directory
        if directory and isinstance(path, Path) and path.resolve().is_relative_to(directory.resolve()):
            return True
        if not file.named and not _LOG_SUFFIXES.intersection(s.lower() for s in PurePath(path).suffixes):
            return True
        return find_header(start, lambda names: any(c <= {*names} for c in cert.COMPANIONS)) is not None

    def _require_some(self) -> None:
        if all(report.skipped for report in self.reports):
            first = self._locations[0]
            own = [report.skipped for report in self.reports if str(report.path) in (str(first), str(Path(first)))]
            raise InputError(own[0] or "" if own else "holds no log files", first)


def _merged(sources: Iterator[Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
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
