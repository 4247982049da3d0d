"""What a rule may ask of a day's behaviours."""

from collections.abc import Collection

import numpy as np
import polars as pl

from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER, SINCE

_known = pl.col("known") >= LEARNING_DAYS
# What a rule may ask of each behaviour, by the ending of the column's name.
_MEASURES = {
    "": pl.col("count"),
    "_off_hours": pl.col("off_hours") * _known,
    "_new": pl.col("first_time") * _known,
    "_unseen": pl.col("first_time"),
    "_usual": pl.col("usual").exp() - 1,
    "_distinct": pl.col("marks"),
    "_distinct_usual": pl.col("usual_marks"),
    "_first": (pl.col("since_first") == 0) & _known,
}
MEASURED = sorted({name for how in _MEASURES.values() for name in how.meta.root_names()})  # of `Deviations.behaviours`
OF_BEHAVIOUR = {name + ending: (name, ending) for name in NUMBER for ending in _MEASURES}
DAY_COLUMNS = pl.Schema(
    {column: pl.Boolean() if ending == "_first" else pl.Float64() for column, (_, ending) in OF_BEHAVIOUR.items()}
    | {"learning": pl.Boolean(), "weekday": pl.Int8(), "activity": pl.Float64()}
)
# Anyone can fail to log on as someone, and a session can end by itself.
_NO_ACTIVITY = [NUMBER["failed_logon"], NUMBER["denied_mfa"], *(one.number for one in BEHAVIOURS if one.ends)]


def day_columns(deviations: Deviations, columns: Collection[str]) -> pl.DataFrame:
    """Return a row for each day, with those of `columns` that are a day's."""
    days, seen = deviations.days, deviations.behaviours
    counts = seen["count"].to_numpy() * ~np.isin(seen["behaviour"].to_numpy(), _NO_ACTIVITY)
    whole = days.select("learning", weekday=pl.col("day").cast(pl.Date).dt.weekday())
    activity = pl.Series("activity", np.bincount(seen["row"].to_numpy(), counts, days.height), pl.Float64)
    return whole.hstack([activity, *_measure(deviations, OF_BEHAVIOUR.keys() & columns)])


def _measure(deviations: Deviations, columns: Collection[str]) -> list[pl.Series]:
    """A value for each day, which is zero or false where the day lacks the behaviour.

    It is null instead if the day's vocabulary did not have the behaviour, so that no condition on it holds.
    """
    asked = pl.col("behaviour").is_in([NUMBER[OF_BEHAVIOUR[column][0]] for column in columns])
    measures = (how.cast(pl.Float64).fill_null(0).alias(f"B{ending}") for ending, how in _MEASURES.items())
    seen = deviations.behaviours.lazy().filter(asked).select("row", "behaviour", *measures).collect()
    rows, behaviours = seen["row"].to_numpy(), seen["behaviour"].to_numpy()
    found = []
    for column in columns:
        behaviour, ending = OF_BEHAVIOUR[column]
        counted = deviations.days["vocabulary"].to_numpy() >= SINCE[NUMBER[behaviour]]
        values, its = np.where(counted, 0, np.nan), behaviours == NUMBER[behaviour]
        values[rows[its]] = seen[f"B{ending}"].to_numpy()[its]
        found.append(pl.Series(column, values, nan_to_null=True).cast(DAY_COLUMNS[column]))
    return found
