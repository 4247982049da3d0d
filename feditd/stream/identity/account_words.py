"""Finding the words that could be account names in a line that could not be parsed."""

import json
import re
from collections.abc import Iterator

from feditd.stream.events import MAX_FIELD_CHARS

_ESCAPE = re.compile(r'\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]')
_MOST_ESCAPINGS = 5  # levels of JSON escaping: one for the record, and one for each envelope around it
# JSON's strings, CSV's cells, and words of text with more and with less punctuation in them.
_WORDS = [
    re.compile(pattern) for pattern in (r'[^"]+', r'[^",;\t|\r\n]+', r'[^\s",;|=:()<>\[\]{}/]+', r"\w(?:[\w.@+-]*\w)?")
]


def account_words(text: str) -> set[str]:
    """Return every part of `text` that its punctuation sets apart, and that is short enough for an account."""
    words = {word.strip() for spelling in _spellings(text) for pattern in _WORDS for word in pattern.findall(spelling)}
    return {word for word in words if 0 < len(word) <= MAX_FIELD_CHARS["user"]}


def _spellings(text: str) -> Iterator[str]:
    """Yield the text at each level of JSON unescaping, since one level too many would corrupt `CORP\\nancy`."""
    text = text.replace("\0", "")  # UTF-16, read as UTF-8
    for _ in range(_MOST_ESCAPINGS):
        yield text
        text, escapes = _ESCAPE.subn(lambda escape: json.loads(f'"{escape[0]}"'), text)
        if not escapes:
            return
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
