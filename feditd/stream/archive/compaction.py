"""Each checkpoint adds a small chunk for each active person. A day later they are joined, to take far less space."""

import itertools
from contextlib import suppress

import sqlalchemy as sa

from feditd.dates import DAY_S
from feditd.narrowing import halves, narrow
from feditd.storage.database import read_setting, settings, upsert
from feditd.stream.archive.chunks import FORMAT_VERSION, MOST_EVENTS
from feditd.stream.archive.events import (
    CHUNK_HEADS,
    ChunksChangedError,
    EventArchive,
    chunks,
    in_portions,
    store_chunks,
)

_COMPACTED_THROUGH = "chunks compacted through"  # an id
_CHUNKS_AT_ONCE = 2000


def compact(archive: EventArchive, now: float) -> None:
    """Join the small chunks of each person's day that has a chunk more than a day old. Safe beside any other writer."""
    c = chunks.c
    while True:
        with archive.database.read() as connection:
            through = int(read_setting(connection, _COMPACTED_THROUGH) or 0)
            following = connection.execute(CHUNK_HEADS.where(c.id > through).order_by(c.id).limit(_CHUNKS_AT_ONCE))
            if not (due := list(itertools.takewhile(lambda head: head.stored_at < now - DAY_S, following.all()))):
                return
            theirs = sa.select(c.person, c.day).where(c.id.between(due[0].id, due[-1].id)).correlate(None)
            small = sa.tuple_(c.person, c.day).in_(theirs), c.format == FORMAT_VERSION, c.events < MOST_EVENTS // 2
            heads = connection.execute(CHUNK_HEADS.where(*small).order_by(c.person, c.day, c.id)).all()
        days = (list(day) for _, day in itertools.groupby(heads, lambda head: (head.person, head.day)))
        for ids in in_portions(head for day in days if len(day) > 1 for head in day):
            list(narrow(ids, lambda some: _join(archive, some), halves))  # a damaged chunk stays as it is
        with archive.database.write() as connection:
            upsert(connection, settings, [{"name": _COMPACTED_THROUGH, "value": b"%d" % due[-1].id}])


def _join(archive: EventArchive, ids: list[int]) -> None:
    joined = archive.sealed(archive.load(ids))
    with suppress(ChunksChangedError), archive.database.write() as connection:
        if len(joined) < len(ids):
            store_chunks(connection, joined, instead_of=ids)
