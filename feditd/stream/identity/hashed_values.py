"""Hashed values: a host, an address, a site, a recipient or a program as a keyed hash of 63 bits.

With 32 bits, someone with 500 new objects a day would have a collision every few months. Which ones collide depends on
the key, and so their scores would too. Days that release 0.1.0 stored hold *short* hashes: the top 32 bits, then zeros.
"""

import hashlib
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from feditd.stream.columnar.grouping import find

LARGEST_HASH = (1 << 63) - 1
SHORT_HASH_STEP = 1 << 31


def hash_value(secret: bytes, value: str) -> int:
    """Letter case is ignored. The result is odd, so that it is never taken for a short hash."""
    digest = hashlib.blake2b(value.lower().encode(), digest_size=8, key=secret, person=b"mark").digest()
    return int.from_bytes(digest) >> 1 | 1


class BulkHasher:
    """A keyed hash for many values at once: xxHash for each, then AES for all, in a tenth of the time of an HMAC."""

    def __init__(self, secret: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(secret[:16]), modes.ECB())  # noqa: S305 - one block for each value
        self._seed = int.from_bytes(secret[16:24])

    def hashes(self, texts: Iterable[str]) -> NDArray[np.int64]:
        blocks = b"".join(map(xxh3_128_digest, map(str.encode, texts), itertools.repeat(self._seed)))
        return np.frombuffer(self._cipher.encryptor().update(blocks), "<i8")[::2]


def match_short_hashes(parts: Sequence[pl.DataFrame], group: Sequence[str]) -> Sequence[pl.DataFrame]:
    """Shorten each `hash` whose short form is in any of `parts` for the same `group`, so that the two are equal."""
    is_short = [rows["hash"].to_numpy() & 1 == 0 for rows in parts]
    if not any(some.any() for some in is_short):
        return parts
    names = [*group, "hash"]
    short = pl.concat(rows[names].filter(some) for rows, some in zip(parts, is_short, strict=True))

    def matched(rows: pl.DataFrame) -> pl.DataFrame:
        full = rows["hash"].to_numpy()
        shortened = full - full % SHORT_HASH_STEP
        found = find(rows.with_columns(hash=shortened), short, names) >= 0
        return rows.with_columns(hash=np.where(found, shortened, full))

    return [matched(rows) for rows in parts]
