"""All that passes between a coordinator, its relays and its sites. Data only: nothing here can name code to run."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from feditd.dates import DAY_S
from feditd.errors import FeditdError

Number = Annotated[int, Meta(ge=0, lt=2**31)]
Text = Annotated[str, Meta(max_length=500, pattern=r"^[^\x00]*$")]  # PostgreSQL cannot store a NUL


class ProtocolError(FeditdError):
    """A message or a round was turned down. The last good model stays."""


class Receipt(Struct, frozen=True):
    """A site's signed word that it contributed to a round."""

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
    public: bytes  # what it takes to add ciphertexts
    signature: bytes = b""


class ModelCheckpoint(Struct, frozen=True):
    round: Number
    epoch: Number
    digest: bytes  # of `sealed`
    sealed: bytes  # left out for a site that worked it out itself


class Census(Struct, frozen=True, tag=True):
    members: dict[str, str]  # name to site key


class Notice(Struct, frozen=True, tag=True):
    reasons: dict[str, Text]  # why each site is kept out, or its update was


class Deal(Struct, frozen=True, tag=True):
    epoch: Number
    holders: dict[str, str]


class Sync(Struct, frozen=True, tag=True):
    grant: Grant | None
    checkpoint: ModelCheckpoint | None


class Train(Struct, frozen=True, tag=True):
    round: Number
    epoch: Number
    base: bytes
    public: bytes


class Open(Struct, frozen=True, tag=True):
    train: Train
    receipts: list[Receipt]
    payload: bytes


class Keep(Struct, frozen=True, tag=True):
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


Request = Census | Notice | Deal | Sync | Train | Open | Keep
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
