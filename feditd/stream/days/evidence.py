"""The few events that a day keeps as they were, to show an analyst: the earliest of each behaviour."""

import itertools
import time
from collections.abc import Collection
from typing import cast

import numpy as np
import polars as pl

from feditd.stream.columnar.grouping import Runs, find, ordered, picked
from feditd.stream.days.classifier import EVIDENCE_TEXT
from feditd.stream.days.days import BY_BEHAVIOUR, KEY, Days, behaviours_shown
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

EVENTS_KEPT = 3

# Behaviour, second of the day, action, size, then `EVIDENCE_TEXT` with "" for what the event lacks.
Evidence = tuple[int, int, str, int, str, str, str, str]
FIELDS = ("behaviour", "second", "action", "size", *EVIDENCE_TEXT)


def select_evidence(classified: pl.DataFrame, before: Days | None = None) -> dict[tuple[int, int], list[Evidence]]:
    """Return the evidence in `classified` by person and day, less what comes after all that days `before` them kept."""
    shown = behaviours_shown(classified)
    if before is not None:
        shown = _early(shown, before.cells)
    shown = ordered(shown, [*BY_BEHAVIOUR, "second"])
    # Text only decides between events of the same second, so few need their text looked at.
    runs, second = Runs(shown, BY_BEHAVIOUR), shown["second"].to_numpy()
    shown = shown.filter(
        second <= np.repeat(second[runs.starts + runs.lengths.clip(max=EVENTS_KEPT) - 1], runs.lengths)
    )
    chosen = classified[list(FIELDS[2:])][shown["act"]]
    texts = (chosen[name].fill_null("") for name in EVIDENCE_TEXT)
    columns = shown["behaviour"], shown["second"], chosen["action"], chosen["size"], *texts
    rows = cast(list[Evidence], list(zip(*(column.to_list() for column in columns), strict=True)))
    days = Runs(shown, KEY)
    spans = zip(days.table().iter_rows(), days.starts.tolist(), days.lengths.tolist(), strict=True)
    return {key: merge_evidence(rows[start : start + length]) for key, start, length in spans}


def _early(shown: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Keep what is no later than the hour in which its behaviour's count reached `EVENTS_KEPT`."""
    runs, count = Runs(cells, BY_BEHAVIOUR), cells["count"].to_numpy()
    running = count.cumsum()
    running -= np.repeat((running - count)[runs.starts], runs.lengths)
    full = cells.filter((running >= EVENTS_KEPT) & (running - count < EVENTS_KEPT))
    places = find(shown, full, BY_BEHAVIOUR)
    return shown.filter((places < 0) | (shown["second"].to_numpy() <= picked(full["last"], places)))


def merge_evidence(*parts: list[Evidence]) -> list[Evidence]:
    rows = sorted(itertools.chain(*parts))
    later = zip(rows, rows[EVENTS_KEPT:], strict=False)
    return rows[:EVENTS_KEPT] + [row for earlier, row in later if earlier[0] != row[0]]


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
