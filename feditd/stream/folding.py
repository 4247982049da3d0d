"""What a batch of acts changes in a shard's hot state. Nothing here writes."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from feditd.storage.keys import Seal
from feditd.stream.acts import first_deliveries
from feditd.stream.behaviours import NUMBER
from feditd.stream.days import KEY, Days
from feditd.stream.evidence import EVENTS_KEPT, merge_evidence, select_evidence
from feditd.stream.packing import pack, unpack
from feditd.stream.peers import add_tallies, tally
from feditd.stream.records import (
    DayKey,
    DayRecord,
    Owed,
    Progress,
    decode_day,
    decode_open,
    decode_owed,
    encode,
    hot_key,
    open_evidence,
    pack_days,
    pack_tallies,
    seal_evidence,
    unpack_days,
    unpack_tallies,
)
from feditd.stream.shard import Shard
from feditd.stream.state import Table, Writes

REMEMBERED_IDS = 100_000  # for each day of each person
_FINGERPRINT = np.dtype([("fingerprint", "<u8")])

# A few more of these rarely move a score.
_ROUTINE = (
    *("logoff", "mfa", "drive_removed", "process_start", "file_read", "file_write"),
    *("web_visit", "web_webmail", "mail_internal", "mail_outside", "mail_attachment", "mail_read"),
)
_FEW = 32


def fold(
    shard: Shard, acts: pl.DataFrame, progress: Progress, seals: Mapping[int, Seal], since: float
) -> tuple[Writes, int]:
    """Return the writes that count `acts`, and how many acts were not repeats of an id."""
    keys = acts.select(*KEY).unique()
    pairs: list[DayKey] = keys.rows()
    hot = shard.state.read(shard.number, "days", [hot_key(pair) for pair in pairs])
    opening = [pair for pair, data in zip(pairs, hot, strict=True) if data is None]
    late = shard.archive.fetch([pair for pair in opening if pair[1] <= progress.closed_through])
    stored = [data or late.get(pair) for pair, data in zip(pairs, hot, strict=True)]
    records = [decode_day(data) if data else DayRecord() for data in stored]

    acts = _unseen(acts, unpack(keys, [record.fingerprints for record in records], _FINGERPRINT))
    if acts.is_empty():
        return {}, 0
    before, added = unpack_days(keys, records), Days.fold(acts)
    after = Days.merge([before, added])
    fingerprints = pack(keys, acts.drop_nulls("fingerprint").select(*KEY, "fingerprint"), _FINGERPRINT)
    days = {}
    for pair, old, new, seen in zip(pairs, records, pack_days(keys, after), fingerprints, strict=True):
        new.fingerprints = (old.fingerprints + seen)[-REMEMBERED_IDS * _FINGERPRINT.itemsize :]
        new.revision = progress.revision
        days[hot_key(pair)] = encode(new)

    changes = _changes(before, added)
    return {
        "days": days,
        "open": _opened(shard, opening),
        "tallies": _tallies(shard, before, after),
        "evidence": _evidence(shard, acts, changes, seals),
        **_owed(shard, changes, progress.revision, since),
    }, acts.height


def _unseen(acts: pl.DataFrame, remembered: pl.DataFrame) -> pl.DataFrame:
    acts = first_deliveries(acts)
    remembered = remembered.filter(pl.col("fingerprint").is_in(acts["fingerprint"].drop_nulls().implode()))
    return (
        acts.join(remembered, on=remembered.columns, how="anti", maintain_order="left") if remembered.height else acts
    )


def _changes(before: Days, added: Days) -> pl.DataFrame:
    """A row for each behaviour of each day that got more events."""
    group = [*KEY, "behaviour"]
    had = before.cells.group_by(group).agg(had=pl.col("count").sum(), latest=pl.col("last").max())
    got = added.cells.group_by(group).agg(got=pl.col("count").sum(), earliest=pl.col("first").min())
    marked = added.marks.join(before.marks, on=[*group, "mark"], how="anti").select(*group, marked=True).unique()
    return got.join(had, on=group, how="left").join(marked, on=group, how="left").fill_null(0).fill_null(False)


def _opened(shard: Shard, opening: list[DayKey]) -> dict[str, bytes]:
    new: dict[str, list[int]] = {}
    for person, day in opening:
        new.setdefault(str(person), []).append(day)
    stored = shard.state.read(shard.number, "open", list(new))
    return {name: encode((decode_open(old) if old else []) + new[name]) for name, old in zip(new, stored, strict=True)}


def _tallies(shard: Shard, before: Days, after: Days) -> dict[str, bytes]:
    now = tally(after)
    names = [str(day) for day in now]
    stored = unpack_tallies(zip(names, shard.state.read(shard.number, "tallies", names), strict=True))
    return pack_tallies(add_tallies(stored, now, {day: -row for day, row in tally(before).items()}))


def _evidence(shard: Shard, acts: pl.DataFrame, changes: pl.DataFrame, seals: Mapping[int, Seal]) -> dict[str, bytes]:
    may_change = changes.filter((pl.col("had") < EVENTS_KEPT) | (pl.col("earliest") <= pl.col("latest")))
    found = select_evidence(acts, may_change)
    sealed = {}
    for (pair, new), old in zip(found.items(), shard.fetch("evidence", list(found)), strict=True):
        seal = seals[pair[0]]
        sealed[hot_key(pair)] = seal_evidence(seal, merge_evidence(open_evidence(seal, old), new))
    return sealed


def _owed(shard: Shard, changes: pl.DataFrame, revision: int, since: float) -> dict[Table, dict[str, bytes]]:
    """A change is pressing if a behaviour has a new mark or its count doubles; for a routine one, only past a few."""
    had, has = pl.col("had"), pl.col("had") + pl.col("got")
    doubled = has.bitwise_leading_zeros() < had.bitwise_leading_zeros()
    routine = pl.col("behaviour").is_in([NUMBER[name] for name in _ROUTINE])
    pressing = pl.when(routine).then(doubled & (has >= _FEW)).otherwise(doubled | pl.col("marked"))
    people = changes.with_columns(pressing=pressing).group_by("person")
    spans = people.agg(first=pl.col("day").min(), last=pl.col("day").max(), pressing=pl.col("pressing").any())
    writes: dict[Table, dict[str, bytes]] = {}
    tables: dict[Table, bool] = {"owed": False, "owed_soon": True}
    for table, soon in tables.items():
        rows = spans.filter(pressing=soon).select(pl.col("person").cast(pl.String), "first", "last")
        stored = shard.state.read(shard.number, table, rows["person"].to_list())
        writes[table] = {
            name: encode(span | decode_owed(old) if old else span)
            for (name, first, last), old in zip(rows.iter_rows(), stored, strict=True)
            for span in [Owed(first, last, revision, since)]
        }
    return writes
