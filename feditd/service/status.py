"""How much work is waiting anywhere in the site, whichever process is asked."""

import sqlalchemy as sa
from pydantic import BaseModel, computed_field
from xxhash import xxh3_64_digest

from feditd.alerts.outbox import outbox
from feditd.alerts.scores import rescores
from feditd.service.runtime import Runtime
from feditd.service.sources import Source, read_sources
from feditd.storage.database import read_setting
from feditd.stream.shard import read_peers

CHECKED = "snapshots checked"


class Status(BaseModel):
    records_waiting: int  # in the shippers' topics
    frames_waiting: int
    people_waiting: int  # for a score
    snapshots_checked: bool
    messages_waiting: int  # for a feed
    sources: dict[str, Source]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def settled(self) -> bool:
        """Whether every event received so far is reflected in the stored scores."""
        return self.snapshots_checked and not (self.records_waiting or self.frames_waiting or self.people_waiting)


def read_status(runtime: Runtime) -> Status:
    """Looks at each stage in the order that events pass through them, so that none slips between two looks."""
    records = frames = 0
    if broker := runtime.broker:
        records = broker.lag(broker.intake_group, broker.settings.topics)
        for (_, number), end in broker.ends([broker.frames]).items():
            progress = runtime.shards[number].progress()
            frames += max(end - 1 - (progress.offset if progress else -1), 0)
    owed = sum(shard.people_owed() for shard in runtime.shards)
    peers = read_peers(runtime.shards)
    with runtime.database.read() as connection:
        checked = read_setting(connection, CHECKED) == digest_of(peers.digests())
        requests, messages = (
            connection.scalar(sa.select(sa.func.count()).select_from(t)) or 0
            for t in (rescores, outbox.select().filter_by(refused=False).subquery())
        )
    return Status(
        records_waiting=records,
        frames_waiting=frames,
        people_waiting=owed + requests,
        snapshots_checked=checked,
        messages_waiting=messages,
        sources=read_sources(runtime, peers),
    )


def digest_of(snapshots: dict[int, str]) -> bytes:
    return xxh3_64_digest(repr(snapshots).encode())
