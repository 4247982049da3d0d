"""What a site's client stores."""

from collections.abc import Callable

import msgspec
import numpy as np

from feditd.detector.model.model import Weights
from feditd.federation.aggregation.updates import unflatten
from feditd.federation.crypto.group_key import GroupKey


class ClientState(msgspec.Struct, frozen=True):
    """The client's state that is stored, and survives a restart."""

    group: GroupKey | None = None
    round: int = 0  # of the global model
    digest: bytes = b""
    model: bytes = b""
    vocabulary: int = 0
    depth: int = 0
    endorsements: dict[str, bytes] = {}
    starter: bytes = b""  # the federation's, if other sites handed it over
    contributed: int = 0  # the last round that it sent keys or an update in
    ended: int = 0  # the last round that it rejected, or was told the end of
    noises: tuple[float, ...] = ()  # the multiplier of each private update ever sent
    notice: str = ""  # why the coordinator last excluded the site or refused its update

    def weights(self, start: Weights) -> Weights:
        return unflatten(np.frombuffer(self.model, np.float32), start) if self.model else start


class RoundRecord(msgspec.Struct, frozen=True):
    """Something that happened at a site in a round."""

    round: int
    outcome: str  # sent, opened, agreed, rejected (by this site), failed, or missed (agreed without this site)
    detail: str = ""
    bytes_sent: int = 0
    bytes_received: int = 0
    sites: int | None = None
    weight: int | None = None
    epsilon: float | None = None


# Stores the state and the record durably before it returns, or raises.
SaveState = Callable[[ClientState, RoundRecord | None], None]
