"""The default encoding: a token for each behaviour seen, which carries how it differs from the person's usual.

Every number is scaled by a fixed rule, never by the data, so that all sites encode alike.
"""

import polars as pl

from feditd.detector.model.encodings.context import CONTEXT_VALUES, SITE_CONTEXT_VALUES
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.encodings.scaling import log_share, signed
from feditd.stream.baselines.features import LEARNING_DAYS, Deviations
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION, WITH_LEAD_UP

BINS = 4  # into which the embedding cuts each value


def _lead_up(version: int) -> tuple[dict[str, pl.Expr], dict[str, pl.Expr]]:
    """Return the inputs for the lead-up of the behaviours that a vocabulary added: the recent, and the long."""
    added = {one.name: one.lead_up for one in WITH_LEAD_UP if one.lead_up and one.since == version}
    objects = [name for name, lead_up in added.items() if lead_up.new_objects]
    recent = {f"{name}_{days}": signed(_c(f"{name}_rise_{days}"), 0.7) for name in added for days in (6, 20)}
    recent |= {f"{name}_new{days}": _c(f"{name}_new_{days}") for name in objects for days in (5, 25)}
    long = {f"{name}_40": signed(_c(f"{name}_rise_40"), 0.4) for name in added}
    long |= {f"{name}_new45": (_c(f"{name}_new_45") * 3).sqrt() for name in objects}
    return recent, long


_level = pl.col("count").log1p()
_c = pl.col
_recent_lead_up, *_other_lead_up = (part for since in range(1, VOCABULARY_VERSION + 1) for part in _lead_up(since))

VALUES = {
    "count": _level / 5,
    "known": log_share("known", 45),
    "share": _c("share").sqrt(),
    "above_usual": signed(_level - _c("usual"), 1),
    "deviation": signed((_level - _c("usual")) / (_c("spread") + 0.2), 3),
    "above_highest": signed(_level - _c("highest"), 0.7),
    "percentile": _c("percentile") ** 2,
    "since_last": log_share("since_last", 91),
    "since_first": log_share("since_first", 60),
    "settled_share": _c("settled_share").sqrt(),
    "above_settled": signed(_level - _c("settled_usual"), 1),
    "above_settled_highest": signed(_level - _c("settled_highest"), 0.7),
    "settled_percentile": _c("settled_percentile") ** 2,
    **{f"rise_{days}": signed(_c(f"rise_{days}"), 0.7) for days in (2, 6, 20)},
    "days_above_settled": _c("days_above_settled") / 10,
    "off_hours": log_share("off_hours", 30),
    "off_hours_share": _c("off_hours") / _c("count"),
    "hour_share": _c("hour_share").sqrt(),
    "hours": log_share("hours", 16),
    "marks": log_share("marks", 12),
    "more_marks": signed(_c("marks") - _c("usual_marks"), 2),
    "more_marks_than_settled": signed(_c("marks") - _c("settled_marks"), 2),
    "first_time": log_share("first_time", 20),
    "not_own": log_share("not_own", 20),
    "unsettled": log_share("unsettled", 20),
    "unsettled_marks": log_share("unsettled_marks", 8),
    "growing": log_share("growing", 20),
    "mark_share": _c("mark_share").sqrt(),
    "larger": signed(pl.when(_c("usual_size") > 0).then(_c("size") - _c("usual_size")).otherwise(0), 16),
}
CONTEXT = {
    "depth": log_share("depth", 45),
    "weekday_share": (_c("weekday_share") * 5).sqrt(),
    "hour_share": _c("hour_share").sqrt(),
    **_recent_lead_up,
}
# The starter gives these no weight, and only training at a site does.
SITE_VALUES = {
    "streak": log_share("streak", 30),
    "more_often": signed(_c("recent_share") - _c("settled_share"), 0.3),
    "settled_deviation": signed((_level - _c("settled_usual")) / (_c("settled_spread") + 0.1), 2),
    "more_hours": signed(_c("hours") - _c("settled_hours"), 1.5),
    "marks_rise": signed(_c("marks_rise"), 1),
    "rarity": log_share("rarity", 25),
    "lift": signed(_c("lift"), 1),
}
# A newer vocabulary only appends inputs, so that an older model's weights keep their places.
SITE_CONTEXT = {name: value for part in _other_lead_up for name, value in part.items()}
VALUES |= SITE_VALUES
VALUES_OF_VOCABULARY_1 = len(VALUES)
VALUES |= CONTEXT_VALUES | SITE_CONTEXT_VALUES
SITE_VALUES |= SITE_CONTEXT_VALUES
CONTEXT |= SITE_CONTEXT
# Until someone's own amount is known, up to ten times what everyone has begun to do says nothing of them.
_AS_OTHERS = _level - _c("group_usual") < pl.when(_c("known") < LEARNING_DAYS).then(2.3).otherwise(1.2)
_FOLLOWS_SHIFT = (_c("shifted") > 0) & _AS_OTHERS & (2 * _c("off_hours") < _c("count"))


def encode(deviations: Deviations) -> Encoded:
    seen = deviations.behaviours.filter(~_FOLLOWS_SHIFT)
    values, context = (
        rows.lazy().select(**columns).select(pl.all().clip(0, 1).cast(pl.Float32)).collect().to_numpy(order="c")
        for rows, columns in ((seen, VALUES), (deviations.days, CONTEXT))
    )
    return Encoded.of(
        seen["row"].cast(pl.Int64).to_numpy(), seen["behaviour"].cast(pl.Int64).to_numpy(), values, context
    )
