"""The default encoding: a token for each behaviour seen, which carries how it differs from the person's usual.

Every number is scaled by a fixed rule, never by the data, so that all sites encode alike.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from feditd.detector.model.encodings.context import context_values, site_context_values
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.encodings.scaling import Columns, Inputs, Values, log_share, signed
from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION, WITH_LEAD_UP

BINS = 4  # into which the embedding cuts each value
_ROWS_AT_ONCE = 8192  # so that they stay in the processor's cache


def _values(c: Columns) -> dict[str, Values]:
    level = np.log1p(c["count"])
    return {
        "count": level / 5,
        "known": log_share(c["known"], 45),
        "share": np.sqrt(c["share"]),
        "above_usual": signed(level - c["usual"], 1),
        "deviation": signed((level - c["usual"]) / (c["spread"] + 0.2), 3),
        "above_highest": signed(level - c["highest"], 0.7),
        "percentile": c["percentile"] ** 2,
        "since_last": log_share(c["since_last"], 91),
        "since_first": log_share(c["since_first"], 60),
        "settled_share": np.sqrt(c["settled_share"]),
        "above_settled": signed(level - c["settled_usual"], 1),
        "above_settled_highest": signed(level - c["settled_highest"], 0.7),
        "settled_percentile": c["settled_percentile"] ** 2,
        **{f"rise_{days}": signed(c[f"rise_{days}"], 0.7) for days in (2, 6, 20)},
        "days_above_settled": c["days_above_settled"] / 10,
        "off_hours": log_share(c["off_hours"], 30),
        "off_hours_share": c["off_hours"] / c["count"],
        "hour_share": np.sqrt(c["hour_share"]),
        "hours": log_share(c["hours"], 16),
        "marks": log_share(c["marks"], 12),
        "more_marks": signed(c["marks"] - c["usual_marks"], 2),
        "more_marks_than_settled": signed(c["marks"] - c["settled_marks"], 2),
        "first_time": log_share(c["first_time"], 20),
        "not_own": log_share(c["not_own"], 20),
        "unsettled": log_share(c["unsettled"], 20),
        "unsettled_marks": log_share(c["unsettled_marks"], 8),
        "growing": log_share(c["growing"], 20),
        "mark_share": np.sqrt(c["mark_share"]),
        "larger": signed((c["size"] - c["usual_size"]) * (c["usual_size"] > 0), 16),
    }


def _site_values(c: Columns) -> dict[str, Values]:
    level = np.log1p(c["count"])
    return {
        "streak": log_share(c["streak"], 30),
        "more_often": signed(c["recent_share"] - c["settled_share"], 0.3),
        "settled_deviation": signed((level - c["settled_usual"]) / (c["settled_spread"] + 0.1), 2),
        "more_hours": signed(c["hours"] - c["settled_hours"], 1.5),
        "marks_rise": signed(c["marks_rise"], 1),
        "rarity": log_share(c["rarity"], 25),
        "lift": signed(c["lift"], 1),
    }


def _day(c: Columns) -> dict[str, Values]:
    return {
        "depth": log_share(c["depth"], 45),
        "weekday_share": np.sqrt(c["weekday_share"] * 5),
        "hour_share": np.sqrt(c["hour_share"]),
    }


def _lead_up(version: int) -> tuple[Inputs, Inputs]:
    """Return the inputs for the lead-up of the behaviours that a vocabulary added: the recent, and the long."""
    added = {one.name: one.lead_up for one in WITH_LEAD_UP if one.lead_up and one.since == version}
    objects = [name for name, lead_up in added.items() if lead_up.new_objects]

    def recent(c: Columns) -> dict[str, Values]:
        rises = {f"{name}_{days}": signed(c[f"{name}_rise_{days}"], 0.7) for name in added for days in (6, 20)}
        return rises | {f"{name}_new{days}": c[f"{name}_new_{days}"] for name in objects for days in (5, 25)}

    def long(c: Columns) -> dict[str, Values]:
        rises = {f"{name}_40": signed(c[f"{name}_rise_40"], 0.4) for name in added}
        return rises | {f"{name}_new45": np.sqrt(c[f"{name}_new_45"] * 3) for name in objects}

    return recent, long


def _names(*parts: Inputs) -> list[str]:
    return [name for part in parts for name in part(defaultdict(lambda: np.empty(0, np.float32)))]


def _context_of(vocabulary: int) -> list[Inputs]:
    return [_day, *(part for since in range(1, vocabulary + 1) for part in _lead_up(since))]


def count_context(vocabulary: int) -> int:
    return len(_names(*_context_of(vocabulary)))


# A newer vocabulary only appends inputs, so that an older model's weights keep their places.
_VALUES, _CONTEXT = (_values, _site_values, context_values, site_context_values), _context_of(VOCABULARY_VERSION)
VALUES, CONTEXT = _names(*_VALUES), _names(*_CONTEXT)
VALUES_OF_VOCABULARY_1 = len(_names(_values, _site_values))
# The starter gives these no weight, and only training at a site does.
SITE_VALUES, SITE_CONTEXT = _names(_site_values, site_context_values), _names(*_CONTEXT[2:])

_c = pl.col
# Until someone's own amount is known, up to ten times what everyone has begun to do says nothing of them.
_AS_OTHERS = _c("count").log1p() - _c("group_usual") < pl.when(_c("known") < LEARNING_DAYS).then(2.3).otherwise(1.2)
_FOLLOWS_SHIFT = (_c("shifted") > 0) & _AS_OTHERS & (2 * _c("off_hours") < _c("count"))


def encode(deviations: Deviations) -> Encoded:
    seen = deviations.behaviours
    seen = seen.filter(~_FOLLOWS_SHIFT) if seen["shifted"].max() else seen
    rows, tokens = (seen[name].to_numpy().astype(np.int64) for name in ("row", "behaviour"))
    return Encoded.of(rows, tokens, _table(seen, _VALUES, len(VALUES)), _table(deviations.days, _CONTEXT, len(CONTEXT)))


def _table(rows: pl.DataFrame, parts: Sequence[Inputs], width: int) -> NDArray[np.float32]:
    table, whole = np.empty((rows.height, width), np.float32), rows.to_dict()
    numbers = {name: column.to_numpy() for name, column in whole.items() if column.dtype.is_numeric()}
    for start in range(0, rows.height, _ROWS_AT_ONCE):
        at = slice(start, start + _ROWS_AT_ONCE)
        columns = {name: column[at].astype(np.float32, copy=False) for name, column in numbers.items()}
        table[at] = np.array([value for part in parts for value in part(columns).values()]).T
    # Unlike clipping, this leaves no NaN, which would spread to the other days in its row of a batch.
    return np.fmin(np.fmax(table, 0, out=table), 1, out=table)
