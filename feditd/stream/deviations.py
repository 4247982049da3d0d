"""How days differ from their people's baselines. This is all that models, rules and explanations get to see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from feditd.stream.baselines import Baselines
from feditd.stream.behaviours import NUMBER
from feditd.stream.days import KEY, Days
from feditd.stream.peers import Peers
from feditd.stream.timeline import WINDOW_DAYS, Floats, Numbers, Spans, Timeline

LEARNING_DAYS = 10  # with fewer earlier days, a person leans on their peers
UNUSUAL_HOUR_SHARE = 0.1  # an hour is outside a person's hours if fewer of their days had activity near it
OWN_MARK_SHARE = 0.2  # a machine, address or site is a person's own if at least this share of their days had it

# A rise in these over the last weeks bears on a day even when that day does not show them.
LEAD_UP = (
    "web_job_search",
    "web_competitor",
    "mail_competitor_alone",
    "removable_drive",
    "web_cloud_storage",
    "web_hacking",
    "mail_attachment_out",
    "download",
)
# For these, so does a site or a correspondent that is new and yet keeps coming back.
NEW_REGULARS = LEAD_UP[:3]
RISE_DAYS, NEW_DAYS = (6, 20, 40), (5, 25, 45)
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Deviations:
    """`days` has a row for each day, sorted by person and date. `behaviours` has one for each behaviour seen on
    each, sorted by `row`, which is its day's place in `days`. `cells` is the days' own, with `row` added.

    A *level* is log(1 + count). The columns are listed in docs/model.md.
    """

    days: pl.DataFrame
    behaviours: pl.DataFrame
    cells: pl.DataFrame

    def take(self, rows: Numbers) -> "Deviations":
        """Return the days at `rows`, in that order. A row may be taken twice."""
        chosen = pl.DataFrame({"row": rows}, {"row": pl.UInt32}).with_row_index("place")
        behaviours, cells = (
            chosen.join(part, on="row", maintain_order="left_right").with_columns(row="place").select(part.columns)
            for part in (self.behaviours, self.cells)
        )
        return Deviations(self.days[rows], behaviours, cells)

    @staticmethod
    def concat(parts: "list[Deviations]") -> "Deviations":
        starts = np.cumsum([0, *(part.days.height for part in parts)]).tolist()
        shifts = [(part, pl.col("row") + start) for part, start in zip(parts, starts, strict=False)]
        return Deviations(
            pl.concat((part.days for part in parts), how="diagonal"),
            pl.concat(part.behaviours.with_columns(shift) for part, shift in shifts),
            pl.concat(part.cells.with_columns(shift) for part, shift in shifts),
        )


def compare(days: Days, baselines: Baselines, peers: Peers) -> Deviations:
    """Set each day against the days before it in `baselines`. No day's result depends on the others in `days`."""
    keys = days.keys().with_row_index("row")
    timeline = Timeline(baselines, peers)
    spans = timeline.spans(keys)
    depth = np.maximum(spans.depth, 1)
    dates = keys["day"].to_numpy()

    cells = days.cells.join(keys, on=[*KEY]).sort("row", "behaviour", "hour")
    row = cells["row"].to_numpy()
    hour_share = timeline.days_by_hour(spans)[row, cells["hour"].to_numpy()] / depth[row]
    placed = cells.with_columns(hour_share=np.where(spans.depth[row] > 0, hour_share, 1))
    seen = placed.with_columns(off_hours=pl.col("count") * (pl.col("hour_share") < UNUSUAL_HOUR_SHARE))
    seen = seen.group_by("row", "behaviour").agg(
        pl.col("count", "off_hours").sum(), pl.col("first", "hour_share").min(), pl.col("last").max(), hours=pl.len()
    )
    today = Baselines.of(days).habits.join(keys, on=[*KEY]).select("row", "behaviour", "marks", "size")
    seen = seen.join(today, on=["row", "behaviour"]).join(
        _novelty(days.marks.join(keys, on=[*KEY]), timeline, spans), on=["row", "behaviour"], how="left"
    )
    seen = seen.with_columns(pl.col("mark_share").fill_null(1)).fill_null(0).sort("row", "behaviour")

    peer_share, peer_level = peers.usual(dates)
    habits = []
    for part in seen.iter_slices(_ROWS_AT_ONCE) if seen.height else [seen]:
        at = part["row"].to_numpy().astype(np.int64), part["behaviour"].to_numpy().astype(np.int64)
        habits.append(pl.DataFrame(_habits(part, timeline, spans[at[0]], at[1], peer_share[at], peer_level[at])))

    whole = placed.group_by("row").agg(pl.col("live").max() > 0, pl.col("hour_share").min()).sort("row")
    return Deviations(
        keys.select(
            *KEY,
            whole["live"],
            whole["hour_share"],
            depth=spans.depth,
            learning=spans.depth < LEARNING_DAYS,
            weekday_share=timeline.days_by_weekday(spans)[np.arange(len(dates)), dates % 7] / depth,
            **_lead_up(keys, timeline, spans),
        ),
        seen.hstack(pl.concat(habits)),
        cells.select("row", "behaviour", "hour", "count", "first"),
    )


