"""The key that the sites share and that no coordinator or relay ever holds."""

import hashlib
import secrets
from collections.abc import Mapping

import msgspec
import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from numpy.typing import NDArray

from feditd.federation.aggregation.updates import Whole
from feditd.federation.crypto.schemes import SCHEMES
from feditd.federation.crypto.site_keys import PublicKey, SiteKey
from feditd.federation.protocol.messages import Deal, Grant, ModelCheckpoint, ProtocolError, Receipt
from feditd.federation.protocol.terms import Charter


class GroupKey(msgspec.Struct, frozen=True):
    epoch: int
    holders: dict[str, str]
    secret: bytes  # the encryption scheme's
    seeds: dict[int, bytes]  # earlier epochs' too, since the last checkpoint may be from one

    @property
    def commitment(self) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode(self)).digest()

    def pad(self, receipt: Receipt, size: int) -> Whole:
        """Return the pseudorandom mask that a site adds to its update before encrypting it.

        Sites subtract the pads of the listed contributors from a sum. Unless it is the sum of exactly their updates,
        what is left is far too long to be accepted.
        """
        stream = self._derive(self.epoch, 4 * size, "pad", receipt.site, receipt.round, receipt.weight)
        return np.frombuffer(stream, "<i4").astype(np.int64) >> 1

    def seal(self, number: int, model: NDArray[np.float32], epoch: int) -> ModelCheckpoint:
        """Sites with the same model get the same bytes, so the coordinator can compare what it cannot read."""
        sealed = self._cipher(epoch, number).encrypt(model.astype("<f4").tobytes(), None)
        return ModelCheckpoint(number, epoch, hashlib.sha256(sealed).digest(), sealed)

    def seal_again(self, number: int, model: bytes, digest: bytes) -> ModelCheckpoint | None:
        """Return the checkpoint that the model was agreed as, under whichever epoch's key that was."""
        tries = (self.seal(number, np.frombuffer(model, np.float32), epoch) for epoch in sorted(self.seeds)[::-1])
        return next((checkpoint for checkpoint in tries if checkpoint.digest == digest), None)

    def open(self, checkpoint: ModelCheckpoint, size: int) -> NDArray[np.float32]:
        try:
            model = np.frombuffer(
                self._cipher(checkpoint.epoch, checkpoint.round).decrypt(checkpoint.sealed, None), "<f4"
            )
        except (InvalidTag, KeyError, ValueError):
            raise ProtocolError("the checkpoint was not sealed with the group key") from None
        intact = hashlib.sha256(checkpoint.sealed).digest() == checkpoint.digest
        if not intact or len(model) != size or not np.isfinite(model).all():
            raise ProtocolError("the checkpoint is malformed")
        return model

    def _cipher(self, epoch: int, number: int) -> AESSIV:
        return AESSIV(self._derive(epoch, 64, "checkpoint", number))

    def _derive(self, epoch: int, length: int, *purpose: object) -> bytes:
        return hashlib.shake_256(self.seeds[epoch] + msgspec.msgpack.encode(purpose)).digest(length)


def deal(request: Deal, charter: Charter, dealer: str, key: SiteKey, earlier: GroupKey | None) -> Grant:
    scheme = SCHEMES.get(charter.terms.encryption)
    secret, public = scheme.generate() if scheme else (b"", b"")
    seeds = (earlier.seeds if earlier else {}) | {request.epoch: secrets.token_bytes(32)}
    content = msgspec.msgpack.encode(GroupKey(request.epoch, request.holders, secret, seeds))
    sealed = {name: PublicKey(holder).seal(content, charter.digest) for name, holder in request.holders.items()}
    grant = Grant(request.epoch, dealer, request.holders, sealed, hashlib.sha256(content).digest(), public)
    return key.sign(grant, charter.digest)


def check_dealer(grant: Grant, charter: Charter, keys: Mapping[str, str]) -> None:
    if grant.dealer not in keys or not PublicKey(keys[grant.dealer]).signed(grant, charter.digest):
        raise ProtocolError(f"the group key was dealt by {grant.dealer!r}, whose key is not verified here")


def accept(grant: Grant, charter: Charter, holder: str, key: SiteKey, verified: Mapping[str, str]) -> GroupKey:
    check_dealer(grant, charter, verified)
    content = key.open(grant.sealed.get(holder, b""), charter.digest)
    try:
        group = msgspec.msgpack.decode(content, type=GroupKey)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ProtocolError("the group key is malformed") from None
    promised = (grant.commitment, grant.epoch, grant.holders)
    if (hashlib.sha256(content).digest(), group.epoch, group.holders) != promised or group.epoch not in group.seeds:
        raise ProtocolError("the group key is not the one that the other sites were given")
    return group
