"""All that passes between a coordinator, its relays and its sites. Data only: nothing here can name code to run.

Release 0.1.0 speaks protocol 1. It ignores the fields that have defaults, and is sent no message that it lacks. A
struct's name and fields are part of its signature, so `Receipt` and `Grant` cannot change.
"""

from collections.abc import Collection
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from feditd.dates import DAY_S
from feditd.errors import FeditdError

PROTOCOL = 2
MOST_ENDS = 10

Number = Annotated[int, Meta(ge=0, lt=2**31)]
Text = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")]  # PostgreSQL cannot store a NUL


class ProtocolError(FeditdError):
    """A message or a round was rejected. The last good model is kept."""


class Receipt(Struct, frozen=True):
    """A site's signed statement that it contributed to a round."""

    site: Text
    round: Number
    epoch: Number
    base: bytes  # the digest of the global model that it trained from
    weight: int
    payload_hash: bytes
    signature: bytes = b""


class Grant(Struct, frozen=True):
    """The group key of one epoch, sealed to each of its holders by the site that dealt it."""

    epoch: Number
    dealer: Text
    holders: dict[str, str]  # name to site key
    sealed: dict[str, bytes]
    commitment: bytes
    public: bytes  # the public key for adding ciphertexts
    signature: bytes = b""


class ModelCheckpoint(Struct, frozen=True):
    round: Number
    epoch: Number
    digest: bytes  # of `sealed`
    sealed: bytes  # empty for a site that computed this model itself
    vocabulary: Number = 0  # 0 for the charter's
    depth: Number = 0  # how many rounds of protocol 2 the model has had
    endorsements: dict[str, bytes] = {}  # the signatures of sites that hold it

    @property
    def heading(self) -> "ModelCheckpoint":
        """All that identifies it."""
        return msgspec.structs.replace(self, sealed=b"", endorsements={})

    @property
    def progress(self) -> tuple[int, int]:
        """Sites only move to more. Depth comes first, since the coordinator chooses the rounds' numbers."""
        return self.depth, self.round


class Endorsement(Struct, frozen=True):
    """What a site signs of a global model that it holds."""

    site: Text
    checkpoint: ModelCheckpoint
    signature: bytes = b""


class Survivors(Struct, frozen=True):
    """What a site signs in secure aggregation's consistency check."""

    site: Text
    roster: bytes
    survivors: list[str]
    signature: bytes = b""


class RoundEnd(Struct, frozen=True):
    round: Number
    failure: Text  # empty if it was agreed


class Census(Struct, frozen=True, tag=True):
    """Asks each site for a `Hello`."""

    members: dict[str, str]  # name to site key


class SiteNotice(Struct, frozen=True, tag="Notice"):
    reasons: dict[str, Text]  # why each site is excluded, or why its update was refused


class Ended(Struct, frozen=True, tag=True):
    """Tells a site how rounds ended. It answers `Done`."""

    rounds: Annotated[list[RoundEnd], Meta(max_length=MOST_ENDS)]


class Deal(Struct, frozen=True, tag=True):
    """Asks a site to generate a group key and seal it to each holder. It answers `Dealt`."""

    epoch: Number
    holders: dict[str, str]


class Sync(Struct, frozen=True, tag=True):
    """Gives a site the group key or the global model that it lacks. It answers `Done`."""

    grant: Grant | None
    checkpoint: ModelCheckpoint | None


class Train(Struct, frozen=True, tag=True):
    """Asks a site to train from the global model `base`. It answers `Update`, or `Advertisement` under masks."""

    round: Number
    epoch: Number
    base: bytes
    public: bytes
    depth: Number = 0  # of the new model; 0 in a round of protocol 1
    vocabulary: Number = 0  # of the new model; 0 for the charter's
    size: Number = 0  # of an update in that vocabulary; 0 for the charter's
    total_weight: Number = 0  # of the sites that advertised keys, once that is known


class Advertisement(Struct, frozen=True, tag=True):
    """A site's two public keys for one round of secure aggregation."""

    site: Text
    weight: Number
    cipher_key: bytes
    mask_key: bytes
    signature: bytes = b""


class ShareKeys(Struct, frozen=True, tag=True):
    """Asks a site to split its secrets among the sites that advertised keys. It answers `KeyShares`."""

    round: Number
    advertisements: list[Advertisement]


class MaskUpdate(Struct, frozen=True, tag=True):
    """Gives sites their shares, and asks for their masked updates. Each answers `Update`."""

    train: Train
    shares: dict[str, dict[str, bytes]]  # by recipient, then by sender

    @property
    def round(self) -> int:
        return self.train.round

    def only_for(self, sites: Collection[str]) -> "MaskUpdate":
        return MaskUpdate(self.train, {site: self.shares[site] for site in sites if site in self.shares})


