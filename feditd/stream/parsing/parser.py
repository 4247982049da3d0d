"""Parses one source's lines into events, in any format."""

import copy
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, time

import msgspec
import polars as pl

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.events import LINES, MAX_COLLECTION_CHARS, MAX_EVENTS_IN_A_LINE, MAX_LINE_CHARS, Batch
from feditd.stream.formats import Format, formats_named
from feditd.stream.formats.linux import other_programs_messages
from feditd.stream.formats.windows import RENDERED
from feditd.stream.identity.accounts import Accounts
from feditd.stream.parsing import json_documents, json_lines
from feditd.stream.parsing.csv import MAX_TITLE_LINES, Rows, find_header, is_blank
from feditd.stream.parsing.earlier_records import EarlierRecords
from feditd.stream.parsing.envelopes import COLLECTION, unwrap
from feditd.stream.parsing.known_envelopes import unwrap_alike
from feditd.stream.parsing.mapping import to_events
from feditd.stream.parsing.nesting import items
from feditd.stream.parsing.origins import open_origins
from feditd.stream.parsing.pieces import in_blocks, in_pieces, where
from feditd.stream.parsing.rejections import TooManyLinesError, gather
from feditd.stream.parsing.timestamps import MAY_SHOW_ORDER, Times
from feditd.stream.parsing.xml_documents import text_blocks
from feditd.stream.parsing.xml_records import XML_RECORD

_MAX_ENVELOPES = 4
_SAMPLE_LINES = 4000
_JSON = r'^[\s\x{feff}]*(?:\[\s*)?\{\s*"'
_EXPORTED = ("auditdata", "_raw")  # the columns of Purview's and Splunk's CSV that hold the whole record
_UNKNOWN = (
    pl.when(pl.col("text").str.contains(XML_RECORD))
    .then(pl.lit("is not well-formed XML"))
    .otherwise(pl.lit("is in no known format"))
)


class UnknownFormatError(InputError):
    """The start of a source is not JSON, a CSV header or a line of any known format."""


