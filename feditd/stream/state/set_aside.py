"""What the sequencer or the scorer always raises on. It is kept, shown and tried again, while all else goes on."""

import logging
from collections.abc import Collection, Mapping
from typing import Literal, get_args

import sqlalchemy as sa

from feditd.storage.database import insert, metadata
from feditd.stream.state.records import DayKey, hot_key

log = logging.getLogger(__name__)

Stage = Literal["counting", "closing", "scoring"]
STAGES: tuple[Stage, ...] = get_args(Stage)
RETRY_EVERY_S = 3600

set_aside = sa.Table(
    "set_aside",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("stage", sa.String, nullable=False),
    sa.Column("person", sa.BigInteger, nullable=False),
    sa.Column("day", sa.Integer, nullable=False),
    sa.Column("fault", sa.String, nullable=False),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("count", sa.Integer, nullable=False, default=1),  # of events, or one day
    sa.Column("retrying", sa.Boolean, nullable=False, default=False),
    # Only for events. A day stays where it is stored.
    sa.Column("shard", sa.Integer),
    sa.Column("revision", sa.BigInteger),  # the shard's, when they were set aside
    sa.Column("classified", sa.LargeBinary),  # a list of frames, sealed with the person's key
)


def set_days_aside(connection: sa.Connection, stage: Stage, faults: Mapping[DayKey, str], now: float) -> None:
    for key, fault in faults.items():
        again = {"fault": fault, "retrying": False}
        row = {"id": f"{stage} {hot_key(key)}", "stage": stage, "person": key[0], "day": key[1], "since": now}
        statement = insert(connection, set_aside).values(row | again)
        connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=again))
    if faults:
        log.error("%s failed on %d days, which are set aside: %s", stage, len(faults), sorted({*faults.values()}))


def days_set_aside(connection: sa.Connection, stage: Stage) -> set[DayKey]:
    """Return those that are not being tried again."""
    query = sa.select(set_aside.c.person, set_aside.c.day).filter_by(stage=stage, retrying=False)
    return {(person, day) for person, day in connection.execute(query)}


def forget_set_aside(connection: sa.Connection, people: Collection[int]) -> None:
    """For people who are erased."""
    connection.execute(sa.delete(set_aside).where(set_aside.c.person.in_(people)))
