"""What a batch of events changes in a shard's hot state. Nothing here writes."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from feditd.stream.archive.segments import Segments
from feditd.stream.baselines.peers import add_site_counts, count_site
from feditd.stream.columnar.grouping import Runs, ordered
from feditd.stream.columnar.packing import pack, unpack
from feditd.stream.days.classifier import first_deliveries
from feditd.stream.days.days import KEY, Days
from feditd.stream.rules.matcher import people_with_acts
from feditd.stream.rules.matches import count_matches
from feditd.stream.sequencer.frames import MOST_DAYS_MOVED
from feditd.stream.sequencer.priority import changes
from feditd.stream.state.base import PENDING, PENDING_URGENT, SITE_COUNTS, Table, Writes
from feditd.stream.state.records import (
    DayKey,
    DayRecord,
    Pending,
    Progress,
    decode_day,
    decode_open,
    decode_pending,
    encode,
    hot_key,
    pack_days,
    pack_site_counts,
    unpack_days,
    unpack_site_counts,
)
from feditd.stream.state.shard import Shard

REMEMBERED_IDS = 100_000  # for each day of each person
_FINGERPRINT = np.dtype([("fingerprint", "<u8")])


class Counted(NamedTuple):
    events: pl.DataFrame  # those that repeat no id
    before: Days
    after: Days
    records: list[DayRecord]


def fold(
    shard: Shard, classified: pl.DataFrame, progress: Progress, segments: Segments, since: float
) -> tuple[Writes, int]:
    """Return the writes that count and keep `classified`, and how many events were not repeats of an id."""
    if classified["former_days"].max():
        classified = _unseen_on_former_days(shard, classified)
    keys = keys_of(classified)
    pairs: list[DayKey] = keys.rows()
    names = list(map(hot_key, pairs))
    hot = shard.state.read(shard.number, "days", names)
    opening = [pair for pair, data in zip(pairs, hot, strict=True) if data is None]
    late = shard.archive.fetch([pair for pair in opening if pair[1] <= progress.closed_through])
    stored = [data or late.get(pair) for pair, data in zip(pairs, hot, strict=True)]
    counted, before, after, records = count_into(
        keys, [decode_day(data) if data else DayRecord() for data in stored], classified
    )
    if counted.is_empty():
        return {}, 0
    for record in records:
        record.revision = progress.revision
    changed = changes(before, after, partial(shard.state.read, shard.number, "routines"))
    changed = changed.with_columns(pl.col("urgency") + pl.col("person").is_in(people_with_acts(counted).implode()))
    return {
        "days": dict(zip(names, map(encode, records), strict=True)),
        "open": _opened(shard, opening),
        SITE_COUNTS: _site_counts(shard, before, after),
        **segments.write(counted, progress.revision),
        **_pending(shard, changed, progress.revision, since),
    }, counted.height


def keys_of(classified: pl.DataFrame) -> pl.DataFrame:
    return Runs(ordered(classified[KEY.names()], KEY), KEY).table()


def count_into(keys: pl.DataFrame, records: list[DayRecord], classified: pl.DataFrame) -> Counted:
    """Add events to their days, which are given as `keys` and a record for each."""
    classified = _unseen(classified, unpack(keys, [record.fingerprints for record in records], _FINGERPRINT))
    before = unpack_days(keys, records)
    after = Days.fold(classified, before)
    counted = pack_days(keys, after)
    count_matches(keys, records, counted, classified)
    fingerprints = pack(keys, classified[[*KEY, "fingerprint"]].drop_nulls(), _FINGERPRINT)
    for old, new, seen in zip(records, counted, fingerprints, strict=True):
        new.fingerprints = (old.fingerprints + seen)[-REMEMBERED_IDS * _FINGERPRINT.itemsize :]
    return Counted(classified, before, after, counted)


def _unseen(classified: pl.DataFrame, remembered: pl.DataFrame) -> pl.DataFrame:
    classified = first_deliveries(classified)
    remembered = remembered.filter(pl.col("fingerprint").is_in(classified["fingerprint"].drop_nulls().implode()))
    return (
        classified.join(remembered, on=remembered.columns, how="anti", maintain_order="left")
        if remembered.height
        else classified
    )


def _unseen_on_former_days(shard: Shard, classified: pl.DataFrame) -> pl.DataFrame:
    """Drop the events that were counted on another date, before a time zone was changed."""
    numbered = classified.select(*KEY, "fingerprint", "former_days").with_row_index("row")
    former = pl.concat(
        numbered.filter(pl.col("former_days") & (1 << bit) > 0).with_columns(pl.col("day") + bit - MOST_DAYS_MOVED)
        for bit in range(2 * MOST_DAYS_MOVED + 1)
    )
    keys = former[KEY.names()].unique()
    stored = [decode_day(data).fingerprints if data else b"" for data in shard.fetch(keys.rows())]
    repeats = former.join(unpack(keys, stored, _FINGERPRINT), on=[*KEY, "fingerprint"], how="semi")
    return classified.filter(~numbered["row"].is_in(repeats["row"].implode()))


def _opened(shard: Shard, opening: list[DayKey]) -> dict[str, bytes]:
    new: dict[str, list[int]] = {}
    for person, day in opening:
        new.setdefault(str(person), []).append(day)
    stored = shard.state.read(shard.number, "open", list(new))
    return {name: encode((decode_open(old) if old else []) + new[name]) for name, old in zip(new, stored, strict=True)}


def _site_counts(shard: Shard, before: Days, after: Days) -> dict[str, bytes]:
    now = count_site(after)
    names = [str(day) for day in now]
    stored = unpack_site_counts(zip(names, shard.state.read(shard.number, SITE_COUNTS, names), strict=True))
    return pack_site_counts(add_site_counts(stored, now, {day: -row for day, row in count_site(before).items()}))


def _pending(shard: Shard, spans: pl.DataFrame, revision: int, since: float) -> dict[Table, dict[str, bytes]]:
    writes: dict[Table, dict[str, bytes]] = {}
    tables: dict[Table, bool] = {PENDING: False, PENDING_URGENT: True}
    for table, soon in tables.items():
        rows = spans.filter((spans["urgency"] > 0) == soon)
        names = rows["person"].cast(pl.String).to_list()
        changes = (Pending(first, last, revision, since, urgency) for _, first, last, urgency in rows.iter_rows())
        stored = zip(names, changes, shard.state.read(shard.number, table, names), strict=True)
        writes[table] = {name: encode(span | decode_pending(old) if old else span) for name, span, old in stored}
    return writes
