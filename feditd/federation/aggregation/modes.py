"""The forms in which updates travel and are added: masked, homomorphically encrypted, or in the clear."""

import math
import zlib
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from feditd.federation.aggregation.ring import STEP, Ring
from feditd.federation.aggregation.robust import RULES, allowed_for
from feditd.federation.aggregation.updates import Vector, Whole, longest, shorten
from feditd.federation.crypto.group_key import GroupKey
from feditd.federation.crypto.schemes import SCHEMES
from feditd.federation.protocol.messages import Open, ProtocolError, Receipt, Train, Update
from feditd.federation.protocol.terms import Charter


class Mode(Protocol):
    """For one round."""

    def wrap(self, update: Whole, receipt: Receipt, group: GroupKey, seed: int) -> bytes: ...

    def check(self, payload: bytes) -> None:
        """Raises `ProtocolError` unless it can be added."""

    def add(self, updates: Sequence[Update]) -> bytes: ...

    def open(self, total: Open, group: GroupKey) -> Vector:
        """Return the mean update, in units. Raises `ProtocolError` for one that honest sites cannot have made."""


def mode_of(charter: Charter, train: Train) -> Mode:
    if charter.terms.encryption == "secagg":
        return Masked(charter, train)
    return _Clear(charter, train) if charter.terms.encryption == "none" else _Homomorphic(charter, train)


class _Round:
    def __init__(self, charter: Charter, train: Train) -> None:
        self._terms = charter.terms
        self._train = train
        self._size = train.size or charter.size
        self._longest = longest(charter.terms, self._size)

    def _require_short(self, mean: Vector, rounding: float = 0) -> Vector:
        if np.linalg.norm(mean) > self._longest + rounding:
            raise ProtocolError("the sum is too long: an update was not clipped, or it is not the listed sites' sum")
        return mean


class Masked(_Round):
    """Each site sends its share of the mean, with its pad. The masks of secure aggregation go on top of that."""

    def __init__(self, charter: Charter, train: Train) -> None:
        super().__init__(charter, train)
        self.ring = Ring(self._size, self._longest, train.round)

    def wrap(self, update: Whole, receipt: Receipt, group: GroupKey, seed: int) -> bytes:
        share = self.ring.encode(update.astype(np.float64) * (receipt.weight / self._train.total_weight), seed)
        return self.ring.pack(share + group.pad(receipt, len(share)))

    def check(self, payload: bytes) -> None:
        self.ring.unpack(payload)

    def add(self, updates: Sequence[Update]) -> bytes:
        total = np.zeros(self.ring.length, np.int64)
        for update in updates:
            total += self.ring.unpack(update.payload)
        return self.ring.pack(total)

    def open(self, total: Open, group: GroupKey) -> Vector:
        summed = self.ring.decode(_without_pads(self.ring.unpack(total.payload), total.receipts, group))
        scale, sites = self._train.total_weight / _weight(total.receipts), len(total.receipts)
        return self._require_short(summed * scale, rounding=STEP * scale * (math.sqrt(sites * self._size) + sites))


class _Homomorphic(_Round):
    def wrap(self, update: Whole, receipt: Receipt, group: GroupKey, seed: int) -> bytes:
        padded = update * receipt.weight + group.pad(receipt, len(update))
        return SCHEMES[self._terms.encryption].encrypt(group.secret, padded)

    def check(self, payload: bytes) -> None:
        SCHEMES[self._terms.encryption].add(self._train.public, [payload], self._size)

    def add(self, updates: Sequence[Update]) -> bytes:
        payloads = [update.payload for update in updates]
        return SCHEMES[self._terms.encryption].add(self._train.public, payloads, self._size)

    def open(self, total: Open, group: GroupKey) -> Vector:
        summed = SCHEMES[self._terms.encryption].decrypt(group.secret, total.payload, self._size)
        return self._require_short(_without_pads(summed, total.receipts, group) / _weight(total.receipts))


class _Clear(_Round):
    """The sum is the result of the federation's rule."""

    def wrap(self, update: Whole, receipt: Receipt, group: GroupKey, seed: int) -> bytes:
        return _pack(update)

    def check(self, payload: bytes) -> None:
        self._unpack(payload)

    def add(self, updates: Sequence[Update]) -> bytes:
        rows = np.array([self._unpack(update.payload) for update in updates])
        weights = np.array([_weight(update.receipts) for update in updates], float)
        result = RULES[self._terms.rule](rows, weights, allowed_for(len(rows), self._terms.hostile))
        room_to_round = np.sqrt(self._size) / 2
        return _pack(np.rint(shorten(result, self._longest - room_to_round)).astype(np.int64))

    def open(self, total: Open, group: GroupKey) -> Vector:
        return self._unpack(total.payload)

    def _unpack(self, payload: bytes) -> Vector:
        inflater, expected = zlib.decompressobj(), 2 * self._size
        try:
            content = inflater.decompress(payload, expected + 1)
        except zlib.error:
            raise ProtocolError("the update is malformed") from None
        if len(content) != expected or not inflater.eof or inflater.unused_data:
            raise ProtocolError(f"the update has the wrong size: it must be {self._size:,} numbers")
        update = np.frombuffer(content, np.uint8).reshape(2, -1).T.copy().view("<i2")[:, 0].astype(np.float64)
        if np.linalg.norm(update) > self._longest:
            raise ProtocolError("the update is longer than the terms allow")
        return update


def _pack(update: Whole) -> bytes:
    """High bytes are nearly all alike, and compress well when they are stored together."""
    return zlib.compress(update.astype("<i2").view(np.uint8).reshape(-1, 2).T.tobytes())


def _weight(receipts: Sequence[Receipt]) -> int:
    return sum(receipt.weight for receipt in receipts)


def _without_pads(summed: Whole, receipts: Sequence[Receipt], group: GroupKey) -> Whole:
    for receipt in receipts:
        summed -= group.pad(receipt, len(summed))
    return summed
