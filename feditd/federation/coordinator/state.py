"""The coordinator's schedule, and what it stores."""

from dataclasses import dataclass

import msgspec

from feditd.federation.protocol.messages import Grant, ModelCheckpoint
from feditd.federation.protocol.terms import MOST_SITES_IN_A_ROUND

UNFINISHED = "it has not ended, or the coordinator stopped"


@dataclass(frozen=True)
class Schedule:
    sample: int = MOST_SITES_IN_A_ROUND  # how many sites are asked to train
    quorum: float = 0.5  # the share of them that must contribute, besides the terms' cohort
    deadline_s: float = 600  # for each step of a round


class Outcome(msgspec.Struct, frozen=True):
    round: int
    time: float
    contributors: list[str] = []
    refusals: dict[str, str] = {}
    failure: str | None = UNFINISHED


class SiteStatus(msgspec.Struct, frozen=True):
    """From the site's last `Hello`."""

    seen: float
    trusts: list[str]
    remark: str
    protocol: int = 1
    sizes: dict[int, int] = {}


class CoordinatorState(msgspec.Struct):
    """All that the coordinator needs to go on after a crash. None of it is secret."""

    grant: Grant | None = None
    checkpoint: ModelCheckpoint | None = None
    sites: dict[str, SiteStatus] = {}
    rounds: list[Outcome] = []
    followed_key: bytes = b""  # the commitment of the sites' group key whose revocations were repeated after a restore

    @property
    def holders(self) -> dict[str, str]:
        return self.grant.holders if self.grant else {}

    @property
    def epoch(self) -> int:
        return self.grant.epoch if self.grant else 0

    @property
    def model(self) -> ModelCheckpoint:
        """The last checkpoint, or an empty one before the first round."""
        return self.checkpoint or ModelCheckpoint(0, 0, b"", b"")
