"""Small CSV files that people keep by hand, such as labels."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from feditd.errors import InputError
from feditd.stream.events import LINES
from feditd.stream.parsing.csv import Rows, find_header
from feditd.stream.parsing.lines import file_blocks


def read_lines(path: Path, encoding: str) -> pl.DataFrame:
    """Return a whole text file as `line` and `text`."""
    lines = pl.concat([LINES.to_frame(), *file_blocks(path, encoding)])
    if lines["text"].str.contains("[\0\ufffd]").any():
        raise InputError("is not UTF-8 text; save it so, or set encoding in the site file", path)
    return lines


def read_table(path: Path, encoding: str, required: Sequence[str], optional: Sequence[str] = ()) -> pl.DataFrame:
    """Return `line` and the named columns, as trimmed text. Raises `InputError` for the first broken row."""
    lines = read_lines(path, encoding)
    header = find_header(lines, lambda names: {*required} <= {*names})
    if header is None:
        raise InputError(f"has no header with the columns {', '.join(required)}", path, 1)
    names = [*required, *optional]
    rows, rejected = Rows(header, names).split(lines, last=True)
    if rejected.height:
        line, _, reason = rejected.sort("line").row(0)
        raise InputError(reason, path, line)
    return rows.select("line", *(pl.col(f".{name}").str.strip_chars().fill_null("").alias(name) for name in names))
