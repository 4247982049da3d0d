"""Where JSON's values begin and end, found in bounded memory however many there are."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

_WINDOW_BYTES = 256 << 10
_ITEMS_AT_ONCE = 1 << 19
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_validate = msgspec.json.Decoder(msgspec.Raw).decode


def depths(text: bytes, steps: dict[str, int], depth: int = 0) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield the places of the characters in `steps` that are in no string, and the depth after each, in parts."""
    plain = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in text else text, np.uint8)
    step_of = np.zeros(256, np.int64)
    step_of[[*map(ord, steps)]] = [*steps.values()]
    in_string = False
    for start in range(0, len(plain), _WINDOW_BYTES):
        window = plain[start : start + _WINDOW_BYTES]
        quotes = np.append(np.full(int(in_string), -1), np.flatnonzero(window == ord('"')))
        ends = np.flatnonzero(window == ord("\n"))
        places = np.append(np.flatnonzero(np.logical_or.reduce([window == ord(mark) for mark in steps])), len(window))
        # A string cannot go on past its line, so a stray quote affects only that line.
        line_starts = np.append(-1, ends)[np.searchsorted(ends, places)]
        quoted = (np.searchsorted(quotes, places) - np.searchsorted(quotes, line_starts)) % 2 == 1
        places, in_string = places[:-1][~quoted[:-1]], quoted[-1]
        if len(places):
            after = depth + np.cumsum(step_of[window[places]])
            after -= np.minimum.accumulate(np.minimum(after, 0))  # a surplus closing brace is ignored
            depth = after[-1]
            yield places + start, after


def items(text: str | bytes | msgspec.Raw) -> Iterator[str]:
    """Return the JSON of each item of an array. For any other text, raises at once what msgspec raises."""
    array = text.encode() if isinstance(text, str) else bytes(text)
    parts: Iterator[list[msgspec.Raw]]
    if array.count(b",") < _ITEMS_AT_ONCE or not array.lstrip().startswith(b"["):
        parts = iter([_items(array)])
    else:
        _validate(array)
        parts = map(_items, _shorter_arrays(array))
    return (str(item, "utf-8", "replace") for part in parts for item in part)


def _shorter_arrays(array: bytes) -> Iterator[bytes]:
    start, characters = array.index(b"[") + 1, np.frombuffer(array, np.uint8)
    for places, after in depths(array, {"[": 1, "{": 1, "]": -1, "}": -1, ",": 0}):
        for comma in places[(after == 1) & (characters[places] == ord(","))][-1:]:
            yield b"[" + array[start:comma] + b"]"
            start = comma + 1
    yield b"[" + array[start:]
