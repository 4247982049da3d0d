"""A behaviour's inputs from vocabulary 2 on: what it touched, and how it compares with the team's and the site's."""

import polars as pl

from feditd.detector.model.encodings.scaling import log_share, signed
from feditd.stream.baselines.object_features import IDLE, MEASURES, RECENT_DAYS

_c = pl.col
_level = _c("count").log1p()


def _measure(name: str) -> dict[str, pl.Expr]:
    level, usual = _c(name).log1p(), _c(f"{name}_usual")
    lately = (_c(f"{name}_recent") * RECENT_DAYS + level) / (RECENT_DAYS + 1)
    return {
        name: log_share(name, 1e10 if name == "bytes" else 300),
        f"{name}_above_usual": signed(level - usual, 1.5),
        f"{name}_above_highest": signed(level - _c(f"{name}_highest"), 1),
        f"{name}_rise": signed(lately - usual, 0.5),
    }


def _against_site(name: str, count: pl.Expr) -> dict[str, pl.Expr]:
    usual = _c(f"site_{name}")
    return {f"site_{name}": (usual / 3).sqrt(), f"{name}_above_site": signed(count.log1p() / (usual + 0.1).sqrt(), 3)}


_counts = {"unknown": _c("new") - _c("others")} | {name: _c(name) for name in IDLE}
_shares = ("new", "others", "never", *IDLE[1:], "containers", "new_containers", "in_new_containers", "outside_team")

CONTEXT_VALUES = {
    **{key: value for name in MEASURES for key, value in _measure(name).items()},
    **{key: value for name, count in _counts.items() for key, value in _against_site(name, count).items()},
    **{f"{name}_share": _c(name) / _c("objects").clip(1) for name in _shares},
    **{f"{name}_usual": _c(f"{name}_usual") / 4 for name in ("new", "never")},
    **{f"{name}_of_others": _c(name) / _c("others").clip(1) for name in IDLE[1:3]},
    "mix": signed(_c("mix") - 2, 2),
    "popularity": _c("popularity") / 6,
    "idleness": _c("idleness") / 7,
    "object_days": log_share("object_days", 42),
    "own_object_days": log_share("own_object_days", 84),
    "events_an_object": (_c("count") / _c("objects").clip(1)).log() / 3 * (_c("objects") > 0),
    "spread": _c("spread") / 2,
    "large_count": _level / 9,
    "group_days": log_share("group_days", 1000),
    "has_team": _c("has_team"),
    "group_share": _c("group_share").sqrt(),
    "above_group": signed(_level - _c("group_usual"), 2),
    "group_deviation": signed((_level - _c("group_usual")) / (_c("group_spread") + 0.2), 3),
    "group_hour_share": _c("group_hour_share").sqrt(),
    "group_off_hours": log_share("group_off_hours", 100),
    **{name: log_share(name, 50) for name in ("far_hours", "new_hours", "rare_hours")},
    "busiest_hour": _c("busiest_hour") / _c("count"),
}
# Whether colleagues form circles differs too much between sites for the starter to rely on it.
SITE_CONTEXT_VALUES = {
    "foreign": log_share("foreign", 300),
    "foreign_of_others": _c("foreign") / _c("others").clip(1),
    "closeness": _c("closeness"),
}
