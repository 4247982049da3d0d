"""Records that take many lines: a JSON array, indented objects, or Windows events as Splunk words them."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from feditd.errors import InputError
from feditd.stream.events import LINES, MAX_COLLECTION_CHARS, MAX_LINE_CHARS
from feditd.stream.formats.windows import RENDERED

# Brackets and commas, and the heading that evtx_dump gives each record.
_BETWEEN_RECORDS = re.compile(rb"[\s,\[\]]*(?:Record \d+\s*)?")


def is_document(start: pl.Series) -> bool:
    """Judge by the first lines that are not blank."""
    opening = "\n".join(text.strip()[:200] for text in start.head(3))
    return bool(
        re.match(r'\[\s*\{|\[\s*\]$|(?:Record \d+\n)?\{(?:\n\s*"|"[^\n]*[,\[{]\n[^{\n]|\s*"\w+"\s*:\s*\[\n)', opening)
    )


def is_rendered(start: pl.Series) -> bool:
    return len(start) > 1 and start[1].startswith(RENDERED)


def rendered_events(source: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield each Windows event as one text, numbered by where it begins."""
    held = LINES.to_frame()
    for block in itertools.chain(source, [None]):
        lines = held if block is None else pl.concat([held, block])
        number = lines["text"].str.starts_with(RENDERED).shift(-1, fill_value=False).cum_sum().alias("number")
        events = lines.group_by(number, maintain_order=True).agg(pl.first("line"), pl.col("text").str.join("\n"))
        # The last may go on in the next block, unless it is too long already.
        events, held = events.drop("number"), LINES.to_frame()
        if block is not None and len(events["text"][-1]) <= MAX_LINE_CHARS:
            events, held = events[:-1], lines.filter(number == number[-1])
        yield events


def objects(source: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield each outermost object as one line, numbered by where it begins. So is any other text between them."""
    held, first, tried = b"", 1, 0
    for block in source:
        held += block["text"].str.join("\n").cast(pl.Binary).item() + b"\n"
        # Waiting until there is twice as much keeps the work on one huge object linear.
        if len(held) >= min(2 * tried, MAX_COLLECTION_CHARS):
            lines, used = _cut(held, first, last=False)
            first += held.count(b"\n", 0, used)
            held, tried = held[used:], len(held) - used
            if tried > MAX_COLLECTION_CHARS:
                raise InputError(f"a JSON object is larger than {MAX_COLLECTION_CHARS >> 20} MiB", line=first)
            yield lines
    yield _cut(held, first, last=True)[0]


def _cut(text: bytes, first: int, *, last: bool) -> tuple[pl.DataFrame, int]:
    """Return the whole objects in `text`, and how many bytes they use up."""
    plain = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text, np.uint8)
    quotes, ends = np.flatnonzero(plain == ord('"')), np.flatnonzero(plain == ord("\n"))
    braces = np.flatnonzero((plain == ord("{")) | (plain == ord("}")))
    # A string cannot go on past its line, so a stray quote spoils only its own.
    line_starts = np.concatenate([[0], ends + 1])[np.searchsorted(ends, braces)]
    braces = braces[(np.searchsorted(quotes, braces) - np.searchsorted(quotes, line_starts)) % 2 == 0]
    depth = np.cumsum(np.where(plain[braces] == ord("{"), 1, -1))
    depth -= np.minimum.accumulate(np.minimum(depth, 0))  # a brace too many closes nothing
    before = np.concatenate([[0], depth[:-1]])[: len(depth)]
    opened, closed = braces[(before == 0) & (depth == 1)], braces[(before == 1) & (depth == 0)] + 1

    spans, used = [], 0
    for start, end in [*zip(opened.tolist(), closed.tolist(), strict=False), *[(len(text), len(text))] * last]:
        filler = _BETWEEN_RECORDS.match(text, used, start)
        spans += [(filler.end(), start), (start, end)] if filler and filler.end() < start else [(start, end)]
        used = end
    spans = [span for span in spans if span[0] < span[1]]
    numbers = first + np.searchsorted(ends, [start for start, _ in spans])
    texts = pl.Series([text[start:end] for start, end in spans], dtype=pl.Binary)
    return pl.DataFrame({"line": numbers, "text": texts}).cast(LINES), used
