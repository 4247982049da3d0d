"""How unusual a day is for its person, without labels or a model. It finds attacks that no training scenario has."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.vocabulary.behaviours import BEHAVIOURS, SOURCE_OF

SURPRISE_LIMIT = 12.5  # about 1 in 5,000 of the simulator's benign days exceeds it
_FULLY_KNOWN_DAYS = 25
_LEAST_RECORD = float(np.log1p(6))  # up to six events never count as beyond someone's record
_REMEMBERS_MACHINES = pl.Series([behaviour.remembers in ("machine", "address") for behaviour in BEHAVIOURS])


def surprise(deviations: Deviations) -> NDArray[np.float64]:
    """Add up, roughly in nats, what is rare, what is far beyond their habit or record, the hour and the machines.

    One event shows as several behaviours of one source, so each source counts only its most surprising one.
    Nothing counts for a source that has not been reporting for long enough to know what is usual.
    """
    known, level, behaviours = pl.col("known"), pl.col("count").log1p(), deviations.behaviours["behaviour"]
    trust = ((known - LEARNING_DAYS) / (_FULLY_KNOWN_DAYS - LEARNING_DAYS)).clip(0, 1)
    rarity = (-((pl.col("share") * known + 0.3) / (known + 1)).log() - 2).clip(0)
    spreads = (level - pl.col("settled_usual")) / (pl.col("settled_spread") + 0.25)
    beyond_habit = (spreads - 1.5).clip(0, 6) * (pl.col("settled_share") > 0)
    beyond_record = (4 * (level - pl.max_horizontal("highest", _LEAST_RECORD) - 0.3)).clip(0, 12)
    has_machines = _REMEMBERS_MACHINES.gather(behaviours)
    more_machines = (pl.col("marks") / pl.col("usual_marks").clip(1)).log().clip(0) * has_machines
    seen = deviations.behaviours.select(
        "row",
        source=pl.Series(SOURCE_OF).gather(behaviours),
        amount=trust * (rarity + beyond_habit + beyond_record),
        hour=trust * 3 * (pl.col("off_hours") > 0) * (pl.col("hour_share") < 0.02),
        place=trust * (pl.col("first_time") > 0) * (2 * (pl.col("share") > 0.9) + 3 * more_machines),
    )
    sources = seen.group_by("row", "source").max()
    days = sources.group_by("row").agg(
        total=pl.col("amount").cast(pl.Float64).sum() + pl.col("hour").max() + pl.col("place").max()
    )
    return np.bincount(days["row"].to_numpy(), days["total"].to_numpy(), deviations.days.height).astype(np.float64)