class Parser:
    """Reads one source. A line that cannot be read is rejected with its reason, and never stops the rest."""

    def __init__(
        self,
        site: Site,
        format: str | None = None,
        *,
        stream: bool = False,
        written: float | None = None,
        watch: Callable[[str, Batch], None] | None = None,
        earlier: EarlierRecords | None = None,
    ) -> None:
        """`written` is when a file was last changed. `watch` is called with each format's batches.

        Parsers that read parts of the same logs share `earlier`.
        """
        self._site = site
        self._stream = stream
        self._formats = formats_named(format, site)
        self._accounts = Accounts(site)
        self._times: dict[Format, Times] = {}
        self._until = datetime.combine(site.syslog_until, time(), UTC).timestamp() if site.syslog_until else written
        self._watch = watch
        self._earlier = earlier or EarlierRecords()
        self._origins = open_origins(site.address_databases)
        self.recognised: set[str] = set()

    def read(self, source: Iterable[pl.DataFrame]) -> Iterator[Batch]:
        """Read a file or a request body, given as blocks of lines, a piece at a time. Raises `UnknownFormatError`."""
        start, source = peek(source)
        if start.is_empty():
            return
        if "reason" in start.columns or start["text"].str.contains(XML_RECORD)[0]:
            yield from self._read_blocks(source)
        elif json_documents.is_document(start["text"]):
            yield from self._read_blocks(json_documents.objects(source))
        elif json_documents.is_rendered(start["text"]):
            yield from self._read_blocks(json_documents.rendered_events(source))
        elif table := self._recognise(start):
            yield from self._read_table(*table, source)
        else:
            yield from self._read_blocks(source)

    def read_body(self, body: bytes, *, concatenated: bool = False) -> Batch:
        """Read a whole request body. The items of one JSON array count as lines, as do `concatenated` objects."""
        # The rows of a table share a date order, but records that were only sent together do not.
        self._stream |= body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"[", b"{"))
        try:
            records = json_documents.concatenated(body) if concatenated else items(body)
            batches = self._read_blocks(in_blocks(enumerate(records, 1)))
        except (msgspec.MsgspecError, RecursionError):
            batches = self.read(text_blocks(io.BytesIO(body), "utf-8-sig"))
        batch = Batch.join(gather(batches, limited=True))
        if (batch.events["line"].rle().struct.field("len") > MAX_EVENTS_IN_A_LINE).any():
            raise TooManyLinesError(f"{MAX_EVENTS_IN_A_LINE:,} events in one line")
        return batch

    def read_records(self, lines: pl.DataFrame) -> Batch:
        """Read lines that each stand alone, as in a Kafka topic. Lines with a `reason` are rejected for it."""
        return Batch.join(gather(self._read_blocks([lines])))

    def _read_blocks(self, source: Iterable[pl.DataFrame], envelopes: int = 0) -> Iterator[Batch]:
        """Read lines that each stand alone. Several may have the same number."""
        for block in source:
            if "reason" in block.columns:
                yield Batch(rejected=block)
                continue
            pieces = in_pieces(block)
            if len(pieces) > 1:
                self._learn_dates(block, lambda parser, sample: parser._read_piece(sample, envelopes))
            for piece in pieces:
                yield from self._read_piece(piece, envelopes)

    def _read_table(self, format: Format | None, rows: Rows, source: Iterable[pl.DataFrame]) -> Iterator[Batch]:
        for block in source:
            pieces = rows.pieces(block)
            if len(pieces) > 1 and block.height > _SAMPLE_LINES:
                self._learn_dates(block, lambda parser, sample: parser._read_table(format, copy.copy(rows), [sample]))
            for piece in pieces:
                yield from self._read_rows(format, rows, piece)
        if rows.waiting:
            yield from self._read_rows(format, rows, LINES.to_frame(), last=True)

    def _learn_dates(self, block: pl.DataFrame, read: Callable[["Parser", pl.DataFrame], Iterator[Batch]]) -> None:
        """Read a sample of a whole block first, since its first piece may hold no date that shows the date order."""
        step = block.height // _SAMPLE_LINES + 1
        sample = block.gather_every(step, (block.height - 1) % step)  # it ends with the last line
        if not self._stream and sample["text"].str.contains(MAY_SHOW_ORDER).any():
            unwatched = copy.copy(self)
            unwatched._watch, unwatched._earlier = None, EarlierRecords()
            for _ in read(unwatched, sample):
                pass

    def _read_piece(self, lines: pl.DataFrame, envelopes: int) -> Iterator[Batch]:
        numbers, text = lines["line"], lines["text"]
        if not (text.str.starts_with("{") & text.str.ends_with("}")).all():
            kept = ~lines.select(is_blank(pl.col("text"))).to_series()
            numbers, text = numbers.filter(kept), text.filter(kept).str.strip_chars(" \t\r\n\ufeff")
        if text.str.contains("\n", literal=True).any():
            # Line breaks only lay out JSON, XML and a Windows event, but they separate other lines of text.
            is_one = text.str.contains(rf"^[{{\[]|^.*\n{RENDERED}|{XML_RECORD}")
            whole = pl.when(is_one).then(text.str.replace_all("\n", "\r", literal=True))
            joined = pl.DataFrame([numbers, text]).with_columns(whole.otherwise("text"))
            parts = in_pieces(joined, joined["text"].str.count_matches("\n", literal=True) + 1)
            split = (part.with_columns(pl.col("text").str.split("\n")).explode("text") for part in parts)
            yield from self._read_blocks(split, envelopes)
            return
        places = pl.DataFrame({"line": pl.int_range(len(text), eager=True), "text": text})
        for batch in self._read_distinct(places, envelopes):
            parts = [batch.events, batch.rejected, batch.ignored]
            yield Batch(*(part.with_columns(numbers.gather(part["line"])) if part.height else part for part in parts))

    def _read_distinct(self, lines: pl.DataFrame, envelopes: int) -> Iterator[Batch]:
        """Yield one batch in the order of the lines, or several if the envelopes hold very many records."""
        lines, too_long = within_limit(lines, collections=True)
        long = lines["text"].str.len_bytes() > MAX_LINE_CHARS
        may_be_alike = envelopes < _MAX_ENVELOPES and not (long.any() or len(too_long))
        if may_be_alike and (opened := unwrap_alike(lines, self._formats)) is not None:
            yield from self._read_blocks([opened], envelopes + 1)
            return
        found, rest = json_lines.read_exact(where(lines, ~long), self._formats)
        if long.any():
            rest = where(lines, long | lines["line"].is_in(rest["line"].implode()))
        batches = [too_long]
        if rest.height and envelopes < _MAX_ENVELOPES:
            inner, rest = unwrap(rest, self._formats)
            for batch in self._read_blocks(inner, envelopes + 1):
                yield from batches[1:]
                batches[1:] = [batch]
        if rest.height:
            rest, too_long = within_limit(rest)
            matched, rest = self._match_patterns(rest)
            is_json = rest["text"].str.contains(r'^[{\["]|^[^ ]*$')
            respelt, rejected = json_lines.read_respelt(rest.filter(is_json), self._formats)
            found += matched + respelt
            batches += [
                too_long,
                Batch(rejected=rejected),
                Batch(rejected=rest.filter(~is_json).with_columns(reason=_UNKNOWN)),
            ]
        found = [one for pair in found for one in self._with_carried(*pair)]
        yield Batch.join([*batches, *itertools.starmap(self._map, found)])

    def _with_carried(self, format: Format, records: pl.DataFrame) -> json_lines.Found:
        """Syslog and the journal also carry the lines of other logs, such as a proxy's."""
        if (messages := other_programs_messages(format, records)) is None:
            return [(format, records)]
        found, rest = json_lines.read_exact(messages, self._formats)
        if found := found + self._match_patterns(rest)[0]:
            records = records.join(pl.concat(inner.select("line") for _, inner in found), "line", "anti")
        return [(format, records), *found] if records.height else found

    def _match_patterns(self, lines: pl.DataFrame) -> tuple[json_lines.Found, pl.DataFrame]:
        found = []
        for format in self._formats:
            if format.pattern and lines.height and (fits := lines["text"].str.contains(format.pattern)).any():
                records, lines = lines.filter(fits), lines.filter(~fits)
                groups = records["text"].str.extract_groups(format.pattern).struct.unnest()
                fields = {
                    f".{name}": groups.get_column(name, default=pl.lit(None, pl.String)) for name in format.fields
                }
                found.append((format, records.with_columns(**fields)))
        return found, lines

    def _recognise(self, start: pl.DataFrame) -> tuple[Format | None, Rows] | None:
        """Return a table's format and its rows, or `None` for lines that stand alone."""
        is_json = start["text"].str.contains(_JSON)
        if is_json[0]:
            return None
        if header := find_header(start, lambda names: bool({*_EXPORTED} & {*names} or self._matching(names))):
            format = self._matching(header.names)
            if _EXPORTED[0] in header.names or (_EXPORTED[1] in header.names and not (format and format.homemade)):
                format = None
            return format, Rows(header, format.fields if format else _EXPORTED)
        if is_json.any() or self._match_patterns(start)[0]:
            return None
        raise UnknownFormatError(self._why_unknown(start), line=start["line"][0])

    def _matching(self, names: Sequence[str]) -> Format | None:
        return next((format for format in self._formats if not format.pattern and format.matches(names)), None)

    def _why_unknown(self, start: pl.DataFrame) -> str:
        if start["text"].str.contains("\0", literal=True).any():
            return "is not UTF-8 text; save it so, or set encoding in the site file"
        if start["text"].str.contains("Microsoft-Windows-", literal=True).any():
            return "holds Windows events in a language or a shape that is not read; save the log as .evtx or XML"
        tables = [format for format in self._formats if not format.pattern]
        if near := find_header(start, lambda names: json_lines.nearest(tables, names) is not None):
            return f"has no known header; {json_lines.nearest(tables, near.names)}"
        return "is in no known format; map it under [formats] in the site file"

    def _read_rows(
        self, format: Format | None, rows: Rows, lines: pl.DataFrame, *, last: bool = False
    ) -> Iterator[Batch]:
        lines, too_long = within_limit(lines)
        records, rejected = rows.split(lines, last=last)
        if format:
            yield Batch.join([self._map(format, records), Batch(rejected=rejected), too_long])
        else:
            held = pl.coalesce(*(f".{name}" for name in _EXPORTED), "text")
            yield from self._read_blocks([records.select("line", text=held)], 1)
            yield Batch.join([Batch(rejected=rejected), too_long])

    def _map(self, format: Format, records: pl.DataFrame) -> Batch:
        if format not in self._times:
            learn = not self._stream
            self._times[format] = Times(self._site.date_order, format.date_order, learn=learn, until=self._until)
        self.recognised.add(format.name)
        batch = to_events(format, records, self._times[format], self._accounts, self._earlier)
        batch = Batch(self._origins.fill(batch.events), batch.rejected, batch.ignored)
        if self._watch:
            self._watch(format.name, batch)
        return batch


