"""All that passes between a coordinator, its relays and its sites. Data only: nothing here can name code to run."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from feditd.dates import DAY_S
from feditd.errors import FeditdError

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


class Census(Struct, frozen=True, tag=True):
    """Asks each site for a `Hello`."""

    members: dict[str, str]  # name to site key


class SiteNotice(Struct, frozen=True, tag="Notice"):
    reasons: dict[str, Text]  # why each site is excluded, or why its update was refused


class Deal(Struct, frozen=True, tag=True):
    """Asks a site to generate a group key and seal it to each holder. It answers `Dealt`."""

    epoch: Number
    holders: dict[str, str]


class Sync(Struct, frozen=True, tag=True):
    """Gives a site the group key or the global model that it lacks. It answers `Done`."""

    grant: Grant | None
    checkpoint: ModelCheckpoint | None


class Train(Struct, frozen=True, tag=True):
    """Asks a site to train from the global model `base`. It answers `Update`."""

    round: Number
    epoch: Number
    base: bytes
    public: bytes


class Open(Struct, frozen=True, tag=True):
    """Asks a site to decrypt a round's sum. It answers `Opened`, with the digest of the new model."""

    train: Train
    receipts: list[Receipt]
    payload: bytes


class Keep(Struct, frozen=True, tag=True):
    """Asks a site for the new model, sealed, for the coordinator to store. It answers `Kept`."""

    round: Number


class Hello(Struct, frozen=True, tag=True):
    site: Text
    charter: bytes
    identity: dict[str, Text]
    trusts: list[Text]  # the names of the members whose keys it has verified
    epoch: Number
    model: bytes
    abstains: Text  # why it has nothing to contribute, if so


class Dealt(Struct, frozen=True, tag=True):
    site: Text
    grant: Grant


class Update(Struct, frozen=True, tag=True):
    """One site's update, or a relay's sum of several."""

    site: Text
    receipts: list[Receipt]
    payload: bytes


class Opened(Struct, frozen=True, tag=True):
    site: Text
    digest: bytes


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


Request = Census | SiteNotice | Deal | Sync | Train | Open | Keep
Reply = Hello | Dealt | Update | Opened | Kept | Done | Refusal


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
