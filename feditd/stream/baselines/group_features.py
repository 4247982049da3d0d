"""How a day compares with those of the person's team, or of the whole site for someone without one."""

import numpy as np
import polars as pl

from feditd.stream.baselines.peers import Peers
from feditd.stream.baselines.site_activity import WHOLE_SITE
from feditd.stream.baselines.windows import Floats, Spans, Timeline
from feditd.stream.columnar.grouping import Runs

_RARE_HOUR_SHARE = 0.02  # of a group's days
_SPREAD_AFTER_A_SHIFT = 0.7


def describe_group(
    keys: pl.DataFrame, cells: pl.DataFrame, seen: pl.DataFrame, peers: Peers, usual: tuple[Floats, Floats]
) -> dict[str, Floats]:
    """Return columns for `seen`. `usual` is the site's share and level for each of its rows, which follow a shift."""
    site, dates = peers.history, keys["day"].to_numpy()
    groups, days = site.groups(keys)
    row, behaviour = (seen[name].to_numpy().astype(np.int64) for name in ("row", "behaviour"))
    did, level, spread = site.levels(groups[row], behaviour, dates[row])
    shifted = peers.shifted(dates[row], behaviour)

    at, runs = cells["row"].to_numpy(), Runs(cells, ("row", "behaviour"))
    hour_share = site.days_in_hour(groups[at], cells["hour"].to_numpy(), dates[at]) / np.maximum(days[at], 1)
    hour_share[days[at] == 0] = 1
    columns = {
        "group_days": days[row],
        "has_team": groups[row] != WHOLE_SITE,
        "shifted": shifted,
        "group_share": np.where(shifted, usual[0], did / np.maximum(days[row], 1)),
        "group_usual": np.where(shifted, usual[1], level),
        "group_spread": np.where(shifted, _SPREAD_AFTER_A_SHIFT, spread),
        "group_hour_share": runs.reduce(np.minimum, hour_share),
        "group_off_hours": runs.reduce(np.add, cells["count"].to_numpy() * (hour_share < _RARE_HOUR_SHARE)),
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}


def describe_hours(cells: pl.DataFrame, timeline: Timeline, spans: Spans) -> dict[str, Floats]:
    row, hour, count = (cells[name].to_numpy() for name in ("row", "hour", "count"))
    runs, known = Runs(cells, ("row", "behaviour")), spans.depth[row] > 0
    near, within = (days[row, hour] for days in (timeline.days_by_hour(spans), timeline.days_by_exact_hour(spans)))
    columns = {
        "far_hours": runs.reduce(np.add, count * ((near == 0) & known)),
        "new_hours": runs.reduce(np.add, count * ((within == 0) & known)),
        "rare_hours": runs.reduce(np.add, count * (near < 0.04 * spans.depth[row])),
        "busiest_hour": runs.reduce(np.maximum, count),
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}
