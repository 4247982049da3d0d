"""How much work is waiting anywhere in the site, whichever process is asked."""

from collections.abc import Collection

import sqlalchemy as sa
from pydantic import BaseModel, computed_field
from xxhash import xxh3_64_digest

from feditd.alerts.feeds.outbox import outbox
from feditd.alerts.findings.score_counts import are_counted, read_calibrations
from feditd.alerts.findings.scores import rescores
from feditd.alerts.findings.snapshots import Snapshots
from feditd.alerts.findings.uses import changed_uses
from feditd.errors import using_setup
from feditd.service.kafka.frame_losses import FrameLoss, deleted_topic, read_losses
from feditd.service.kafka.frame_retention import read_retention_fault
from feditd.service.monitoring.sources import Source, read_sources
from feditd.service.runtime import Runtime
from feditd.storage.database import read_setting
from feditd.stream.archive.settings import CountingSettings
from feditd.stream.state.archive import handovers
from feditd.stream.state.rebuilds import rebuild_left, snapshots_changed_by_rebuild
from feditd.stream.state.records import Progress
from feditd.stream.state.shard import latest_date, read_peers
from feditd.stream.state.site_history import checksums_needed

CHECKED = "snapshots checked"


class Status(BaseModel):
    records_waiting: int  # in the shippers' topics
    frames_waiting: int
    frames_lost: list[FrameLoss]  # lately
    frame_retention_fault: str | None  # why frames may be deleted too early, or are kept too long
    people_waiting: int  # for a score
    snapshots_checked: bool
    messages_waiting: int  # for a feed
    sources: dict[str, Source]
    rebuild_due: list[str]  # what has changed since the days were counted
    rebuild_left: int  # people

    @computed_field  # type: ignore[prop-decorator]
    @property
    def settled(self) -> bool:
        """Whether every event received so far is reflected in the stored scores."""
        waiting = self.records_waiting or self.frames_waiting or self.people_waiting or self.rebuild_left
        return self.snapshots_checked and not waiting


@using_setup()
def read_status(runtime: Runtime, hidden: Collection[str] = ()) -> Status:
    """Looks at each stage in the order that events pass through them, so that none slips between two looks.

    Messages about the `hidden` findings are not counted.
    """
    records = frames = 0
    stranded = []  # shards whose sequencer has yet to learn that their topic was deleted
    if broker := runtime.broker:
        records = broker.lag(broker.intake_group, broker.settings.topics)
        ends, topic_id = broker.ends([broker.frames]), broker.topic_id(broker.frames)
        for shard in runtime.shards:
            progress = shard.progress() or Progress()
            counted = progress.offset + 1 if progress.topic == topic_id else 0
            frames += max(ends.get((broker.frames, shard.number), 0) - counted, 0)
            if deleted_topic(runtime, progress, topic_id):
                stranded.append(shard.number)
    with runtime.database.read() as connection:
        due, left = CountingSettings.read(connection).changed, rebuild_left(connection)
        handed_over = connection.scalar(sa.select(sa.func.count(handovers.c.person.distinct()))) or 0
    pending = handed_over + sum(shard.people_pending() for shard in runtime.shards)
    checked = snapshots_checked(runtime)
    with runtime.database.read() as connection:
        lost, retention_fault = read_losses(connection, stranded, runtime.clock()), read_retention_fault(connection)
        changes, requests, messages = (
            connection.scalar(sa.select(sa.func.count()).select_from(t)) or 0
            for t in (
                changed_uses,
                rescores,
                outbox.select().where(~outbox.c.refused, outbox.c.key.not_in(hidden)).subquery(),
            )
        )
    return Status(
        records_waiting=records,
        frames_waiting=frames,
        frames_lost=lost,
        frame_retention_fault=retention_fault,
        people_waiting=pending + changes + requests,
        snapshots_checked=checked,
        messages_waiting=messages,
        sources=read_sources(runtime),
        rebuild_due=list(due),
        rebuild_left=left,
    )


def snapshots_checked(runtime: Runtime) -> bool:
    """Whether every score that used another snapshot of the peers than today's has been requested again."""
    peers = read_peers(runtime.shards)
    checksums = checksums_needed(peers, latest_date(runtime.shards, runtime.clock()))
    with runtime.database.read() as connection:
        if not are_counted(connection):
            return False
        states = Snapshots(peers, checksums, read_calibrations(connection)).states
        return read_setting(connection, CHECKED) == digest_of(states) and not snapshots_changed_by_rebuild(connection)


def digest_of(snapshots: dict[int, str]) -> bytes:
    return xxh3_64_digest(repr(snapshots).encode())
