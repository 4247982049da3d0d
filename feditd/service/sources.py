"""Whether each kind of log is reporting."""

from datetime import date

from pydantic import BaseModel

from feditd.service.runtime import Runtime
from feditd.stream.days import to_date
from feditd.stream.peers import Peers


class Source(BaseModel):
    last_heard: date
    silent: bool


def read_sources(runtime: Runtime, peers: Peers) -> dict[str, Source]:
    silent = peers.silent(int(runtime.clock() // 86_400) + 1)
    return {name: Source(last_heard=to_date(day), silent=name in silent) for name, day in peers.last_heard().items()}
