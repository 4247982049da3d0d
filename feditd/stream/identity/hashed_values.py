"""Hashed values: a host, an address, a site, a recipient or a program as a keyed hash of 63 bits.

With 32 bits, someone with 500 new objects a day would have a collision every few months. Which ones collide depends on
the key, and so their scores would too. Days that release 0.1.0 stored hold *short* hashes: the top 32 bits, then zeros.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import find

LARGEST_HASH = (1 << 63) - 1
SHORT_HASH_STEP = 1 << 31


def hash_value(secret: bytes, value: str) -> int:
    """Letter case is ignored. The result is odd, so that it is never taken for a short hash."""
    digest = hashlib.blake2b(value.lower().encode(), digest_size=8, key=secret, person=b"mark").digest()
    return int.from_bytes(digest) >> 1 | 1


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
