"""XML documents, cut into records: the events that Event Viewer and wevtutil write, and Splunk's results."""

import re
from collections.abc import Iterator
from typing import IO

import polars as pl

from feditd.stream.events import MAX_LINE_CHARS
from feditd.stream.parsing.lines import as_text, numbered_lines
from feditd.stream.parsing.pieces import BLOCK_CHARS, in_blocks

_READ_CHARS = 256 << 10
_DOCUMENT = re.compile(
    r"[\s\ufeff-]*(?:<\?xml[^>]*>\s*)?(?:<!--.*?-->\s*)?(?:<[\w:]+[^<>]*>\s*)?<(?:Events?|results)[\s>/]", re.S
)
_BEGINNING = re.compile(r"<(Event|result)[\s>]")
_MARKUP = re.compile(r"[\s\ufeff-]*(?:<\D|$)")  # syslog begins with a number in brackets
_ENDS = {tag: re.compile(rf"</{tag}\s*>|(?=<{tag}[\s>])") for tag in ("Event", "result")}


def text_blocks(stream: IO[bytes], encoding: str, block_chars: int = BLOCK_CHARS) -> Iterator[pl.DataFrame]:
    """Yield numbered lines or, of an XML document, its records, since all of them may be on one line."""
    with as_text(stream, encoding) as text:
        start = text.buffer.peek(2048)[:2048].decode(text.encoding, "replace")  # type: ignore[attr-defined]
        yield from (
            in_blocks(_elements(text), block_chars) if _DOCUMENT.match(start) else numbered_lines(text, block_chars)
        )


def _elements(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield each record, numbered by the line where it begins. One that is cut off, or too long, ends early.

    So is each line between them that is no markup, since other logs may be mixed in.
    """
    held, line, used, at_end = "", 1, 0, False

    def take(end: int) -> tuple[int, str]:
        nonlocal line, used
        first, taken = line, held[used:end]
        line, used = line + taken.count("\n"), end
        return first, taken

    def other_lines(end: int) -> list[tuple[int, str]]:
        first, between = take(end)
        return [(number, one) for number, one in enumerate(between.split("\n"), first) if not _MARKUP.match(one)]

    while not at_end:
        more = text.read(_READ_CHARS)
        held, used, at_end = held[used:] + more, 0, not more
        while begun := _BEGINNING.search(held, used):
            yield from other_lines(begun.start())
            ended = _ENDS[begun[1]].search(held, begun.end())
            if not (ended or at_end or len(held) - used > 2 * MAX_LINE_CHARS):
                break
            yield take(ended.end() if ended else len(held))
        else:
            is_last = at_end or len(held) - used > 2 * MAX_LINE_CHARS
            yield from other_lines(len(held) if is_last else max(used, held.rfind("\n") + 1))
