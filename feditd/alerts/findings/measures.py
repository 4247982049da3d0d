"""What rules saw of a day, kept with its score. A rule can then be tried on months of days without their baselines."""

import numpy as np
import polars as pl

from feditd.stream.baselines.features import Deviations
from feditd.stream.columnar.packing import pack, unpack
from feditd.stream.days.days import KEY

# One behaviour of a day: the day's vocabulary, and those columns of `Deviations.behaviours` that rules read.
MEASURE = np.dtype(
    [
        ("behaviour", "u1"),
        ("vocabulary", "u1"),
        ("count", "<u4"),
        ("off_hours", "<u4"),
        ("first_time", "<u4"),
        ("marks", "<u2"),
        ("known", "u1"),
        ("since_first", "u1"),
        ("usual", "<f4"),
        ("usual_marks", "<f4"),
    ]
)


def pack_measures(deviations: Deviations) -> pl.Series:
    """Return the bytes of each day."""
    days, seen = deviations.days, deviations.behaviours
    seen = seen.with_columns(days["vocabulary"].gather(seen["row"]))
    return pl.Series("measures", pack(days.select(row=pl.int_range(pl.len())), seen, MEASURE), pl.Binary)


def unpack_measures(scored: pl.DataFrame) -> Deviations:
    """Undo `pack_measures`, as far as rules need, for rows of `scores` that have any."""
    seen = unpack(scored.select(row=pl.int_range(pl.len(), dtype=pl.UInt32)), scored["measures"].to_list(), MEASURE)
    vocabulary = seen["vocabulary"].filter(seen["row"].is_first_distinct())
    return Deviations(scored.select(*KEY, "learning", vocabulary), seen, seen[["row"]].clear())
