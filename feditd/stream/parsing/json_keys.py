"""Which of some keys a batch of JSON has, found several times as fast as by searching all its text."""

from collections.abc import Collection

import numpy as np
import polars as pl

_WORD = 8
_SHORT_BYTES = 64 << 10
_COLON, _QUOTE, _SPACE = b':" '


def keys_in(data: bytes, keys: Collection[str]) -> frozenset[str]:
    """Return those of the quoted `keys` that are in `data` as keys, at any depth. One that is only a value may be too.

    A key ends at a colon, so only the bytes before each colon are looked at, eight at a time.
    """
    chars = np.frombuffer(data, np.uint8)
    is_colon = chars[_WORD:] == _COLON
    if len(data) < _SHORT_BYTES or np.count_nonzero(is_colon) > len(data) // _WORD:  # their places would fill memory
        return _searched(data, keys)
    ends = np.flatnonzero(is_colon) + _WORD
    before = chars[ends - 1]
    spaced = chars[ends[before <= _SPACE] - 2]
    if ((spaced == _QUOTE) | (spaced <= _SPACE)).any():
        return _searched(data, keys)
    ends = ends[before == _QUOTE]
    words = np.ndarray(len(data) - _WORD + 1, "<u8", data, strides=(1,))
    tails = words[ends - _WORD]
    distinct = pl.Series(tails).unique().to_numpy()

    def has(key: bytes) -> bool:
        tail = int.from_bytes(key[-_WORD:], "little")
        if not (distinct >> np.uint64(8 * max(_WORD - len(key), 0)) == tail).any():
            return key in data[:_WORD]
        if len(key) <= _WORD:
            return True
        starts = ends[tails == tail] - len(key)
        starts = starts[starts >= 0]
        for at in range(0, len(key) - _WORD, _WORD):
            starts = starts[words[starts + at] == int.from_bytes(key[at : at + _WORD], "little")]
        return len(starts) > 0

    return frozenset(key for key in keys if has(key.encode()))


def _searched(data: bytes, keys: Collection[str]) -> frozenset[str]:
    text = pl.Series([data]).cast(pl.String)
    return frozenset(text.str.extract_many(sorted(keys), overlapping=True).explode().drop_nulls().unique())
