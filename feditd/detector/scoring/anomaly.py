"""How unusual a day is for its person, without labels or a model. It finds attacks that no training scenario has."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.vocabulary.behaviours import AUTOMATIC, BEHAVIOURS, SOURCE_OF

SURPRISE_LIMIT = 12.5  # about 1 in 5,000 of the simulator's benign days exceeds it
SURPRISE_SLOPE = 0.4  # so that no calibration brings a blatant day below the threshold
_FULLY_KNOWN_DAYS = 25
_FEWEST_GROUP_DAYS = 50
_MOST_FOR_AMOUNT = 24
_LEAST_RECORD = float(np.log1p(6))  # up to six events never count as beyond someone's record
_REMEMBERS_MACHINES = pl.Series([behaviour.remembers in ("machine", "address") for behaviour in BEHAVIOURS])


def surprise(deviations: Deviations) -> NDArray[np.float64]:
    """Add up, roughly in nats, what is rare, what is far beyond their habit or record, the hour and the machines.

    One event shows as several behaviours of one source, so each source counts only its most surprising one.
    Nothing counts for a source that has not been reporting for long enough to know what is usual. Someone whose
    habits are unknown, as a newcomer's are and everyone's after a shift, is held against their team or the site.
    """
    known, level, behaviours = pl.col("known"), pl.col("count").log1p(), deviations.behaviours["behaviour"]
    trust = ((known - LEARNING_DAYS) / (_FULLY_KNOWN_DAYS - LEARNING_DAYS)).clip(0, 1)
    rarity = (-((pl.col("share") * known + 0.3) / (known + 1)).log() - 2).clip(0)
    spreads = (level - pl.col("settled_usual")) / (pl.col("settled_spread") + 0.25)
    beyond_habit = (spreads - 1.5).clip(0, 6) * (pl.col("settled_share") > 0)
    beyond_record = (4 * (level - pl.max_horizontal("highest", _LEAST_RECORD) - 0.3)).clip(0, _MOST_FOR_AMOUNT)
    others, shifted = pl.col("group_days"), pl.col("shifted") > 0
    unknown = (1 - trust) * (others >= _FEWEST_GROUP_DAYS) * ((pl.col("history") < _FULLY_KNOWN_DAYS) | shifted)
    rare_in_group = (-((pl.col("group_share") * others + 0.3) / (others + 1)).log() - 2).clip(0, 4)
    groups_record = pl.max_horizontal(
        pl.col("group_usual") + 2.5 * (pl.col("group_spread") + 0.25), "highest", _LEAST_RECORD
    )
    beyond_group = (4 * (level - groups_record - 0.3)).clip(0, _MOST_FOR_AMOUNT)
    has_machines = _REMEMBERS_MACHINES.gather(behaviours)
    more_machines = (pl.col("marks") / pl.col("usual_marks").clip(1)).log().clip(0) * has_machines
    seen = deviations.behaviours.select(
        "row",
        source=pl.Series(SOURCE_OF).gather(behaviours),
        amount=trust * (rarity + beyond_habit + beyond_record) + unknown * (rare_in_group + beyond_group),
        hour=trust * 3 * (pl.col("off_hours") > 0) * (pl.col("hour_share") < 0.02)
        + unknown * 3 * (pl.col("group_off_hours") > 0),
        place=trust * (pl.col("first_time") > 0) * (2 * (pl.col("share") > 0.9) + 3 * more_machines),
    )
    sources = seen.filter(~AUTOMATIC[behaviours.to_numpy()]).group_by("row", "source").max()
    days = sources.group_by("row").agg(
        total=pl.col("amount").cast(pl.Float64).sum() + pl.col("hour").max() + pl.col("place").max()
    )
    return np.bincount(days["row"].to_numpy(), days["total"].to_numpy(), deviations.days.height).astype(np.float64)
