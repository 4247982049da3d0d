"""Copying hot state to the archive, and restoring it from there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from feditd.errors import StaleOwnerError
from feditd.prefetch import one_ahead
from feditd.stream.archive.events import EventArchive, store_chunks
from feditd.stream.archive.segments import SegmentName, Segments
from feditd.stream.baselines.baselines import KEPT_DAYS, Baselines
from feditd.stream.baselines.peers import SiteCounts, add_site_counts, count_site
from feditd.stream.days.days import Days
from feditd.stream.sequencer.closing import PEOPLE_AT_ONCE, open_by_person, pack_closed_days
from feditd.stream.state.archive import Checkpoint
from feditd.stream.state.base import PENDING, PENDING_URGENT, SITE_COUNTS, Table
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import (
    DayKey,
    DayRecord,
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
    changed: dict[DayKey, bytes]  # each day's record
    segments: dict[SegmentName, bytes]  # those that no earlier checkpoint has
    closed: list[DayKey]  # those in hot state
    expired: list[str]  # origins

    @staticmethod
    def read(shard: Shard, progress: Progress, close_through: int, now: float) -> "Draft":
        state, number = shard.state, shard.number
        hot = {parse_hot_key(name): data for name, data in state.read_all(number, "days").items()}
        changed = [key for key, data in hot.items() if decode_day(data).revision > progress.checkpoint_revision]
        names = [name for name in Segments.names(shard) if name.revision > progress.checkpoint_revision]
        segments = Segments.read(shard, names)
        positions = state.read_all(number, "positions")
        kept = {origin: data for origin, data in positions.items() if (decode_position(data).expires or now) >= now}
        reached = msgspec.structs.replace(
            progress,
            checkpoint=progress.checkpoint + 1,
            checkpoint_revision=progress.revision,
            closed_through=max(close_through, progress.closed_through),
        )
        checkpoint = Checkpoint(reached, kept, _all_pending(shard), state.read_all(number, SITE_COUNTS))
        if shard.progress() != progress:
            raise StaleOwnerError(f"shard {number} changed hands, or lost its state, while it was being read")
        return Draft(
            checkpoint,
            {key: hot[key] for key in changed},
            segments,
            [key for key in hot if key[1] <= reached.closed_through],
            list(positions.keys() - kept.keys()),
        )

    def store(self, shard: Shard, token: int, events: EventArchive) -> "Draft":
        """Raises `StaleOwnerError`."""
        archive = shard.archive
        chunks = events.sealed(events.segments.open(self.segments.values()).with_columns(stored_at=archive.clock()))
        with archive.database.write() as connection:
            archive.mark(connection, shard.number, token, self.checkpoint)
            archive.store(connection, shard.number, self.changed)
            store_chunks(connection, chunks)
        return self


def restore_hot_state(shard: Shard, token: int, checkpoint: Checkpoint) -> None:
    """Replace the shard's hot state, all at once, with what the archive holds."""
    through, recount = checkpoint.progress.closed_through, checkpoint.site_counts is None
    site_counts: dict[int, SiteCounts] = {}
    writes: dict[Table, dict[str, bytes]] = {}
    everyone, dates = shard.archive.everyone(shard.number, PEOPLE_AT_ONCE), _EVER if recount else KEPT_DAYS
    for some, records in one_ahead((some, shard.archive.lately(some, through, dates)) for some in everyone):
        days = unpack_days(key_frame(records), list(records.values()))
        if recount:
            site_counts = add_site_counts(site_counts, count_site(days))
        for table, entries in _hot_entries(some, records, days, through).items():
            writes.setdefault(table, {}).update(entries)
    writes |= {
        "progress": {PROGRESS: encode(checkpoint.progress)},
        "positions": checkpoint.positions,
        PENDING: checkpoint.pending,
        SITE_COUNTS: checkpoint.site_counts or pack_site_counts(site_counts),
    }
    shard.state.commit(shard.number, token, writes, replace=True)


def hot_state_of(shard: Shard, people: Sequence[int], closed_through: int) -> dict[Table, dict[str, bytes]]:
    """Return some people's open days and baselines, as the archive has them."""
    records = shard.archive.lately(people, closed_through, KEPT_DAYS)
    return _hot_entries(people, records, unpack_readable(records)[0], closed_through)


def _hot_entries(
    people: Sequence[int], records: Mapping[DayKey, DayRecord], days: Days, closed_through: int
) -> dict[Table, dict[str, bytes]]:
    closed = Baselines.of(days.only(key_frame(records).filter(pl.col("day") <= closed_through)))
    still_open = [key for key in records if key[1] > closed_through]
    return pack_closed_days(closed, person_frame(people)) | {
        "days": {hot_key(key): encode(records[key]) for key in still_open},
        "open": open_by_person(still_open),
    }


def _all_pending(shard: Shard) -> dict[str, bytes]:
    pending = shard.state.read_all(shard.number, PENDING)
    for name, data in shard.state.read_all(shard.number, PENDING_URGENT).items():
        pending[name] = encode(decode_pending(data) | decode_pending(pending.get(name, data)))
    return pending
