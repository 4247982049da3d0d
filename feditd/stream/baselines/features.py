"""How days differ from their people's baselines. This is all that models, rules and explanations get to see."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.group_features import describe_group, describe_hours
from feditd.stream.baselines.object_features import describe_objects
from feditd.stream.baselines.peers import Peers
from feditd.stream.baselines.windows import LATEST, WINDOW_DAYS, Floats, Spans, Timeline, slices
from feditd.stream.columnar.grouping import Numbers, Runs, find, picked
from feditd.stream.days.days import KEY, Days
from feditd.stream.identity.hashed_values import match_short_hashes
from feditd.stream.vocabulary.behaviours import WITH_LEAD_UP

LEARNING_DAYS = 10  # with fewer earlier days, the peers' averages fill in for a person's own
UNUSUAL_HOUR_SHARE = 0.1  # an hour is outside a person's hours if fewer of their days had activity near it
OWN_VALUE_SHARE = 0.2  # a machine, address or site is a person's own if at least this share of their days had it

RISE_DAYS, NEW_DAYS = (6, 20, 40), (5, 25, 45)
_SEEN = ("row", "behaviour")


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
    """Compare each day with the days before it in `baselines`. No day's result depends on the others in `days`."""
    keys, baselines = days.keys().with_row_index("row"), Baselines(*(rows.rechunk() for rows in baselines.frames))
    values, earlier = match_short_hashes([days.hashed_values, baselines.hashed_values], ["person", "behaviour"])
    timeline = Timeline(Baselines(baselines.totals, earlier), peers)
    spans = timeline.spans(keys)
    depth = np.maximum(spans.depth, 1)
    dates = keys["day"].to_numpy()

    cells, values = _by_row(days.cells, keys), _by_row(values, keys)
    row = cells["row"].to_numpy()
    active = timeline.days_by_hour(spans)[row, cells["hour"].to_numpy()]
    hour_share = np.where(spans.depth[row] > 0, active / depth[row], 1)
    off_hours = cells["count"].to_numpy() * (hour_share < UNUSUAL_HOUR_SHARE)
    placed = cells.hstack([pl.Series("hour_share", hour_share), pl.Series("off_hours", off_hours)])
    runs, today = Runs(placed, _SEEN), _by_row(Baselines.of(days).totals, keys)
    seen = runs.table(count=np.add, off_hours=np.add, first=np.minimum, hour_share=np.minimum, last=np.maximum)
    seen = seen.hstack([pl.Series("hours", runs.lengths, pl.UInt32), today["marks"], today["size"]])
    seen = seen.hstack(_novelty(values, seen, timeline, spans))

    peer_share, peer_level = peers.usual(dates)
    row, behaviour = (seen[name].to_numpy().astype(np.int64) for name in _SEEN)
    counts, distinct = seen["count"].to_numpy(), seen["marks"].to_numpy()
    share, level = peer_share[row, behaviour], peer_level[row, behaviour]
    parts = [(spans[row[at]], behaviour[at], counts[at], distinct[at], share[at], level[at]) for at in slices(len(row))]
    habits = _joined([_habits(timeline, *part) for part in parts])

    habits |= describe_hours(cells, timeline, spans)
    habits |= describe_group(keys, cells, seen, peers, (share, level))
    touched = keys[row].select(*KEY, seen["behaviour"])
    seen = seen.hstack(describe_objects(days.objects, baselines.objects, touched, peers))

    whole = Runs(placed, ["row"]).table(live=np.maximum, hour_share=np.minimum, vocabulary=np.minimum)
    return Deviations(
        keys.select(
            *KEY,
            whole["live"] > 0,
            whole["hour_share"],
            whole["vocabulary"],
            depth=spans.depth,
            learning=spans.depth < LEARNING_DAYS,
            weekday_share=timeline.days_by_weekday(spans)[np.arange(len(dates)), dates % 7] / depth,
            **_lead_up(keys, timeline, spans),
        ),
        seen.hstack(pl.DataFrame(habits)),
        cells["row", "behaviour", "hour", "count", "first"],
    )


def _by_row(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    rows = rows.hstack([pl.Series("row", find(rows, keys, KEY).astype(np.uint32))])
    return rows if rows["row"].is_sorted() else rows[np.argsort(rows["row"].to_numpy(), kind="stable")]


def _joined(parts: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts], dtype=np.float32) for name in parts[0]}


def _novelty(values: pl.DataFrame, seen: pl.DataFrame, timeline: Timeline, spans: Spans) -> pl.DataFrame:
    """A row for each of `seen`. A day that may have had a value makes it less new, but does not show that it recurs."""
    spans = spans[values["row"].to_numpy()]
    earlier, settled = timeline.visits(values, spans)
    recent = earlier - settled
    unknown = timeline.unknown_visits(values["behaviour"].to_numpy(), values["hash"].to_numpy(), spans)
    earlier, settled = np.minimum(earlier + unknown[0], spans.depth), settled + unknown[1]
    count, runs = values["count"].to_numpy(), Runs(values, _SEEN)
    places = find(seen, runs.table(), _SEEN)
    columns = {
        "first_time": runs.reduce(np.add, count * (earlier == 0)),
        "not_own": runs.reduce(np.add, count * (earlier < OWN_VALUE_SHARE * spans.depth)),
        "unsettled": runs.reduce(np.add, count * (settled == 0)),
        "unsettled_marks": runs.reduce(np.add, (settled == 0).astype(np.uint32)),
        "growing": runs.reduce(np.maximum, recent * (settled == 0)),
        "rarity": runs.reduce(np.add, np.log((spans.depth / 2 + 1) / (settled + 0.5))),
        "lift": runs.reduce(np.maximum, np.log((recent + 1) / (settled + 1))),
    }
    share = np.append(runs.reduce(np.minimum, earlier / np.maximum(spans.depth, 1)), 1)[places]
    return pl.DataFrame({name: picked(column, places) for name, column in columns.items()} | {"mark_share": share})