def within_limit(lines: pl.DataFrame, *, collections: bool = False) -> tuple[pl.DataFrame, Batch]:
    """Reject the lines that are too long. With `collections`, one that holds many records may be longer."""
    text = lines["text"]
    if not (text.str.len_bytes() > MAX_LINE_CHARS).any():
        return lines, Batch()
    holds_many = text.str.contains(COLLECTION) & collections
    limit = pl.select(pl.when(holds_many).then(MAX_COLLECTION_CHARS).otherwise(MAX_LINE_CHARS)).to_series()
    too_long = text.str.len_chars() > limit
    if not too_long.any():
        return lines, Batch()
    reason = pl.format("is longer than {} characters", limit.filter(too_long))
    excerpts = lines.filter(too_long).select("line", pl.col("text").str.head(MAX_LINE_CHARS), reason=reason)
    return lines.filter(~too_long), Batch(rejected=excerpts)


def peek(source: Iterable[pl.DataFrame]) -> tuple[pl.DataFrame, Iterator[pl.DataFrame]]:
    """Return the first lines that are not blank, and the blocks from theirs on."""
    source = iter(source)
    for block in source:
        if (start := _opening(block)).height:
            return start, itertools.chain([block], source)
    return LINES.to_frame(), source


def _opening(lines: pl.DataFrame) -> pl.DataFrame:
    filled = ~is_blank(pl.col("text"))
    start = lines.head(4 * MAX_TITLE_LINES).with_columns(pl.col("text").str.head(MAX_LINE_CHARS)).filter(filled)
    return (start if start.height else lines.filter(filled)).head(MAX_TITLE_LINES)
