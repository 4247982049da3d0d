"""Upgrading hot state of format 1, which kept the first few events of each open day."""

import sqlalchemy as sa

from feditd.stream.archive.chunks import Chunk
from feditd.stream.archive.events import chunks, store_chunks
from feditd.stream.state.records import parse_hot_key
from feditd.stream.state.shard import Shard


def archive_evidence_of_format_1(shard: Shard) -> list[str]:
    """Store each such day's events as a chunk, in place of its earlier copy. Return their keys in hot state."""
    if found := shard.state.read_all(shard.number, "evidence"):
        now = shard.archive.clock()
        new = [Chunk(*parse_hot_key(name), 1, None, now, 1, sealed) for name, sealed in found.items()]
        earlier = sa.delete(chunks).filter_by(person=sa.bindparam("person"), day=sa.bindparam("day"), format=1)
        with shard.archive.database.write() as connection:
            connection.execute(earlier, [{"person": chunk.person, "day": chunk.day} for chunk in new])
            store_chunks(connection, new)
    return list(found)
