"""What an export's events add up to: for each behaviour, and for each file."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl
from pydantic import BaseModel

from feditd.alerts.investigation.bursts import total_size
from feditd.dates import DAY_S
from feditd.stream.archive.touched import spelled_path
from feditd.stream.days.classifier import ARCHIVED
from feditd.stream.days.evidence import count_behaviours, shows
from feditd.stream.events import ACTIONS

TOTALLED_FIELDS = ("second", "behaviours", "action", "size", "target", "failed", "attachments")

_ON_FILES = [
    name for name in ACTIONS if name.startswith("file_") or name in ("download", "upload", "share", "print", "sync")
]
_DONE = ~pl.col("failed").fill_null(False)
_SAME = ("behaviours", "action", "file", "done")


class Total(BaseModel):
    """What failed or was blocked counts in `events` and `failed` alone."""

    events: int
    failed: int
    files: int  # distinct ones
    attachments: int
    bytes: int | None  # none if no event has a size
    without_size: int  # events on files


class Totals(NamedTuple):
    of_files: Total  # of the events on files
    by_behaviour: dict[str, Total]
    files: pl.DataFrame  # `action`, `target`, `events`, the largest `size`, and the `first` and `last` time


def add_up(parts: Iterable[pl.DataFrame]) -> Totals:
    groups = pl.concat(map(_grouped, itertools.chain([ARCHIVED.to_frame()], parts)))
    behaviours = count_behaviours(groups["behaviours", "events"].rows())
    files = groups.filter("done", pl.col("file").is_not_null()).group_by("action", "file")
    listed = files.agg(pl.min("target", "first"), pl.sum("events"), pl.max("last"), size=pl.max("largest"))
    return Totals(
        _total(groups.filter(pl.col("action").is_in(_ON_FILES))),
        {name: _total(groups.filter(shows([name]))) for name in behaviours},
        listed.sort("first", "file", "action")["action", "target", "events", "size", "first", "last"],
    )


def _grouped(events: pl.DataFrame) -> pl.DataFrame:
    on_file = pl.col("action").is_in(_ON_FILES)
    when = pl.from_epoch(pl.col("day").cast(pl.Int64) * DAY_S + pl.col("second"))
    events = events.with_columns(file=pl.when(on_file).then(spelled_path(pl.col("target"))), done=_DONE)
    return events.group_by(_SAME).agg(
        pl.min("target"),
        pl.col("attachments").cast(pl.Int128).sum(),
        events=pl.len(),
        size=total_size(),
        largest=pl.max("size"),
        without_size=(on_file & pl.col("size").is_null()).sum(),
        first=when.min(),
        last=when.max(),
    )


def _total(groups: pl.DataFrame) -> Total:
    done = groups.filter("done").select(
        pl.sum("attachments", "without_size"), files=pl.col("file").drop_nulls().n_unique(), bytes=total_size()
    )
    counts = groups.select(pl.sum("events"), failed=pl.col("events").filter(~pl.col("done")).sum())
    return Total(**done.row(0, named=True), **counts.row(0, named=True))
