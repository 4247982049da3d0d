"""Bursts: runs of like events, each told in one line."""

from datetime import date
from typing import Any

import polars as pl
from jinja2.filters import do_filesizeformat
from pydantic import BaseModel

from feditd.alerts.investigation.unusual import MARKS
from feditd.dates import to_date
from feditd.stream.archive.touched import spelled_path
from feditd.stream.days.evidence import clock, count_behaviours
from feditd.stream.events import OUTCOME

FOLDED_FIELDS = ("second", "behaviours", "action", "size", "target", "failed", "blocked")
LIKE = ("day", "action", "outcome")  # what a burst's events have in common
LEAST_EVENTS = 4
LONGEST_PAUSE_S = 900

_LIBRARY = r"^([^/]+/(?:sites|teams|personal)/[^/]+/[^/]+)/"  # in SharePoint and OneDrive
_PLACES = {"library": "libraries", "site": "sites", "folder": "folders", "place": "places"}
# What an action's events are called, and how they relate to their places.
_WORDS = {
    "download": ("downloads", "from"),
    "upload": ("uploads", "to"),
    "paste": ("pastes", "to"),
    "web_visit": ("visits", "to"),
    "file_read": ("file reads", "in"),
    "file_write": ("file writes", "in"),
    "file_delete": ("file deletions", "in"),
    "file_copy": ("file copies", "in"),
    "sync": ("files synchronised", "from"),
    "print": ("print jobs", ""),
    "search": ("searches", ""),
    "share": ("shares", "from"),
    "mail_send": ("mails sent", ""),
    "mail_read": ("mails read", ""),
    "logon": ("logons", ""),
    "logoff": ("logoffs", ""),
    "mfa": ("second factors", ""),
    "process_start": ("program starts", ""),
}


class Burst(BaseModel):
    day: date
    time: str  # of its first event
    end: str
    action: str
    outcome: str  # "success", "failure" or "blocked"
    count: int
    size: int | None  # of the events that have one
    behaviours: dict[str, int]
    unusual: dict[str, int]  # how many of its events have each mark
    text: str


def to_fold(events: pl.DataFrame) -> pl.DataFrame:
    """Keep what folding needs of events with `FOLDED_FIELDS`, in a few bytes each. Any marks stay."""
    path, target = pl.col("path"), pl.col("target")
    is_site = target.str.contains("://", literal=True) | pl.col("action").is_in(["web_visit", "paste"])
    places = {
        "library": path.str.extract(_LIBRARY),
        "site": pl.when(is_site).then(path.str.split("/").list.first()),
        "folder": path.str.extract(r"^(.+)/"),
    }
    placed = events.with_columns(path=spelled_path(target)).with_columns(**places)
    kind = pl.coalesce(pl.when(pl.col(name).is_not_null()).then(pl.lit(name, pl.Enum([*_PLACES]))) for name in places)
    return placed.select(
        *("day", "second", "action", "behaviours", "size", *(name for name in MARKS if name in events)),
        outcome=OUTCOME.fill_null("success"),
        place=pl.when(kind.is_not_null()).then(pl.coalesce(list(places)).hash()),
        kind=kind,
    )


def fold(events: pl.DataFrame) -> tuple[list[Burst], pl.DataFrame]:
    """Return the bursts among whole days of `to_fold`, in time order, and the events that are in none."""
    changed = pl.any_horizontal(pl.col(name) != pl.col(name).shift() for name in LIKE)
    starts = (changed | (pl.col("second").diff() > LONGEST_PAUSE_S)).fill_null(True)
    events = events.sort(*LIKE, "second").with_columns(run=starts.cum_sum())
    is_folded = events.select(pl.len().over("run") >= LEAST_EVENTS).to_series()
    folded = events.filter(is_folded)
    runs = folded.group_by("run").agg(
        *(pl.first(name) for name in LIKE),
        *(pl.sum(name) for name in MARKS if name in events),
        first=pl.min("second"),
        last=pl.max("second"),
        count=pl.len(),
        size=total_size(),
        places=pl.col("place").drop_nulls().n_unique(),
        kinds=pl.col("kind").drop_nulls().unique(),
    )
    shown = folded.group_by("run", "behaviours").len().rows_by_key("run")
    bursts = [_burst(run, shown[run["run"]]) for run in runs.sort("day", "first", *LIKE[1:]).iter_rows(named=True)]
    return bursts, events.filter(~is_folded)


def total_size() -> pl.Expr:
    """The sum, which is null if no event has a size. Sizes come from logs, so 64 bits may not hold it."""
    return pl.when(pl.col("size").count() > 0).then(pl.col("size").cast(pl.Int128).sum())


def action_words(action: str) -> str:
    return _WORDS.get(action, (f"{action.replace('_', ' ')} events",))[0]


def _burst(run: dict[str, Any], shown: list[tuple[bytes, int]]) -> Burst:
    start, end, action = clock(run["first"]), clock(run["last"]), run["action"]
    outcome = {"success": "", "failure": "failed ", "blocked": "blocked "}[run["outcome"]]
    text = f"{run['count']:,} {outcome}{action_words(action)}"
    if run["places"] and (relation := _WORDS.get(action, ("", ""))[1]):
        kind = run["kinds"][0] if len(run["kinds"]) == 1 else "place"
        text += f" {relation} {run['places']:,} {kind if run['places'] == 1 else _PLACES[kind]}"
    text += f", {do_filesizeformat(run['size'])}" if run["size"] else ""
    text += f", at {start[:5]}" if start[:5] == end[:5] else f", {start[:5]} to {end[:5]}"
    return Burst(
        **{name: run[name] for name in ("action", "outcome", "count", "size")},
        day=to_date(run["day"]),
        time=start,
        end=end,
        behaviours=count_behaviours(shown),
        unusual={name: run[name] for name in MARKS if run.get(name)},
        text=text,
    )
