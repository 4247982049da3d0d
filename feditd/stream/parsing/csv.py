"""CSV, split line by line so that one broken row never causes the rows next to it to be rejected."""

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from feditd.stream.events import MAX_LINE_CHARS, reject
from feditd.stream.formats.base import UNNAMED
from feditd.stream.parsing.pieces import in_pieces

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 50
MAX_LINES_IN_A_ROW = 1000
_CELLS_AS_DEAR_AS_A_LINE = 32


@dataclass(frozen=True)
class Header:
    line: int
    text: str
    separator: str
    names: tuple[str, ...]  # in lower case


def find_header(lines: pl.DataFrame, wanted: Callable[[Sequence[str]], bool]) -> Header | None:
    """Return the first line whose names are `wanted`, skipping titles and blank rows."""
    for line, text in lines.filter(~is_blank(pl.col("text"))).head(MAX_TITLE_LINES).iter_rows():
        for separator in SEPARATORS:
            cells = next(csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            names = tuple(cell.strip().lower() for cell in cells)
            if wanted(names):
                return Header(line, text, separator, names)
    return None


def is_blank(text: pl.Expr) -> pl.Expr:
    """True for an empty line, and for the empty row that a spreadsheet saves."""
    return text.str.contains(r'^[\s,;|"\x1a\x{feff}]*$')


def without_empties(rows: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Make empty text null. Most columns have none, and looking costs far less than rewriting."""
    empty = [name for name in names if rows[name].null_count() < rows.height and not rows[name].str.len_bytes().min()]
    return rows.with_columns(pl.when(pl.col(name) != "").then(name) for name in empty) if empty else rows


class Rows:
    """Splits the lines under one header into fields."""

    def __init__(self, header: Header, fields: Sequence[str]) -> None:
        if UNNAMED in fields:
            named = max(place for place, name in enumerate(header.names, 1) if name)
            header = replace(header, names=(*header.names[:named], UNNAMED))
        self._header = header
        self._fields = fields
        separator = re.escape(header.separator)
        self._cell = rf'(?: *"(?:[^"]|"")*" *| *(?:[^" {separator}][^{separator}]*)?){separator}'
        self._open_quote = rf'^(?:{self._cell})* *"(?:[^"]|"")*$'
        self._unfinished: pl.DataFrame | None = None

    @property
    def waiting(self) -> bool:
        """Whether lines are held back for the next block."""
        return self._unfinished is not None

    def pieces(self, lines: pl.DataFrame) -> list[pl.DataFrame]:
        """Cut a block into the slices to `split` one at a time."""
        text, columns = lines["text"], len(self._header.names)
        # A line is split into as many cells as the header has or, among quotes, as it has itself.
        cells = pl.repeat(columns, len(text), eager=True)
        if _has_quotes(text):
            cells = text.str.count_matches(self._header.separator, literal=True).clip(columns)
        return in_pieces(lines, 1 + cells // _CELLS_AS_DEAR_AS_A_LINE)

    def split(self, lines: pl.DataFrame, *, last: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the rows as `line`, `text` and each field under its name with a leading dot, and the lines rejected.

        Unless this is the `last` block, a row that ends inside quotes waits for the next one.
        """
        header = self._header
        if self._unfinished is not None:
            lines, self._unfinished = pl.concat([self._unfinished, lines]), None
        if quoted := _has_quotes(lines["text"]):
            lines = self._join_quoted_newlines(lines, last)
        text = pl.col("text")
        lines = lines.filter(pl.col("line") > header.line, text != header.text, ~is_blank(text))
        rejected = [reject(lines.clear(), "")]
        if quoted:
            sound = self._is_valid(lines["text"])
            rejected.append(reject(lines.filter(~sound), "a quote is not closed, or text follows it"))
            lines = lines.filter(sound)

        places = {name: header.names.index(name.lower()) for name in self._fields if name.lower() in header.names}
        cells, extra = self._cells(lines["text"], places, quoted)
        rows = lines.hstack(cells)
        fits = cells[f".{max(places, key=places.__getitem__)}"].is_not_null()
        if extra.count():
            fits &= pl.select(is_blank(pl.lit(extra)).fill_null(True)).to_series()
        if not fits.all():
            found = (text + header.separator).str.count_matches(self._cell if quoted else re.escape(header.separator))
            reason = pl.format("has {} fields where the header has {}", found, pl.lit(len(header.names)))
            rejected.append(rows.filter(~fits).select("line", "text", reason=reason))
            rows = rows.filter(fits)

        def value(name: str) -> pl.Expr:
            if name not in places:
                return pl.lit(None, pl.String)
            cell = pl.col(f".{name}")
            cell = _unquote(cell.str.strip_suffix(header.separator)) if quoted else cell
            return cell.str.strip_chars(" ") if f"{header.separator} " in header.text else cell

        fields = rows.select("line", "text", **{f".{name}": value(name) for name in self._fields})
        return without_empties(fields, cells.columns), pl.concat(rejected)

    def _cells(self, text: pl.Series, places: Mapping[str, int], quoted: bool) -> tuple[pl.DataFrame, pl.Series]:
        """Return each field's cells, and what follows the header's last column. Both are null in a shorter line."""
        separator, columns = self._header.separator, len(self._header.names)
        if quoted:
            cells = (text + separator).str.extract_all(self._cell).list
            fields = {f".{name}": cells.get(place, null_on_oob=True) for name, place in places.items()}
            return pl.DataFrame(fields), cells.slice(columns).list.join("")
        *parts, extra = text.str.splitn(separator, columns + 1).struct.unnest()
        return pl.DataFrame({f".{name}": parts[place] for name, place in places.items()}), extra

    def _is_valid(self, text: pl.Series) -> pl.Series:
        return (text + self._header.separator).str.contains(f"^(?:{self._cell})*$")

    def _join_quoted_newlines(self, lines: pl.DataFrame, last: bool) -> pl.DataFrame:
        starts = lines["text"].str.contains(self._open_quote).arg_true()
        if starts.is_empty():
            return lines
        texts: list[str | None] = lines["text"].to_list()
        whole_row, separator = re.compile(f"(?:{self._cell}){{{len(self._header.names)}}}"), self._header.separator
        fewest = max(len(self._header.names) - 1, 1)  # separators
        for start in starts:
            row = texts[start]
            if row is None:
                continue
            for end in range(start + 1, min(start + MAX_LINES_IN_A_ROW, len(texts))):
                line = texts[end] or ""
                # A line that is a whole row by itself shows that the quote above it was a mistake.
                may_be_row = line.count(separator) >= fewest and (separator == "\t" or not line.startswith("\t"))
                if len(row) > MAX_LINE_CHARS or (may_be_row and whole_row.fullmatch(line + separator)):
                    break
                row += "\n" + line
                if line.count('"') % 2:
                    if (whole := whole_row.match(row + separator)) and not row[whole.end() :].strip(separator + " "):
                        texts[start : end + 1] = [row, *[None] * (end - start)]
                    break
            else:
                if not last and start + MAX_LINES_IN_A_ROW > len(texts):
                    self._unfinished = lines[start:]
                    del texts[start:]
                    break
        return lines.head(len(texts)).with_columns(text=pl.Series(texts, dtype=pl.String)).drop_nulls()


def _has_quotes(text: pl.Series) -> bool:
    return text.str.contains('"', literal=True).any()


def _unquote(cell: pl.Expr) -> pl.Expr:
    bare = cell.str.strip_chars(" ")
    inner = bare.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    return pl.when(bare.str.starts_with('"')).then(inner).otherwise(cell)
