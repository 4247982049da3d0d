"""One source's lines in, events out, whatever the format."""

import io
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import polars as pl

from feditd.errors import InputError
from feditd.site import Site
from feditd.stream.events import LINES, MAX_LINE_CHARS, Batch, reject
from feditd.stream.formats import Format, formats_named
from feditd.stream.reading import json_lines
from feditd.stream.reading.delimited import MAX_TITLE_LINES, Header, Rows, find_header, is_blank
from feditd.stream.reading.lines import blocks
from feditd.stream.reading.mapping import to_events
from feditd.stream.reading.times import Times


class UnknownFormatError(InputError):
    """The start of a source is neither JSON Lines nor a CSV header of a known format."""


class Parser:
    """Reads one source. A line that cannot be read is rejected with its reason, and never stops the rest."""

    def __init__(self, site: Site, format: str | None = None, *, stream: bool = False) -> None:
        self._site = site
        self._stream = stream
        self._formats = formats_named(format)
        self._times: dict[Format, Times] = {}
        self.recognised: set[str] = set()

    def read(self, source: Iterable[pl.DataFrame]) -> Iterator[Batch]:
        """Read a file or a request body, given as blocks of lines. Raises `UnknownFormatError`."""
        table: tuple[Format, Rows] | None = None
        started = False
        for block in source:
            lines, too_long = _within_limit(block)
            if not started and not lines.select(is_blank(pl.col("text")).all()).item():
                table, started = self._recognise(lines), True
            batch = self._read_rows(*table, lines, last=False) if table else self._read_json(lines)
            yield Batch.join([batch, too_long]) if too_long.rejected.height else batch
        if table and table[1].waiting:
            yield self._read_rows(*table, LINES.to_frame(), last=True)

    def read_body(self, body: bytes) -> Batch:
        """Read a whole UTF-8 request body, which may also be one JSON array or object; its items count as lines."""
        try:
            items = msgspec.json.decode(
                body if body.lstrip().startswith(b"[") else b"[%b]" % body, type=list[msgspec.Raw]
            )
        except (msgspec.MsgspecError, RecursionError):
            return Batch.join(list(self.read(blocks(io.BytesIO(body)))))
        texts = [bytes(item).decode(errors="replace") for item in items]
        return self.read_records(pl.DataFrame({"line": range(1, len(texts) + 1), "text": texts}, LINES))

    def read_records(self, lines: pl.DataFrame) -> Batch:
        """Read lines that each stand alone, as in a Kafka topic."""
        lines, too_long = _within_limit(lines)
        return Batch.join([self._read_json(lines), too_long])

    def _recognise(self, lines: pl.DataFrame) -> tuple[Format, Rows] | None:
        start = lines.filter(~is_blank(pl.col("text"))).head(MAX_TITLE_LINES)
        header = find_header(start, lambda names: self._matching(names) is not None)
        if header and (format := self._matching(header.names)):
            return format, Rows(header, format.fields)
        if start["text"].str.contains(r'^\s*\{\s*"').any():
            return None
        raise UnknownFormatError(self._why_unknown(start), line=start["line"][0])

    def _matching(self, names: Sequence[str]) -> Format | None:
        return next((format for format in self._formats if format.matches(names)), None)

    def _why_unknown(self, start: pl.DataFrame) -> str:
        if start["text"].str.contains("\0", literal=True).any():
            return "is not UTF-8 text; save it so, or set encoding in the site file"
        if start["text"][0].lstrip().startswith(("[", "{")):
            return "is not JSON Lines; write one JSON object on each line"
        near: Header | None = find_header(
            start, lambda names: any(len(f.signature & {*names}) > 1 for f in self._formats)
        )
        if near is None:
            return "is neither JSON Lines nor CSV with a known header"
        format = min(self._formats, key=lambda format: len(format.signature - {*near.names}))
        return f"as {format.name!r} the header lacks {sorted(format.signature - {*near.names})}"

    def _read_rows(self, format: Format, rows: Rows, lines: pl.DataFrame, *, last: bool) -> Batch:
        records, rejected = rows.split(lines, last=last)
        return self._map([(format, records)], rejected)

    def _read_json(self, lines: pl.DataFrame) -> Batch:
        return self._map(*json_lines.split(lines.filter(~is_blank(pl.col("text"))), self._formats))

    def _map(self, found: list[tuple[Format, pl.DataFrame]], rejected: pl.DataFrame) -> Batch:
        batches = [Batch(rejected=rejected)] if rejected.height else []
        for format, records in found:
            self.recognised.add(format.name)
            times = self._times.setdefault(
                format, Times(self._site.date_order, format.date_order, learn=not self._stream)
            )
            batches.append(to_events(format, records, times))
        return Batch.join(batches)


def _within_limit(lines: pl.DataFrame) -> tuple[pl.DataFrame, Batch]:
    if not (lines["text"].str.len_bytes() > MAX_LINE_CHARS).any():
        return lines, Batch()
    too_long = lines["text"].str.len_chars() > MAX_LINE_CHARS
    excerpts = lines.filter(too_long).with_columns(pl.col("text").str.head(MAX_LINE_CHARS))
    return lines.filter(~too_long), Batch(rejected=reject(excerpts, f"is longer than {MAX_LINE_CHARS:,} characters"))
