"""Numbered lines, a block at a time, in bounded memory."""

import codecs
import io
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from polars.exceptions import PanicException
from xopen import xopen

from feditd.errors import InputError, SetupError, UnavailableError
from feditd.stream.events import MAX_COLLECTION_CHARS, MAX_LINE_CHARS
from feditd.stream.parsing.envelopes import COLLECTION
from feditd.stream.parsing.pieces import BLOCK_CHARS, BLOCK_LINES

_READ_CHARS = 256 << 10  # small enough for the cache, which makes reading three times as fast
_OPENING_CHARS = 2048
UTF_16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def blocks(stream: IO[bytes], encoding: str = "utf-8-sig", block_chars: int = BLOCK_CHARS) -> Iterator[pl.DataFrame]:
    """Yield frames of `line` (from 1) and `text`. A line past the limit is cut short, but still past the limit."""
    with as_text(stream, encoding) as text:
        yield from numbered_lines(text, block_chars)


def as_text(stream: IO[bytes], encoding: str) -> io.TextIOWrapper:
    """A byte order mark overrides `encoding`."""
    buffered: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    start = buffered.peek(3)
    marked = "utf-16" if start.startswith(UTF_16) else "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else encoding
    return io.TextIOWrapper(buffered, marked, errors="replace")


def numbered_lines(text: IO[str], block_chars: int) -> Iterator[pl.DataFrame]:
    first, reads = 1, _whole_lines(text, min(block_chars, _READ_CHARS))
    while (lines := _next_block(reads, block_chars)) is not None:
        yield pl.DataFrame([pl.int_range(first, first + len(lines), eager=True).alias("line"), lines])
        first += len(lines)


def _next_block(reads: Iterator[bytes], block_chars: int) -> pl.Series | None:
    # Polars would unpack text whose first bytes look compressed, so the block begins with an empty line.
    block, count = io.BytesIO(), 0
    block.write(b"\n")
    for lines in reads:
        block.write(lines)
        count += int(np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")))
        if block.tell() > block_chars or count >= BLOCK_LINES:
            break
    return pl.read_lines(block.getvalue(), name="text").to_series()[1:].rechunk() if count else None


def _whole_lines(text: IO[str], chars: int) -> Iterator[bytes]:
    """Yield whole lines in UTF-8, about `chars` at a time."""
    while piece := text.read(chars):
        piece += (rest := text.readline(_OPENING_CHARS))
        if not rest.endswith("\n"):
            begun = piece.rfind("\n") + 1
            holds_many = re.match(COLLECTION, piece[begun : begun + _OPENING_CHARS])
            piece += (rest := text.readline((MAX_COLLECTION_CHARS if holds_many else MAX_LINE_CHARS) + 1))
        while rest and not rest.endswith("\n"):
            rest = text.readline(MAX_LINE_CHARS)
        # A line may be very long, so nothing refers to it while the generator waits.
        lines, rest, piece = [(piece if piece.endswith("\n") else piece + "\n").encode(errors="replace")], "", ""
        yield lines.pop()


def file_blocks(
    path: Path, encoding: str = "utf-8-sig", block_chars: int = BLOCK_CHARS
) -> Generator[pl.DataFrame, None, None]:
    """Yield the blocks of a plain or compressed file. Raises `InputError` if it cannot be read to its end."""
    with read_errors(path), xopen(path, "rb", threads=0) as stream:
        yield from blocks(stream, encoding, block_chars)


@contextmanager
def read_errors(path: Path | str) -> Iterator[None]:
    """Turn whatever reading a file raises into an `InputError`: each library has error classes of its own."""
    try:
        yield
    except (SetupError, UnavailableError):
        raise
    except InputError as error:
        raise InputError(error.cause, path, error.line) from None
    except (Exception, PanicException) as error:
        said = str(error).partition("\n")[0][:200]
        raise InputError(getattr(error, "strerror", None) or f"cannot be read: {said}", path) from None
