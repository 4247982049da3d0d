"""Closed days leave hot state for their people's baselines, a few people at a time."""

import itertools
from collections.abc import Iterable, Sequence

import polars as pl

from feditd.storage.database import in_chunks
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.sequencer.priority import pack_routines
from feditd.stream.state.base import Table, Writes
from feditd.stream.state.records import (
    DayKey,
    Progress,
    decode_day,
    encode,
    hot_key,
    key_frame,
    person_frame,
    unpack_days,
)
from feditd.stream.state.shard import Shard

PEOPLE_AT_ONCE = 250  # since baselines are many times as large once unpacked


def in_parts(keys: Iterable[DayKey]) -> list[list[DayKey]]:
    """Split days into parts for `retire`, with each person's together."""
    by_person = [list(theirs) for _, theirs in itertools.groupby(sorted(keys), lambda key: key[0])]
    return [list(itertools.chain(*some)) for some in in_chunks(by_person, PEOPLE_AT_ONCE)]


def retire(shard: Shard, closed: Sequence[DayKey], progress: Progress) -> Writes:
    """Return the writes for some closed days. One that has changed since it was archived stays where it is."""
    state, number = shard.state, shard.number
    stored = zip(closed, state.read(number, "days", list(map(hot_key, closed))), strict=True)
    found = ((key, decode_day(data)) for key, data in stored if data)
    records = {key: record for key, record in found if record.revision <= progress.checkpoint_revision}
    ids = sorted({person for person, _ in records})
    people, names = person_frame(ids), list(map(str, ids))
    added = Baselines.of(unpack_days(key_frame(records), list(records.values())))
    packed = state.read(number, "baselines", names)
    appended = added.append_to(people, packed)
    rest = [at for at, data in enumerate(appended) if data is None]
    whole = Baselines.unpack(people[rest], [packed[at] for at in rest]).updated(added.only(people[rest]))
    writes = pack_closed_days(whole, people[rest])
    still_open = open_by_person(key for key in shard.open_days(ids) if key not in records)
    return {
        **writes,
        "baselines": dict(zip(names, appended, strict=True)) | writes["baselines"],
        "days": dict.fromkeys(map(hot_key, records)),
        "open": {name: still_open.get(name) for name in names},
    }


def pack_closed_days(baselines: Baselines, people: pl.DataFrame) -> dict[Table, dict[str, bytes]]:
    """Return all that hot state keeps of people's closed days."""
    names = people["person"].cast(pl.String).to_list()
    return {
        "baselines": dict(zip(names, baselines.pack(people), strict=True)),
        "routines": dict(zip(names, pack_routines(baselines, people), strict=True)),
    }


def open_by_person(keys: Iterable[DayKey]) -> dict[str, bytes]:
    days: dict[str, list[int]] = {}
    for person, day in keys:
        days.setdefault(str(person), []).append(day)
    return {name: encode(theirs) for name, theirs in days.items()}
