"""Closing days into the archive, and rebuilding hot state from it."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import polars as pl

from feditd.errors import StaleOwnerError
from feditd.storage.database import in_chunks
from feditd.stream.archive import Checkpoint
from feditd.stream.baselines import Baselines
from feditd.stream.peers import HORIZON_DAYS, Tally, add_tallies, tally
from feditd.stream.records import (
    DayKey,
    DayRecord,
    Progress,
    decode_day,
    decode_owed,
    decode_position,
    encode,
    hot_key,
    key_frame,
    pack_tallies,
    parse_hot_key,
    person_frame,
    unpack_days,
)
from feditd.stream.shard import PROGRESS, Shard
from feditd.stream.state import Table
from feditd.stream.urgency import pack_routines

_EVER = 1 << 20
_PEOPLE_AT_ONCE = 250


def take_checkpoint(shard: Shard, token: int, progress: Progress, close_through: int, now: float) -> Progress:
    """Archive every day that changed, then drop those up to `close_through` from hot state into their baselines.

    If the process dies between the two, the checkpoint numbers differ and the next owner rebuilds.
    """
    state, number, read_from = shard.state, shard.number, progress
    hot = {parse_hot_key(name): data for name, data in state.read_all(number, "days").items()}
    records = {key: decode_day(data) for key, data in hot.items()}
    changed = [key for key, record in records.items() if record.revision > progress.checkpoint_revision]
    evidence = shard.fetch("evidence", changed)
    positions = state.read_all(number, "positions")
    expired = {origin for origin, data in positions.items() if (decode_position(data).expires or now) < now}
    progress = msgspec.structs.replace(
        progress,
        checkpoint=progress.checkpoint + 1,
        checkpoint_revision=progress.revision,
        closed_through=max(close_through, progress.closed_through),
    )
    kept = {origin: data for origin, data in positions.items() if origin not in expired}
    checkpoint = Checkpoint(progress, kept, _all_owed(shard), state.read_all(number, "tallies"))
    if shard.progress() != read_from:
        raise StaleOwnerError(f"shard {number} changed hands, or lost its state, while it was being read")
    with shard.archive.database.write() as connection:
        shard.archive.mark(connection, number, token, checkpoint)
        shard.archive.store(connection, number, {k: (hot[k], e) for k, e in zip(changed, evidence, strict=True)})

    closed = {key: record for key, record in records.items() if key[1] <= progress.closed_through}
    pasts = _packed(_baselines_with(shard, closed))
    still_open = _open_by_person(records.keys() - closed.keys())
    gone = dict.fromkeys(map(hot_key, closed))
    state.commit(
        number,
        token,
        {
            "progress": {PROGRESS: encode(progress)},
            "positions": dict.fromkeys(expired),
            "days": gone,
            "evidence": gone,
            "open": {name: still_open.get(name) for name in pasts["baselines"]},
            **pasts,
        },
    )
    return progress


def _baselines_with(shard: Shard, closed: Mapping[DayKey, DayRecord]) -> Iterator[tuple[pl.DataFrame, Baselines]]:
    """Some people at a time, since baselines are many times as large once unpacked."""
    by_person = [list(keys) for _, keys in itertools.groupby(sorted(closed), lambda key: key[0])]
    for some in in_chunks(by_person, _PEOPLE_AT_ONCE):
        keys = list(itertools.chain(*some))
        people = person_frame(theirs[0][0] for theirs in some)
        names = people["person"].cast(pl.String).to_list()
        stored = Baselines.unpack(people, shard.state.read(shard.number, "baselines", names))
        added = Baselines.of(unpack_days(key_frame(keys), [closed[key] for key in keys]))
        yield people, stored.updated(added)


def _packed(parts: Iterable[tuple[pl.DataFrame, Baselines]]) -> dict[Table, dict[str, bytes]]:
    tables: dict[Table, dict[str, bytes]] = {"baselines": {}, "routines": {}}
    for people, baselines in parts:
        names = people["person"].cast(pl.String).to_list()
        tables["baselines"] |= zip(names, baselines.pack(people), strict=True)
        tables["routines"] |= zip(names, pack_routines(baselines, people), strict=True)
    return tables


def rebuild(shard: Shard, token: int, checkpoint: Checkpoint) -> None:
    """Replace the shard's hot state, all at once, with what the archive holds."""
    through, recount = checkpoint.progress.closed_through, checkpoint.tallies is None
    tallies: dict[int, Tally] = {}
    still_open: dict[DayKey, bytes] = {}

    def closed() -> Iterator[tuple[pl.DataFrame, Baselines]]:
        for some in shard.archive.everyone(shard.number, _PEOPLE_AT_ONCE):
            records = shard.archive.lately(some, through, _EVER if recount else HORIZON_DAYS)
            keys = key_frame(records)
            days = unpack_days(keys, list(records.values()))
            if recount:
                tallies.update(add_tallies(tallies, tally(days)))
            still_open.update({key: encode(record) for key, record in records.items() if key[1] > through})
            yield person_frame(some), Baselines.of(days.only(keys.filter(pl.col("day") <= through)))

    pasts = _packed(closed())
    writes: dict[Table, Mapping[str, bytes]] = {
        "progress": {PROGRESS: encode(checkpoint.progress)},
        "positions": checkpoint.positions,
        "owed": checkpoint.owed,
        "days": {hot_key(key): data for key, data in still_open.items()},
        "open": _open_by_person(still_open),
        **pasts,
        "tallies": checkpoint.tallies or pack_tallies(tallies),
    }
    shard.state.commit(shard.number, token, writes, replace=True)


def _all_owed(shard: Shard) -> dict[str, bytes]:
    owed = shard.state.read_all(shard.number, "owed")
    for name, data in shard.state.read_all(shard.number, "owed_soon").items():
        owed[name] = encode(decode_owed(data) | decode_owed(owed.get(name, data)))
    return owed


def _open_by_person(keys: Iterable[DayKey]) -> dict[str, bytes]:
    days: dict[str, list[int]] = {}
    for person, day in keys:
        days.setdefault(str(person), []).append(day)
    return {name: encode(theirs) for name, theirs in days.items()}
