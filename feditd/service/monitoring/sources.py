"""Whether each kind of log is reporting, and with the right date."""

from datetime import UTC, date, datetime

from pydantic import BaseModel

from feditd.dates import day_at, to_date
from feditd.service.runtime import Runtime
from feditd.stream.baselines.peers import SILENT_AFTER_DAYS
from feditd.stream.days.wrong_clocks import Direction, still_wrong
from feditd.stream.state.shard import last_heard


class Source(BaseModel):
    last_heard: date
    silent: bool


class Clock(BaseModel):
    """Events of one source whose dates cannot be true."""

    source: str
    direction: Direction
    events: int
    claimed: date  # by the last of them
    last_at: datetime


def read_sources(runtime: Runtime) -> dict[str, Source]:
    now = runtime.clock()
    return {
        name: Source(last_heard=to_date(day), silent=day_at(now) - day > SILENT_AFTER_DAYS)
        for name, day in last_heard(runtime.shards, now).items()
    }


def read_wrong_clocks(runtime: Runtime) -> list[Clock]:
    noted = (clock for shard in runtime.shards for clock in shard.require_progress().wrong_clocks)
    return [
        Clock(
            source=clock.source,
            direction=clock.direction,
            events=clock.events,
            claimed=to_date(clock.day),
            last_at=datetime.fromtimestamp(clock.seen_at, UTC),
        )
        for clock in still_wrong(noted, runtime.clock())
    ]
