"""Numbered lines, a block at a time, in bounded memory."""

import io
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import IO

import polars as pl
from xopen import xopen

from feditd.errors import InputError
from feditd.stream.events import MAX_COLLECTION_CHARS, MAX_LINE_CHARS
from feditd.stream.reading.envelopes import COLLECTION

BLOCK_CHARS = 16 << 20
_OPENING_CHARS = 2048


def blocks(stream: IO[bytes], encoding: str = "utf-8-sig", block_chars: int = BLOCK_CHARS) -> Iterator[pl.DataFrame]:
    """Yield frames of `line` (from 1) and `text`. A line past the limit is cut short, but still past the limit."""
    first = 1
    with io.TextIOWrapper(stream, encoding, errors="replace") as text:
        while block := text.read(block_chars):
            # The block is large, so it is copied as little as can be.
            lines = pl.Series("text", [block]).str.split("\n").explode()
            last = _finish_line(lines[-1], text) if lines[-1] else []
            lines = lines[:-1].append(pl.Series(last, dtype=pl.String)).rechunk()
            yield pl.DataFrame([pl.int_range(first, first + len(lines), eager=True).alias("line"), lines])
            first += len(lines)


def _finish_line(begun: str, text: IO[str]) -> list[str]:
    line = begun + (rest := text.readline(_OPENING_CHARS))
    if not rest.endswith("\n"):
        limit = MAX_COLLECTION_CHARS if re.match(COLLECTION, line[:_OPENING_CHARS]) else MAX_LINE_CHARS
        line += (rest := text.readline(limit + 1))
    while rest and not rest.endswith("\n"):
        rest = text.readline(MAX_LINE_CHARS)
    return [line.removesuffix("\n")]


def file_blocks(
    path: Path, encoding: str = "utf-8-sig", block_chars: int = BLOCK_CHARS
) -> Generator[pl.DataFrame, None, None]:
    """Yield the blocks of a plain or compressed file. Raises `InputError` if it cannot be read to its end."""
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield from blocks(stream, encoding, block_chars)
    except Exception as error:  # each decompressor has an error class of its own
        raise InputError(getattr(error, "strerror", None) or f"cannot be read: {error}", path) from None
