"""Shifts: changes that many people make together, such as taking up a new tool."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from feditd.stream.baselines.site_activity import LEVEL_STEPS
from feditd.stream.vocabulary.behaviours import AUTOMATIC

_FEWEST_PEOPLE = 6
_LEAST_SHARE = 0.2  # of the people at work
_FEWEST_DATES = 10  # to know what was usual
_BEYOND_CHANCE = 12  # in nats, so that a small site's luck makes no shift in years
_LEVEL_RISE = 0.6  # nearly twice the count


class Totals(NamedTuple):
    """Each has a row for each date, and a column for each behaviour."""

    people: NDArray[np.int64]
    did: NDArray[np.int64]
    levels: NDArray[np.int64]
    squares: NDArray[np.int64]


def find_shifts(today: Totals, before: Totals, dates_before: NDArray[np.integer]) -> NDArray[np.bool_]:
    """A behaviour shifts if twice as many people show it as used to, or if those who do show far more of it."""
    # At night only a few are active, and they must not pass for the whole site.
    people = np.maximum(today.people, before.people / np.maximum(dates_before, 1)[:, None] / 2)
    did, expected = np.maximum(today.did, 1), people * before.did / np.maximum(before.people, 1) + 0.2
    spread = (did >= 2 * expected) & (did - expected >= _LEAST_SHARE * people)
    spread &= did * np.log(did / expected) - did + expected >= _BEYOND_CHANCE
    # At least half of them are above the mean less the spread, so a few thieves make no shift to hide in.
    mean = today.levels / did
    most = mean - np.sqrt(np.maximum(today.squares / did - mean**2, 0))
    rise = (most - before.levels / np.maximum(before.did, 1)) / LEVEL_STEPS
    grew = (rise >= _LEVEL_RISE) & (did * rise**2 >= _BEYOND_CHANCE) & (did >= _LEAST_SHARE * people)
    enough = (did >= _FEWEST_PEOPLE) & (before.people > 0) & (dates_before >= _FEWEST_DATES)[:, None]
    return np.asarray((spread | grew) & enough & ~AUTOMATIC)
