"""A behaviour's inputs from vocabulary 2 on: what it touched, and how it compares with the team's and the site's."""

import numpy as np

from feditd.detector.model.encodings.scaling import Columns, Values, log_share, signed
from feditd.stream.baselines.object_features import IDLE, MEASURES, RECENT_DAYS

_SHARES = ("new", "others", "never", *IDLE[1:], "containers", "new_containers", "in_new_containers", "outside_team")


def _measure(c: Columns, name: str) -> dict[str, Values]:
    level, usual = np.log1p(c[name]), c[f"{name}_usual"]
    lately = (c[f"{name}_recent"] * RECENT_DAYS + level) / (RECENT_DAYS + 1)
    return {
        name: log_share(c[name], 1e10 if name == "bytes" else 300),
        f"{name}_above_usual": signed(level - usual, 1.5),
        f"{name}_above_highest": signed(level - c[f"{name}_highest"], 1),
        f"{name}_rise": signed(lately - usual, 0.5),
    }


def _against_site(c: Columns, name: str, count: Values) -> dict[str, Values]:
    usual = c[f"site_{name}"]
    return {f"site_{name}": np.sqrt(usual / 3), f"{name}_above_site": signed(np.log1p(count) / np.sqrt(usual + 0.1), 3)}


def context_values(c: Columns) -> dict[str, Values]:
    level, objects, others = np.log1p(c["count"]), np.maximum(c["objects"], 1), np.maximum(c["others"], 1)
    counts = {"unknown": c["new"] - c["others"]} | {name: c[name] for name in IDLE}
    return {
        **{key: value for name in MEASURES for key, value in _measure(c, name).items()},
        **{key: value for name, count in counts.items() for key, value in _against_site(c, name, count).items()},
        **{f"{name}_share": c[name] / objects for name in _SHARES},
        **{f"{name}_usual": c[f"{name}_usual"] / 4 for name in ("new", "never")},
        **{f"{name}_of_others": c[name] / others for name in IDLE[1:3]},
        "mix": signed(c["mix"] - 2, 2),
        "popularity": c["popularity"] / 6,
        "idleness": c["idleness"] / 7,
        "object_days": log_share(c["object_days"], 42),
        "own_object_days": log_share(c["own_object_days"], 84),
        "events_an_object": np.log(c["count"] / objects) / 3 * (c["objects"] > 0),
        "spread": c["spread"] / 2,
        "large_count": level / 9,
        "group_days": log_share(c["group_days"], 1000),
        "has_team": c["has_team"],
        "group_share": np.sqrt(c["group_share"]),
        "above_group": signed(level - c["group_usual"], 2),
        "group_deviation": signed((level - c["group_usual"]) / (c["group_spread"] + 0.2), 3),
        "group_hour_share": np.sqrt(c["group_hour_share"]),
        "group_off_hours": log_share(c["group_off_hours"], 100),
        **{name: log_share(c[name], 50) for name in ("far_hours", "new_hours", "rare_hours")},
        "busiest_hour": c["busiest_hour"] / c["count"],
    }


def site_context_values(c: Columns) -> dict[str, Values]:
    """Whether colleagues form circles differs too much between sites for the starter to rely on it."""
    return {
        "foreign": log_share(c["foreign"], 300),
        "foreign_of_others": c["foreign"] / np.maximum(c["others"], 1),
        "closeness": c["closeness"],
    }
