"""What becomes of some people's days when their archived events are counted again. Nothing here changes a day.

A day is counted again only if the archive has all its events. Any other day stays as it is, apart from events that
move into it from a neighbouring date.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl
import sqlalchemy as sa

from feditd.stream.archive.chunks import Chunk
from feditd.stream.archive.events import CHUNK_HEADS, EventArchive, chunks, in_portions
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import KEY
from feditd.stream.sequencer.fold import count_into, keys_of
from feditd.stream.sequencer.frames import MOST_DAYS_MOVED
from feditd.stream.sequencer.intake import Intake
from feditd.stream.state.archive import Archive
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import DayKey, DayRecord


@dataclass
class Recount:
    old: dict[DayKey, DayRecord] = field(default_factory=dict)  # those that are replaced or deleted
    new: dict[DayKey, DayRecord] = field(default_factory=dict)
    handed_over: dict[DayKey, DayRecord] = field(default_factory=dict)  # to the people whose accounts those are now
    moves: set[tuple[int, int, int]] = field(default_factory=set)  # a person, an event's old date and its new one
    stored_at: dict[DayKey, float] = field(default_factory=dict)
    old_chunks: list[int] = field(default_factory=list)
    new_chunks: list[Chunk] = field(default_factory=list)


def recount(people: Sequence[int], archive: Archive, events: EventArchive, intake: Intake) -> Recount:
    """Raises `BrokenSealError` for a damaged chunk."""
    with archive.database.read() as connection:
        query = CHUNK_HEADS.where(chunks.c.person.in_(people)).order_by(chunks.c.person, chunks.c.day, chunks.c.id)
        heads = connection.execute(query).all()
    dates = [head.day for head in heads] or [0]
    stored = archive.between(people, min(dates) - MOST_DAYS_MOVED, max(dates) + MOST_DAYS_MOVED)
    cells = unpack_readable(stored)[0].cells
    totals = cells.group_by(*KEY).agg(pl.col("count").cast(pl.Int64).sum(), pl.max("live"))
    whole, live = _whole_days(heads, stored, totals), totals.filter(pl.col("live") > 0)
    found = Recount({key: stored.pop(key) for key in whole})
    for ids in in_portions(head for head in heads if (head.person, head.day) in whole):
        classified = _classify_again(events.load(ids), live, intake)
        own, others = (classified.filter((pl.col("person") == pl.col("old_person")) == same) for same in (True, False))
        for key in stored.keys() & set(keys_of(own).iter_rows()):
            found.new[key] = found.old[key] = stored.pop(key)
        found.moves.update(own["person", "old_day", "day"].unique().iter_rows())
        for person, day, at in classified.group_by(*KEY).agg(pl.max("stored_at")).iter_rows():
            found.stored_at[person, day] = max(at, found.stored_at.get((person, day), at))
        found.old_chunks += ids
        found.new_chunks += events.sealed(pl.concat([_count(own, found.new), _count(others, found.handed_over)]))
    return found


def _whole_days(heads: Sequence[sa.Row[Any]], stored: Mapping[DayKey, DayRecord], totals: pl.DataFrame) -> set[DayKey]:
    """Return the days whose archived events show as many behaviours as were counted, or whose counts are damaged."""
    counted = {(person, day): count for person, day, count, _ in totals.iter_rows()}
    whole = set()
    for key, theirs in itertools.groupby(heads, lambda head: (head.person, head.day)):
        shown = [head.behaviours for head in theirs]
        if key in stored and None not in shown and counted.get(key, sum(shown)) == sum(shown):
            whole.add(key)
    return whole


def _classify_again(events: pl.DataFrame, live: pl.DataFrame, intake: Intake) -> pl.DataFrame:
    """Leave out the events of erased accounts, and those that were archived twice, once for each of two people."""
    numbered = events.with_columns(line=pl.int_range(pl.len(), dtype=pl.Int64))
    classified = intake.classify(numbered, live=pl.Series(find(events, live, KEY) >= 0))
    classified = classified.with_columns(events["stored_at"], old_person=events["person"], old_day=events["day"])
    is_first = pl.col("fingerprint").is_null() | pl.struct("person", "fingerprint", "time").is_first_distinct()
    return classified.filter(is_first, pl.col("person").is_in(list(intake.people.seals(set(classified["person"])))))


def _count(classified: pl.DataFrame, records: dict[DayKey, DayRecord]) -> pl.DataFrame:
    """Count events into `records`. One that repeats an id on its new date stays archived, but shows no behaviour."""
    keys = keys_of(classified)
    counted = count_into(keys, [records.get(key, DayRecord()) for key in keys.iter_rows()], classified)
    records.update(zip(keys.iter_rows(), counted.records, strict=True))
    is_counted = pl.col("position").is_in(counted.events["position"].implode())
    return classified.with_columns(pl.when(is_counted).then("behaviours").otherwise(pl.lit(b"")))
