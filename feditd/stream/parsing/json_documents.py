"""Records that take many lines: a JSON array, indented objects, or Windows events as the text that Splunk exports."""

import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from feditd.errors import InputError
from feditd.stream.events import LINES, MAX_COLLECTION_CHARS, MAX_LINE_CHARS
from feditd.stream.formats.windows import RENDERED
from feditd.stream.parsing.nesting import depths
from feditd.stream.parsing.pieces import in_blocks

# Brackets and commas, and the heading that evtx_dump gives each record.
_BETWEEN_RECORDS = re.compile(rb"[\s,\[\]]*(?:Record \d+\s*)?")
_OPENS = ord("{")


def is_document(start: pl.Series) -> bool:
    """Decide from the first lines that are not blank."""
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
    return in_blocks(_objects(source))


def concatenated(body: bytes) -> Iterator[str]:
    """Yield the objects of a body that needs no line breaks between them."""
    whole = pl.DataFrame({"line": [1], "text": [body.decode("utf-8-sig", "replace")]}, LINES)
    return (text for _, text in _objects([whole]))


def _objects(source: Iterable[pl.DataFrame]) -> Iterator[tuple[int, str]]:
    held, line, used, depth = bytearray(), 0, 0, 0

    def cut(ends: list[int]) -> Iterator[tuple[int, str]]:
        """Yield what lies before each of `ends`, which rise."""
        nonlocal line, used
        for end in ends:
            if end > used:
                filler = held[used] != _OPENS and _BETWEEN_RECORDS.match(held, used, end)
                if filler:
                    line, used = line + held.count(b"\n", used, filler.end()), filler.end()
                if used < end:
                    text = held[used:end].decode()
                    yield line, text
                    line, used = line + text.count("\n"), end

    for block in source:
        text = block["text"].str.join("\n").cast(pl.Binary).item() + b"\n"
        line, earlier = line or block["line"][0], len(held)
        held += text
        for places, after in depths(text, {"{": 1, "}": -1}, depth):
            outside, was_outside = after == 0, np.append(depth, after[:-1]) == 0
            yield from cut((earlier + places + outside)[outside != was_outside].tolist())
            depth = after[-1]
        del held[:used]
        used = 0
        if len(held) > MAX_COLLECTION_CHARS:
            raise InputError(f"a JSON object is larger than {MAX_COLLECTION_CHARS >> 20} MiB", line=line)
    yield from cut([len(held)])
