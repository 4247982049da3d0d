"""What may be an account in a line that could not be read."""

import json
import re
from collections.abc import Iterator

from feditd.stream.events import MAX_FIELD_CHARS

_ESCAPE = re.compile(r'\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]')
_MOST_ESCAPINGS = 5  # a record, in as many envelopes as are opened, in a JSON string
# JSON's strings, CSV's cells, and words of text with more and with less punctuation in them.
_WORDS = [
    re.compile(pattern) for pattern in (r'[^"]+', r'[^",;\t|\r\n]+', r'[^\s",;|=:()<>\[\]{}/]+', r"\w(?:[\w.@+-]*\w)?")
]


def account_words(text: str) -> set[str]:
    """Return every part of `text` that its punctuation sets apart, and that is short enough for an account."""
    words = {word.strip() for spelling in _spellings(text) for pattern in _WORDS for word in pattern.findall(spelling)}
    return {word for word in words if 0 < len(word) <= MAX_FIELD_CHARS["user"]}


def _spellings(text: str) -> Iterator[str]:
    """Undoing JSON's escapes once too often would spoil `CORP\\nancy`, so each step is looked at."""
    text = text.replace("\0", "")  # UTF-16, read as UTF-8
    for _ in range(_MOST_ESCAPINGS):
        yield text
        text, escapes = _ESCAPE.subn(lambda escape: json.loads(f'"{escape[0]}"'), text)
        if not escapes:
            return
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
