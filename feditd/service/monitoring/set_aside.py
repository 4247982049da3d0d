"""What is set aside anywhere in the site, without saying whose it is."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.service.runtime import Runtime
from feditd.stream.sequencer.uncounted import Uncounted
from feditd.stream.state.set_aside import Stage, set_aside


class SetAside(BaseModel):
    stage: Stage
    fault: str
    count: int  # events for counting, and otherwise days
    people: int
    since: datetime


def read_set_aside(runtime: Runtime) -> list[SetAside]:
    with runtime.database.read() as connection:
        days = connection.execute(sa.select(set_aside).where(set_aside.c.stage != "counting")).all()
    alike: dict[tuple[Stage, str], list[sa.Row[Any]]] = {}
    for row in (*days, *(row for shard in runtime.shards for row in Uncounted(shard).rows())):
        alike.setdefault((row.stage, row.fault), []).append(row)
    return [
        SetAside(
            stage=stage,
            fault=fault,
            count=sum(row._mapping["count"] for row in rows),
            people=len({row.person for row in rows}),
            since=datetime.fromtimestamp(min(row.since for row in rows), UTC),
        )
        for (stage, fault), rows in sorted(alike.items())
    ]
