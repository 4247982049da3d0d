"""Whether each source that the service fetches is being read."""

from datetime import UTC, datetime
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.dates import DAY_S
from feditd.service.roles.pull.progress import pulls
from feditd.service.roles.pull.sources import api_sources, bucket_sources
from feditd.service.runtime import Runtime

_STOPPED_AFTER_S = 3600
_MISSED_SHOWN_S = 30 * DAY_S


class Pull(BaseModel):
    source: str
    state: Literal["pulling", "failing", "not running"]
    events: int = 0
    caught_up_at: datetime | None = None
    fault: str | None = None
    missed: tuple[datetime, datetime] | None = None  # what the vendor deleted before it was read


def read_pulls(runtime: Runtime) -> list[Pull]:
    with runtime.database.read() as connection:
        rows = {row.source: row for row in connection.execute(sa.select(pulls))}
    found, now = [], runtime.clock()
    for source in (*api_sources(runtime.site), *bucket_sources(runtime.site)):
        if (row := rows.get(source.key)) is None:
            found.append(Pull(source=source.name, state="not running"))
            continue
        has_stopped = now - (row.tried_at or row.began_at) > _STOPPED_AFTER_S
        missed_lately = row.missed_until and now - source.kept_s - row.missed_until < _MISSED_SHOWN_S
        found.append(
            Pull(
                source=source.name,
                state="not running" if has_stopped else "failing" if row.fault else "pulling",
                events=row.events,
                caught_up_at=row.caught_up_at and _moment(row.caught_up_at),
                fault=row.fault,
                missed=(_moment(row.missed_from), _moment(row.missed_until)) if missed_lately else None,
            )
        )
    return found


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
