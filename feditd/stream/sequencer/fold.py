"""What a batch of acts changes in a shard's hot state. Nothing here writes."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from feditd.storage.encryption import Seal
from feditd.stream.baselines.peers import add_site_counts, count_site
from feditd.stream.columnar.grouping import Runs, ordered
from feditd.stream.columnar.packing import pack, unpack
from feditd.stream.days.classifier import first_deliveries
from feditd.stream.days.days import KEY, Days
from feditd.stream.days.evidence import Evidence, merge_evidence, select_evidence
from feditd.stream.sequencer.frames import MOST_DAYS_MOVED
from feditd.stream.sequencer.priority import changes
from feditd.stream.state.base import Table, Writes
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
    open_evidence,
    pack_days,
    pack_site_counts,
    seal_evidence,
    unpack_days,
    unpack_site_counts,
)
from feditd.stream.state.shard import Shard

REMEMBERED_IDS = 100_000  # for each day of each person
_FINGERPRINT = np.dtype([("fingerprint", "<u8")])


def fold(
    shard: Shard, classified: pl.DataFrame, progress: Progress, seals: Mapping[int, Seal], since: float
) -> tuple[Writes, int]:
    """Return the writes that count `classified`, and how many acts were not repeats of an id."""
    if classified["former_days"].max():
        classified = _unseen_on_former_days(shard, classified)
    keys = Runs(ordered(classified[KEY.names()], KEY), KEY).table()
    pairs: list[DayKey] = keys.rows()
    names = list(map(hot_key, pairs))
    hot = shard.state.read(shard.number, "days", names)
    opening = [pair for pair, data in zip(pairs, hot, strict=True) if data is None]
    late = shard.archive.fetch([pair for pair in opening if pair[1] <= progress.closed_through])
    stored = [data or late.get(pair) for pair, data in zip(pairs, hot, strict=True)]
    records = [decode_day(data) if data else DayRecord() for data in stored]

    classified = _unseen(classified, unpack(keys, [record.fingerprints for record in records], _FINGERPRINT))
    if classified.is_empty():
        return {}, 0
    before = unpack_days(keys, records)
    after = Days.fold(classified, before)
    fingerprints = pack(keys, classified[[*KEY, "fingerprint"]].drop_nulls(), _FINGERPRINT)
    days = {}
    for name, old, new, seen in zip(names, records, pack_days(keys, after), fingerprints, strict=True):
        new.fingerprints = (old.fingerprints + seen)[-REMEMBERED_IDS * _FINGERPRINT.itemsize :]
        new.revision = progress.revision
        days[name] = encode(new)
    changed = changes(before, after, partial(shard.state.read, shard.number, "routines"))

    return {
        "days": days,
        "open": _opened(shard, opening),
        "tallies": _site_counts(shard, before, after),
        "evidence": _evidence(shard, select_evidence(classified, before), seals),
        **_pending(shard, changed, progress.revision, since),
    }, classified.height


def _unseen(classified: pl.DataFrame, remembered: pl.DataFrame) -> pl.DataFrame:
    classified = first_deliveries(classified)
    remembered = remembered.filter(pl.col("fingerprint").is_in(classified["fingerprint"].drop_nulls().implode()))
    return (
        classified.join(remembered, on=remembered.columns, how="anti", maintain_order="left")
        if remembered.height
        else classified
    )


def _unseen_on_former_days(shard: Shard, classified: pl.DataFrame) -> pl.DataFrame:
    """Drop the acts that were counted on another date, before a time zone was changed."""
    numbered = classified.select(*KEY, "fingerprint", "former_days").with_row_index("act")
    former = pl.concat(
        numbered.filter(pl.col("former_days") & (1 << bit) > 0).with_columns(pl.col("day") + bit - MOST_DAYS_MOVED)
        for bit in range(2 * MOST_DAYS_MOVED + 1)
    )
    keys = former[KEY.names()].unique()
    stored = [decode_day(data).fingerprints if data else b"" for data in shard.fetch("days", keys.rows())]
    repeats = former.join(unpack(keys, stored, _FINGERPRINT), on=[*KEY, "fingerprint"], how="semi")
    return classified.filter(~numbered["act"].is_in(repeats["act"].implode()))


def _opened(shard: Shard, opening: list[DayKey]) -> dict[str, bytes]:
    new: dict[str, list[int]] = {}
    for person, day in opening:
        new.setdefault(str(person), []).append(day)
    stored = shard.state.read(shard.number, "open", list(new))
    return {name: encode((decode_open(old) if old else []) + new[name]) for name, old in zip(new, stored, strict=True)}


def _site_counts(shard: Shard, before: Days, after: Days) -> dict[str, bytes]:
    now = count_site(after)
    names = [str(day) for day in now]
    stored = unpack_site_counts(zip(names, shard.state.read(shard.number, "tallies", names), strict=True))
    return pack_site_counts(add_site_counts(stored, now, {day: -row for day, row in count_site(before).items()}))


def _evidence(shard: Shard, found: dict[DayKey, list[Evidence]], seals: Mapping[int, Seal]) -> dict[str, bytes]:
    sealed = {}
    for (pair, new), old in zip(found.items(), shard.fetch("evidence", list(found)), strict=True):
        seal = seals[pair[0]]
        sealed[hot_key(pair)] = seal_evidence(seal, merge_evidence(open_evidence(seal, old), new))
    return sealed


def _pending(shard: Shard, spans: pl.DataFrame, revision: int, since: float) -> dict[Table, dict[str, bytes]]:
    writes: dict[Table, dict[str, bytes]] = {}
    tables: dict[Table, bool] = {"owed": False, "owed_soon": True}
    for table, soon in tables.items():
        rows = spans.filter((spans["urgency"] > 0) == soon)
        names = rows["person"].cast(pl.String).to_list()
        changes = (Pending(first, last, revision, since, urgency) for _, first, last, urgency in rows.iter_rows())
        stored = zip(names, changes, shard.state.read(shard.number, table, names), strict=True)
        writes[table] = {name: encode(span | decode_pending(old) if old else span) for name, span, old in stored}
    return writes