class Confirm(Struct, frozen=True, tag=True):
    """Asks a site to sign the list of those whose updates arrived. It answers `Confirmed`."""

    round: Number
    survivors: list[Text]


class Unmask(Struct, frozen=True, tag=True):
    """Shows a site that enough others signed the same list, and asks for its shares. It answers `Revealed`."""

    round: Number
    signatures: dict[Text, bytes]


class Open(Struct, frozen=True, tag=True):
    """Asks a site to decrypt a round's sum. It answers `Opened`, with the digest of the new model."""

    train: Train
    receipts: list[Receipt]
    payload: bytes
    refusals: dict[str, Text] = {}  # why some sites' updates are not in it

    @property
    def round(self) -> int:
        return self.train.round


class Keep(Struct, frozen=True, tag=True):
    """Asks a site for the new model, sealed, for the coordinator to store. It answers `Kept`."""

    round: Number


class Recall(Struct, frozen=True, tag=True):
    """Asks a site for its global model, sealed and endorsed. It answers `Recalled`."""


class CopyStarter(Struct, frozen=True, tag=True):
    """Asks a site for the starter that the federation began with. It answers `StarterCopy`."""


class StarterCopy(Struct, frozen=True, tag=True):
    site: Text
    content: bytes
    signature: bytes = b""


class TakeStarter(Struct, frozen=True, tag=True):
    """Gives a site the starter that its release lacks. It answers `Done`."""

    copies: Annotated[list[StarterCopy], Meta(max_length=8)]


class Hello(Struct, frozen=True, tag=True):
    site: Text
    charter: bytes
    identity: dict[str, Text]
    trusts: list[Text]  # the names of the members whose keys it has verified
    epoch: Number
    model: bytes
    abstains: Text  # why it has nothing to contribute, if so
    protocol: Number = 1
    round: Number = 0  # of its model
    depth: Number = 0
    contributed: Number = 0  # the last round that it trained for
    ended: Number = 0  # the last round whose end it knows
    key: bytes = b""  # the commitment of its group key
    holders: list[Text] = []  # of that key
    sizes: dict[Number, Number] = {}  # of an update, in each vocabulary after the charter's that it can train
    wants_starter: bool = False


class Dealt(Struct, frozen=True, tag=True):
    site: Text
    grant: Grant


class Update(Struct, frozen=True, tag=True):
    """One site's update, or a relay's sum of several."""

    site: Text
    receipts: list[Receipt]
    payload: bytes


class KeyShares(Struct, frozen=True, tag=True):
    site: Text
    sealed: dict[str, bytes]  # by recipient


class Confirmed(Struct, frozen=True, tag=True):
    site: Text
    signature: bytes


class Revealed(Struct, frozen=True, tag=True):
    site: Text
    shares: dict[str, bytes]  # by the site whose secret it is


class Opened(Struct, frozen=True, tag=True):
    site: Text
    digest: bytes
    endorsement: bytes = b""


class Recalled(Struct, frozen=True, tag=True):
    site: Text
    checkpoint: ModelCheckpoint


class Kept(Struct, frozen=True, tag=True):
    site: Text
    sealed: bytes


class Done(Struct, frozen=True, tag=True):
    site: Text


class Refusal(Struct, frozen=True, tag=True):
    site: Text
    reason: Text

    @staticmethod
    def of(site: str, error: Exception) -> "Refusal":
        return Refusal(site, str(error)[:500])


MaskingStep = ShareKeys | MaskUpdate | Confirm | Unmask
RoundStep = Train | MaskingStep | Open
Request = Census | SiteNotice | Ended | Deal | Sync | RoundStep | Keep | Recall | CopyStarter | TakeStarter
MaskingReply = Advertisement | KeyShares | Confirmed | Revealed
Reply = Hello | Dealt | MaskingReply | Update | Opened | Kept | Recalled | StarterCopy | Done | Refusal


class Call(Struct, frozen=True):
    request: Request
    sites: list[str]  # a relay passes it on to these
    deadline_s: Annotated[float, Meta(gt=0, le=DAY_S)]


encode = msgspec.msgpack.encode


def decode_call(content: bytes) -> Call:
    try:
        return msgspec.msgpack.decode(content, type=Call)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"the request is malformed: {error}") from None


def decode_replies(content: bytes) -> list[Reply]:
    try:
        return msgspec.msgpack.decode(content, type=list[Reply])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProtocolError(f"the reply is malformed: {error}") from None
