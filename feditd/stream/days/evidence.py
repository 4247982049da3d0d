"""Events as an analyst is shown them."""

import time
from collections.abc import Collection

import polars as pl

from feditd.stream.vocabulary.behaviours import BEHAVIOURS, NUMBER

FIELDS = ("action", "size", "id", "host", "address", "target")


def in_time_order(events: pl.DataFrame) -> pl.DataFrame:
    """The order within a second depends on the events alone, not on how they arrived."""
    return events.sort("day", "second", *FIELDS)


def showing(events: pl.DataFrame, behaviours: Collection[str]) -> pl.DataFrame:
    """Keep the events that show any of `behaviours`."""
    tests = (pl.col("behaviours").bin.contains(bytes([NUMBER[name]])) for name in behaviours)
    return events.filter(pl.any_horizontal(False, *tests))


def describe(events: pl.DataFrame) -> list[dict[str, object]]:
    """Spell out events, each without the fields that it lacks."""
    return [
        {"time": time.strftime("%H:%M:%S", time.gmtime(second)), "behaviours": [BEHAVIOURS[n].name for n in shown]}
        | {name: value for name, value in zip(FIELDS, fields, strict=True) if value}
        for second, shown, *fields in events["second", "behaviours", *FIELDS].iter_rows()
    ]
