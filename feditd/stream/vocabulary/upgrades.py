"""Bringing what an older vocabulary or release stored into today's shape, where it is decoded.

A newer vocabulary only appends behaviours, so rows that hold a behaviour's number stay as they are.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.errors import InputError
from feditd.stream.columnar.grouping import Runs, ordered
from feditd.stream.identity.hashed_values import SHORT_HASH_STEP
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SINCE, VOCABULARY_VERSION

# Release 0.1.0 stored hashed values with 32 bits, and only the smallest 32 for each behaviour of a day.
SHORT_DAY_VALUE = np.dtype([("behaviour", "u1"), ("hash", "<u4"), ("count", "<u4"), ("first", "<i4")])
SHORT_BASELINE_VALUE = np.dtype([("day", "<i4"), ("behaviour", "u1"), ("hash", "<u4")])
SHORT_TOTAL = np.dtype(
    [("day", "<i4"), ("behaviour", "u1"), ("count", "<u4"), ("hours", "<u4"), ("marks", "u1"), ("size", "<u2")]
)
_SHORT_VALUES_KEPT = 32
_BY_BEHAVIOUR = ("person", "day", "behaviour")

# A date's site counts have a number for each version, three for each behaviour and a checksum, so their length gives
# the version. Version 1 has only two for each behaviour, and no checksum.
_VERSION_BY_LENGTH = {
    v + (2 + (v > 1)) * int((v >= SINCE).sum()) + (v > 1): v for v in range(1, VOCABULARY_VERSION + 1)
}


def refuse_newer(vocabulary: int, what: str) -> None:
    """Raises `InputError` if `what`, such as "a frame", needs a later release."""
    if vocabulary > VOCABULARY_VERSION:
        raise InputError(f"{what} has vocabulary {vocabulary}; upgrade this feditd")


def widen(short_hash: pl.Expr) -> pl.Expr:
    return short_hash.cast(pl.Int64) * SHORT_HASH_STEP


def upgrade_hashed_values(short: pl.DataFrame) -> pl.DataFrame:
    """Convert rows of `SHORT_DAY_VALUE` or `SHORT_BASELINE_VALUE`. A behaviour with 32 on a day may have had more."""
    short = ordered(short, [*_BY_BEHAVIOUR, "hash"])
    runs, cut = Runs(short, _BY_BEHAVIOUR), np.zeros(short.height, np.uint8)
    cut[runs.starts + runs.lengths - 1] = runs.lengths >= _SHORT_VALUES_KEPT
    return short.with_columns(widen(pl.col("hash")), cut=cut)


def upgrade_totals(short: pl.DataFrame) -> pl.DataFrame:
    """Convert rows of `SHORT_TOTAL`."""
    return short.with_columns(pl.col("marks").cast(pl.UInt16), vocabulary=pl.lit(1, pl.UInt8))


def upgrade_site_counts(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Add the newer versions and behaviours to a date's site counts, as counted for nobody."""
    version = _VERSION_BY_LENGTH.get(len(counts))
    if version == VOCABULARY_VERSION:
        return counts
    if version is None:
        raise InputError("the site's counts have an unknown vocabulary; upgrade this feditd")
    counts = counts if version > 1 else np.pad(counts, (0, len(counts) // 2 + 1))
    by_behaviour = counts[version:-1].reshape(3, -1)
    by_behaviour = np.pad(by_behaviour, ((0, 0), (0, len(BEHAVIOURS) - by_behaviour.shape[1])))
    return np.concatenate([np.pad(counts[:version], (0, VOCABULARY_VERSION - version)), *by_behaviour, counts[-1:]])
