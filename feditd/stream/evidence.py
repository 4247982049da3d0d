"""The few events that a day keeps as they were, to show an analyst: the earliest of each behaviour."""

import time
from collections.abc import Collection
from typing import cast

import polars as pl

from feditd.stream.acts import EVIDENCE_TEXT
from feditd.stream.behaviours import BEHAVIOURS
from feditd.stream.days import KEY, behaviours_shown, keep_first

EVENTS_KEPT = 3

# Behaviour, second of the day, action, size, then `EVIDENCE_TEXT` with "" for what the event lacks.
Evidence = tuple[int, int, str, int, str, str, str, str]
FIELDS = ("behaviour", "second", "action", "size", *EVIDENCE_TEXT)


def select_evidence(acts: pl.DataFrame, wanted: pl.DataFrame | None = None) -> dict[tuple[int, int], list[Evidence]]:
    """Return the evidence in `acts` by person and day; only for the `person`, `day` and `behaviour` in `wanted`."""
    group = [*KEY, "behaviour"]
    rows = acts.join(behaviours_shown(acts), on="behaviours")
    if wanted is not None:
        rows = rows.join(wanted, on=group, how="semi")
    rows = rows.with_columns(pl.col("action").cast(pl.String), pl.col(EVIDENCE_TEXT).fill_null(""))
    rows = keep_first(rows.select(*KEY, *FIELDS).sort(pl.all()), group, EVENTS_KEPT)
    found: dict[tuple[int, int], list[Evidence]] = {}
    for row in rows.iter_rows():
        found.setdefault(row[:2], []).append(row[2:])
    return found


def merge_evidence(*parts: list[Evidence]) -> list[Evidence]:
    rows = sorted(row for part in parts for row in part)
    return [row for at, row in enumerate(rows) if at < EVENTS_KEPT or rows[at - EVENTS_KEPT][0] != row[0]]


def describe(evidence: list[Evidence], behaviours: Collection[str] | None = None) -> list[dict[str, object]]:
    """Spell out the evidence, or that for some `behaviours`, in time order and with each event once."""
    events: dict[tuple[object, ...], list[str]] = {}
    for row in sorted(evidence, key=lambda row: row[1:]):
        if behaviours is None or BEHAVIOURS[row[0]].name in behaviours:
            events.setdefault(row[1:], []).append(BEHAVIOURS[row[0]].name)
    return [
        {"time": time.strftime("%H:%M:%S", time.gmtime(cast(int, event[0]))), "behaviours": list(dict.fromkeys(shown))}
        | {name: value for name, value in zip(FIELDS[2:], event[1:], strict=True) if value}
        for event, shown in events.items()
    ]