def _habits(
    timeline: Timeline,
    spans: Spans,
    behaviours: Numbers,
    counts: Numbers,
    distinct_today: Numbers,
    peer_share: Floats,
    peer_level: Floats,
) -> dict[str, Floats]:
    levels = timeline.levels(spans, behaviours)
    distinct, sizes, hours = timeline.distinct_sizes_and_hours(spans, behaviours)
    today = np.log1p(counts.astype(np.float32))[:, None]
    known, did = _Among(levels >= 0), levels > 0
    done, settled = _Among(did), _settled(levels, spans)
    settled_done, settled_highest = _Among(done.where * settled.where), (levels * settled.where).max(axis=1, initial=0)
    below = ((levels < today).view(np.uint8) + (levels <= today)).astype(np.float32) / 2
    own = np.minimum(known.days / LEARNING_DAYS, 1)
    usual, settled_usual = done.mean(levels), settled_done.mean(levels)
    # Where nothing is known of the peers, the person's own days stand in for them, or else this one.
    share = known.mean(done.where)
    peer_share = np.where(np.isnan(peer_share), np.where(known.days > 0, share, 1), peer_share)
    peer_level = np.where(np.isnan(peer_level), np.where(done.days > 0, usual, today[:, 0]), peer_level)
    most_distinct = _most_distinct(distinct, distinct_today, levels, timeline.incomplete(spans, behaviours))
    latest = _Among(known.where[:, -6:])
    least_rise = latest.mean(distinct[:, -6:]) - settled.mean(most_distinct)
    most_rise = latest.mean(most_distinct[:, -6:]) - settled.mean(distinct)
    return {
        "known": known.days,
        "history": spans.depth.astype(np.float32),
        "share": own * share + (1 - own) * peer_share,
        "usual": own * usual + (1 - own) * peer_level,
        "spread": np.sqrt(done.mean(np.square(levels - usual[:, None]))),
        "highest": levels.max(axis=1, initial=0),
        "percentile": known.mean(below),
        "since_last": np.where(done.days > 0, did[:, ::-1].argmax(axis=1) + 1, WINDOW_DAYS + 1),
        "since_first": np.where(done.days > 0, WINDOW_DAYS - did.argmax(axis=1), 0),
        "streak": np.where(done.days < WINDOW_DAYS, did[:, ::-1].argmin(axis=1), WINDOW_DAYS),
        "recent_share": _Among(known.where[:, -10:]).mean(done.where[:, -10:]),
        "settled_share": settled.mean(done.where),
        "settled_usual": settled_usual,
        "settled_spread": np.sqrt(settled_done.mean(np.square(levels - settled_usual[:, None]))),
        "settled_highest": settled_highest,
        "settled_percentile": settled.mean(below),
        "days_above_settled": _Among(levels[:, -10:] > settled_highest[:, None]).days,
        "usual_marks": done.mean(most_distinct),
        "settled_marks": settled_done.mean(most_distinct),
        "marks_rise": np.clip(0, least_rise, most_rise),
        "settled_hours": settled_done.mean(hours),
        "usual_size": done.mean(sizes),
        **{f"rise_{days}": rise for days, rise in _rises(levels, settled, (2, 6, 20)).items()},
    }


def _most_distinct(kept: Floats, today: Numbers, levels: Floats, incomplete: np.ndarray) -> Floats:
    """A day that was cut short may have had as many values as the person's largest day, but at most one an event."""
    if not incomplete.any():
        return kept
    largest = np.maximum((kept * (levels > 0)).max(axis=1), today)[:, None]
    return np.where(incomplete, np.clip(np.rint(np.expm1(levels)), kept, largest), kept)


def _lead_up(keys: pl.DataFrame, timeline: Timeline, spans: Spans) -> dict[str, Floats]:
    def rises(spans: Spans) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for behaviour in WITH_LEAD_UP:
            levels = timeline.levels(spans, np.full(len(spans.end), behaviour.number))
            for days, rise in _rises(levels, _settled(levels, spans), RISE_DAYS).items():
                found[f"{behaviour.name}_rise_{days}"] = rise
        return found

    columns = _joined([rises(spans[at]) for at in slices(keys.height)])
    for behaviour in WITH_LEAD_UP:
        if behaviour.lead_up and behaviour.lead_up.new_objects:
            visits = timeline.unsettled_visits(keys, spans, behaviour.number, NEW_DAYS)
            for days, count in zip(NEW_DAYS, visits, strict=True):
                columns[f"{behaviour.name}_new_{days}"] = (count / days).astype(np.float32)
    return columns


class _Among:
    """Some of the days in each window."""

    def __init__(self, where: np.ndarray) -> None:
        self.where = where.astype(np.float32, copy=False)
        self.days: Floats = np.einsum("ij->i", self.where)

    def mean(self, values: np.ndarray) -> Floats:
        return np.asarray(np.einsum("ij,ij->i", values, self.where) / np.maximum(self.days, 1))


def _settled(levels: Floats, spans: Spans) -> _Among:
    return _Among((levels >= 0) & ~LATEST[spans.end - spans.middle])


def _rises(levels: Floats, settled: _Among, lengths: tuple[int, ...]) -> dict[int, Floats]:
    """The mean level of the last days less that of the settled ones; 0 where either is unknown."""
    before, rises = settled.mean(levels), {}
    for days in lengths:
        recent = _Among(levels[:, -days:] >= 0)
        rises[days] = (recent.mean(levels[:, -days:]) - before) * ((settled.days > 0) & (recent.days > 0))
    return rises