def _novelty(marks: pl.DataFrame, timeline: Timeline, spans: Spans) -> pl.DataFrame:
    spans = spans[marks["row"].to_numpy()]
    earlier, settled = timeline.visits(marks, spans)
    count = marks["count"].to_numpy()
    return (
        marks.select(
            "row",
            "behaviour",
            first_time=count * (earlier == 0),
            not_own=count * (earlier < OWN_MARK_SHARE * spans.depth),
            unsettled=count * (settled == 0),
            unsettled_marks=settled == 0,
            growing=earlier * (settled == 0),
            mark_share=earlier / np.maximum(spans.depth, 1),
            rarity=np.log((spans.depth / 2 + 1) / (settled + 0.5)),
            lift=np.log((earlier - settled + 1) / (settled + 1)),
        )
        .group_by("row", "behaviour")
        .agg(
            pl.col("first_time", "not_own", "unsettled", "unsettled_marks", "rarity").sum(),
            pl.col("mark_share").min(),
            pl.col("growing", "lift").max(),
        )
    )


def _habits(
    seen: pl.DataFrame, timeline: Timeline, spans: Spans, behaviours: Numbers, peer_share: Floats, peer_level: Floats
) -> dict[str, Floats]:
    levels = timeline.levels(spans, behaviours)
    marks, sizes, hours = timeline.marks_sizes_and_hours(spans, behaviours)
    today = np.log1p(seen["count"].to_numpy().astype(np.float32))[:, None]
    known, done = levels >= 0, levels > 0
    settled = _settled(known, spans)
    days_known, days_done = known.sum(axis=1), done.sum(axis=1)
    own = np.minimum(days_known / LEARNING_DAYS, 1)
    settled_done = done & settled
    usual, settled_usual = _mean(levels, done), _mean(levels, settled_done)
    settled_highest = (levels * settled).max(axis=1, initial=0)
    columns = {
        "known": days_known,
        "share": own * _mean(done, known) + (1 - own) * peer_share,
        "usual": np.where(days_done > 0, own * usual + (1 - own) * peer_level, (1 - own) * peer_level),
        "spread": np.sqrt(_mean((levels - usual[:, None]) ** 2, done)),
        "highest": levels.max(axis=1, initial=0),
        "percentile": _mean(levels < today, known) + _mean(levels == today, known) / 2,
        "since_last": np.where(days_done > 0, done[:, ::-1].argmax(axis=1) + 1, WINDOW_DAYS + 1),
        "since_first": np.where(days_done > 0, WINDOW_DAYS - done.argmax(axis=1), 0),
        "streak": np.where(days_done < WINDOW_DAYS, done[:, ::-1].argmin(axis=1), WINDOW_DAYS),
        "recent_share": _mean(done[:, -10:], known[:, -10:]),
        "settled_share": _mean(done, settled),
        "settled_usual": settled_usual,
        "settled_spread": np.sqrt(_mean((levels - settled_usual[:, None]) ** 2, settled_done)),
        "settled_highest": settled_highest,
        "settled_percentile": _mean(levels < today, settled) + _mean(levels == today, settled) / 2,
        "days_above_settled": (levels[:, -10:] > settled_highest[:, None]).sum(axis=1),
        "usual_marks": _mean(marks, done),
        "settled_marks": _mean(marks, settled_done),
        "marks_rise": _mean(marks[:, -6:], known[:, -6:]) - _mean(marks, settled),
        "settled_hours": _mean(hours, settled_done),
        "usual_size": _mean(sizes, done),
        **{f"rise_{days}": rise for days, rise in _rises(levels, settled, (2, 6, 20)).items()},
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}


def _lead_up(keys: pl.DataFrame, timeline: Timeline, spans: Spans) -> dict[str, Floats]:
    parts: dict[str, list[Floats]] = {}
    for rows in np.array_split(np.arange(len(spans.end)), len(spans.end) // _ROWS_AT_ONCE + 1):
        for name in LEAD_UP:
            levels = timeline.levels(spans[rows], np.full(len(rows), NUMBER[name]))
            for days, rise in _rises(levels, _settled(levels >= 0, spans[rows]), RISE_DAYS).items():
                parts.setdefault(f"{name}_rise_{days}", []).append(rise)
    columns = {name: np.concatenate(rises) for name, rises in parts.items()}
    for name in NEW_REGULARS:
        for days, visits in zip(NEW_DAYS, timeline.unsettled_visits(keys, spans, NUMBER[name], NEW_DAYS), strict=True):
            columns[f"{name}_new_{days}"] = (visits / days).astype(np.float32)
    return columns


def _settled(known: np.ndarray, spans: Spans) -> np.ndarray:
    return np.asarray(known & (np.arange(WINDOW_DAYS, 0, -1) > (spans.end - spans.middle)[:, None]))


def _rises(levels: Floats, settled: np.ndarray, lengths: tuple[int, ...]) -> dict[int, Floats]:
    """The mean level of the last days less that of the settled ones; 0 where either is unknown."""
    before, comparable = _mean(levels, settled), settled.any(axis=1)
    rises = {}
    for days in lengths:
        recent = levels[:, -days:]
        rises[days] = (_mean(recent, recent >= 0) - before) * (comparable & (recent >= 0).any(axis=1))
    return rises


def _mean(values: np.ndarray, where: np.ndarray) -> Floats:
    total = (values * where).sum(axis=1, dtype=np.float32)
    return np.asarray(total / np.maximum(np.count_nonzero(where, axis=1), 1), np.float32)
