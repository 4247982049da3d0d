"""Indexing the chunks that came without an entry: those of release 0.1.0, and those that a merge has moved."""

import numpy as np
import sqlalchemy as sa

from feditd.storage.database import update_each
from feditd.stream.archive.chunks import unpack_chunks
from feditd.stream.archive.events import EVENTS_AT_ONCE, EventArchive, chunks, opened_chunks, portions
from feditd.stream.archive.index import UNINDEXED, Entry, chunk_index, entries
from feditd.stream.archive.touched import TOUCHING_FIELDS

_CHUNKS_AT_ONCE = 2000


def index_chunks(archive: EventArchive) -> None:
    """A chunk that cannot be read gets an empty entry. Safe beside any other writer."""
    waiting = sa.select(chunk_index.c.chunk).where(UNINDEXED).order_by("chunk").limit(_CHUNKS_AT_ONCE)
    while True:
        with archive.database.read() as connection:
            found = connection.execute(sa.select(chunks).where(chunks.c.id.in_(waiting)))
            if not (rows := next(portions(found, EVENTS_AT_ONCE), None)):
                return
            found.close()
        seals = archive.people.seals({row.person for row in rows})
        # Each chunk's id stands in for its person, since a chunk of format 1 does not say how many events it has.
        opened = (chunk._replace(person=row.id) for row in rows for chunk in opened_chunks([row], seals))
        events = unpack_chunks(opened, ["person", *TOUCHING_FIELDS])
        starts = np.flatnonzero(events["person"].is_first_distinct().to_numpy())
        made = dict(zip(events["person"][starts], entries(events, starts, archive.hasher), strict=True))
        with archive.database.write() as connection:
            update_each(
                connection, chunk_index.c.chunk, {r.id: made.get(r.id, Entry(b"", b""))._asdict() for r in rows}
            )
