"""Frames that Kafka no longer had when the sequencer came to count them."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.dates import DAY_S
from feditd.service.runtime import Runtime
from feditd.storage.database import insert, metadata, read_setting
from feditd.stream.state.records import Progress

log = logging.getLogger(__name__)

frame_losses = sa.Table(
    "frame_losses",
    metadata,
    sa.Column("topic_id", sa.String, primary_key=True),
    sa.Column("shard", sa.Integer, primary_key=True),
    sa.Column("first_offset", sa.BigInteger, primary_key=True),
    sa.Column("frames", sa.BigInteger),
    sa.Column("at", sa.Double, nullable=False),
)
_FIRST_TOPIC = "first frames topic"
_SHOWN_FOR_S = 7 * DAY_S


class FrameLoss(BaseModel):
    shard: int
    frames: int | None  # unknown if the topic was deleted, since nothing tells where it ended; it may be 0
    noticed_at: datetime


def remember_first_topic(runtime: Runtime) -> None:
    """Store the id of the first frames' topic, so that its deletion is detected even if no sequencer ever read it."""
    if runtime.broker:
        runtime.broker.before_using_frames = lambda topic_id: runtime.database.fixed(_FIRST_TOPIC, topic_id.encode())


def deleted_topic(runtime: Runtime, progress: Progress, topic_id: str) -> str | None:
    """Return the id of the topic that a shard's next frames were in, unless that is still `topic_id`."""
    if not (followed := progress.topic):
        with runtime.database.read() as connection:
            followed = (read_setting(connection, _FIRST_TOPIC) or topic_id.encode()).decode()
    return None if followed == topic_id else followed


def record_loss(runtime: Runtime, shard: int, topic_id: str, first_offset: int, frames: int | None) -> None:
    """Call it before skipping the lost offsets. The same loss is recorded only once."""
    row = {"topic_id": topic_id, "shard": shard, "first_offset": first_offset, "frames": frames, "at": runtime.clock()}
    with runtime.database.write() as connection:
        connection.execute(insert(connection, frame_losses).on_conflict_do_nothing(), row)
    if frames is None:
        log.error("the frames' topic was deleted: any frames of shard %d from offset %d are lost", shard, first_offset)
    else:
        log.error("%d frames of shard %d were deleted before they were archived, and are lost", frames, shard)


def read_losses(connection: sa.Connection, unrecorded: Sequence[int], now: float) -> list[FrameLoss]:
    """Return the recent ones, oldest first. Shards in `unrecorded` have a loss that is not stored yet."""
    c = frame_losses.c
    recorded = sa.select(c.shard, c.frames, c.at).where(c.at > now - _SHOWN_FOR_S).order_by(c.at, c.shard)
    return [
        FrameLoss(shard=shard, frames=frames, noticed_at=datetime.fromtimestamp(at, UTC))
        for shard, frames, at in (*connection.execute(recorded), *((shard, None, now) for shard in unrecorded))
    ]
