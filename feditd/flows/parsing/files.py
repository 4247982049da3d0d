"""Files and folders of flows, read as a stream."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from feditd.errors import InputError
from feditd.flows.parsing.parser import FlowParser
from feditd.stream.parsing.lines import file_blocks
from feditd.stream.parsing.locations import files_in
from feditd.stream.parsing.parser import UnknownFormatError


class FlowFiles:
    """The files that a command was given. Once they are read, `warnings` says what was rejected or passed over."""

    def __init__(self, paths: Sequence[Path], needed: Sequence[str] = (), encoding: str = "utf-8-sig") -> None:
        self.paths = list({file.resolve(): file for path in paths for file in files_in(path)}.values())
        self.warnings: list[str] = []
        self._named = paths
        self._needed = needed
        self._encoding = encoding
        self._rows = 0

    def read(self) -> Iterator[pl.DataFrame]:
        """Yield flows with their `row`, which counts every data row of all files from 0, readable or not.

        Raises `InputError` for a file without flows, unless it was found in a folder beside some that have them.
        """
        skipped: list[InputError] = []
        for path in self.paths:
            rows_before = self._rows
            try:
                yield from self._read(path)
            except InputError as error:
                placed = InputError(error.cause, path, error.line)
                if path in self._named or not isinstance(error, UnknownFormatError):
                    raise placed from None
                skipped.append(placed)
                self._rows = rows_before
        if len(skipped) == len(self.paths):
            raise skipped[0] if skipped else InputError("holds no files", self._named[0])
        self.warnings += [f"skipped {error}" for error in skipped]

    def _read(self, path: Path) -> Iterator[pl.DataFrame]:
        flows, rejected, ignored, first = 0, 0, 0, None
        for batch in FlowParser(self._needed).read(file_blocks(path, self._encoding)):
            if batch.flows.height:
                yield batch.flows.with_columns(pl.col("row") + self._rows)
            self._rows += len(batch)
            flows += batch.flows.height
            rejected += batch.rejected.height
            ignored += batch.ignored
            first = first or next(batch.rejected.select("line", "reason").iter_rows(), None)
        if not flows:
            raise UnknownFormatError(first[1], line=first[0]) if first else UnknownFormatError("holds no flows")
        if ignored:
            self.warnings.append(f"{path}: passed over {ignored:,} events that are no flows")
        if first:
            self.warnings.append(f"{path}, line {first[0]}: {first[1]} ({rejected:,} rejected in this file)")
