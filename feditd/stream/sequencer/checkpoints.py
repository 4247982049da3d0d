"""Copying hot state to the archive, and rebuilding it from there."""

from dataclasses import dataclass

import msgspec
import polars as pl

from feditd.errors import StaleOwnerError
from feditd.prefetch import one_ahead
from feditd.stream.baselines.baselines import KEPT_DAYS, Baselines
from feditd.stream.baselines.peers import SiteCounts, add_site_counts, count_site
from feditd.stream.sequencer.closing import PEOPLE_AT_ONCE, open_by_person, pack_pasts
from feditd.stream.state.archive import Archive, Checkpoint
from feditd.stream.state.base import Table
from feditd.stream.state.records import (
    DayKey,
    Progress,
    decode_day,
    decode_pending,
    decode_position,
    encode,
    hot_key,
    key_frame,
    pack_site_counts,
    parse_hot_key,
    person_frame,
    unpack_days,
)
from feditd.stream.state.shard import PROGRESS, Shard

_EVER = 1 << 20


@dataclass(frozen=True)
class Draft:
    """The next checkpoint. It holds all that it needs, so counting can go on while it is stored."""

    checkpoint: Checkpoint
    changed: dict[DayKey, tuple[bytes, bytes | None]]  # each day's record and sealed evidence
    closed: list[DayKey]  # those in hot state
    expired: list[str]  # origins

    @staticmethod
    def read(shard: Shard, progress: Progress, close_through: int, now: float) -> "Draft":
        state, number = shard.state, shard.number
        hot = {parse_hot_key(name): data for name, data in state.read_all(number, "days").items()}
        changed = [key for key, data in hot.items() if decode_day(data).revision > progress.checkpoint_revision]
        evidence = shard.fetch("evidence", changed)
        positions = state.read_all(number, "positions")
        kept = {origin: data for origin, data in positions.items() if (decode_position(data).expires or now) >= now}
        reached = msgspec.structs.replace(
            progress,
            checkpoint=progress.checkpoint + 1,
            checkpoint_revision=progress.revision,
            closed_through=max(close_through, progress.closed_through),
        )
        checkpoint = Checkpoint(reached, kept, _all_pending(shard), state.read_all(number, "tallies"))
        if shard.progress() != progress:
            raise StaleOwnerError(f"shard {number} changed hands, or lost its state, while it was being read")
        return Draft(
            checkpoint,
            {key: (hot[key], sealed) for key, sealed in zip(changed, evidence, strict=True)},
            [key for key in hot if key[1] <= reached.closed_through],
            list(positions.keys() - kept.keys()),
        )

    def store(self, archive: Archive, shard: int, token: int) -> "Draft":
        """Raises `StaleOwnerError`."""
        with archive.database.write() as connection:
            archive.mark(connection, shard, token, self.checkpoint)
            archive.store(connection, shard, self.changed)
        return self


def restore_hot_state(shard: Shard, token: int, checkpoint: Checkpoint) -> None:
    """Replace the shard's hot state, all at once, with what the archive holds."""
    through, recount = checkpoint.progress.closed_through, checkpoint.site_counts is None
    site_counts: dict[int, SiteCounts] = {}
    writes: dict[Table, dict[str, bytes]] = {}
    still_open: dict[DayKey, bytes] = {}
    everyone, dates = shard.archive.everyone(shard.number, PEOPLE_AT_ONCE), _EVER if recount else KEPT_DAYS
    for some, records in one_ahead((some, shard.archive.lately(some, through, dates)) for some in everyone):
        keys = key_frame(records)
        days = unpack_days(keys, list(records.values()))
        if recount:
            site_counts = add_site_counts(site_counts, count_site(days))
        closed = Baselines.of(days.only(keys.filter(pl.col("day") <= through)))
        for table, entries in pack_pasts(closed, person_frame(some)).items():
            writes.setdefault(table, {}).update(entries)
        still_open |= {key: encode(record) for key, record in records.items() if key[1] > through}
    writes |= {
        "progress": {PROGRESS: encode(checkpoint.progress)},
        "positions": checkpoint.positions,
        "owed": checkpoint.pending,
        "days": {hot_key(key): data for key, data in still_open.items()},
        "open": open_by_person(still_open),
        "tallies": checkpoint.site_counts or pack_site_counts(site_counts),
    }
    shard.state.commit(shard.number, token, writes, replace=True)


def _all_pending(shard: Shard) -> dict[str, bytes]:
    pending = shard.state.read_all(shard.number, "owed")
    for name, data in shard.state.read_all(shard.number, "owed_soon").items():
        pending[name] = encode(decode_pending(data) | decode_pending(pending.get(name, data)))
    return pending
