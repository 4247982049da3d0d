"""Averaging updates: sites encrypt them, coordinators and relays check and add them, sites decrypt the sum."""

import hashlib
import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from feditd.federation.aggregation.robust import RULES, allowed_for
from feditd.federation.aggregation.updates import Vector, Whole, longest, shorten
from feditd.federation.crypto.group_key import GroupKey
from feditd.federation.crypto.schemes import SCHEMES
from feditd.federation.crypto.site_keys import PublicKey
from feditd.federation.protocol.messages import Open, ProtocolError, Receipt, Refusal, Reply, Train, Update
from feditd.federation.protocol.terms import FULL_WEIGHT, MOST_SITES_IN_A_ROUND, Charter


class Aggregation:
    def __init__(self, charter: Charter) -> None:
        self._charter = charter
        self._scheme = SCHEMES.get(charter.terms.encryption)
        self._longest = longest(charter.terms, charter.size)

    def wrap(self, update: Whole, receipt: Receipt, group: GroupKey) -> bytes:
        if not self._scheme:
            return _pack(update)
        return self._scheme.encrypt(group.secret, update * receipt.weight + group.pad(receipt, len(update)))

    def check_updates(
        self, train: Train, replies: Iterable[Reply], keys: Mapping[str, str]
    ) -> tuple[list[Update], list[Refusal]]:
        """Return the updates that pass every check that needs no secret key, and a refusal for each other."""
        updates: list[Update] = []
        refusals = []
        counted: set[str] = set()
        for reply in replies:
            if isinstance(reply, Refusal):
                refusals.append(reply)
            elif isinstance(reply, Update):
                try:
                    self._check(train, reply, keys, counted)
                except ProtocolError as error:
                    refusals.append(Refusal.of(reply.site, error))
                else:
                    updates.append(reply)
                    counted.update(receipt.site for receipt in reply.receipts)
        return sorted(updates, key=lambda update: update.site), refusals

    def add(self, train: Train, updates: Sequence[Update]) -> Open:
        """Encrypted, the result is the weighted sum. In the clear it is the result of the federation's rule."""
        receipts = [receipt for update in updates for receipt in update.receipts]
        if len(updates) == 1:
            return Open(train, receipts, updates[0].payload)
        if self._scheme:
            payloads = [update.payload for update in updates]
            return Open(train, receipts, self._scheme.add(train.public, payloads, self._charter.size))
        terms = self._charter.terms
        rows = np.array([self._unpack(update.payload) for update in updates])
        weights = np.array([sum(receipt.weight for receipt in update.receipts) for update in updates], float)
        result = RULES[terms.rule](rows, weights, allowed_for(len(rows), terms.hostile))
        room_to_round = np.sqrt(self._charter.size) / 2
        return Open(train, receipts, _pack(np.rint(shorten(result, self._longest - room_to_round)).astype(np.int64)))

    def open(self, total: Open, group: GroupKey, keys: Mapping[str, str]) -> Vector:
        """Return the round's mean update, in units. Raises `ProtocolError` for a round that must not be applied."""
        self._check_receipts(total.train, total.receipts, keys)
        if len(total.receipts) < (cohort := self._charter.terms.cohort):
            raise ProtocolError(f"the sum comes from {len(total.receipts)} sites, and the terms ask for {cohort}")
        if not self._scheme:
            return self._unpack(total.payload)
        summed = self._scheme.decrypt(group.secret, total.payload, self._charter.size)
        for receipt in total.receipts:
            summed -= group.pad(receipt, len(summed))
        mean = summed / sum(receipt.weight for receipt in total.receipts)
        if np.linalg.norm(mean) > self._longest:
            raise ProtocolError("the sum is too long: an update was not clipped, or it is not the listed sites' sum")
        return mean

    def _check(self, train: Train, update: Update, keys: Mapping[str, str], counted: set[str]) -> None:
        self._check_receipts(train, update.receipts, keys)
        if any(receipt.site in counted for receipt in update.receipts):
            raise ProtocolError("the update was sent twice")
        if len(update.receipts) == 1 and hashlib.sha256(update.payload).digest() != update.receipts[0].payload_hash:
            raise ProtocolError("the update is not the one that was signed")
        if self._scheme:
            self._scheme.add(train.public, [update.payload], self._charter.size)
        else:
            self._unpack(update.payload)

    def _check_receipts(self, train: Train, receipts: Sequence[Receipt], keys: Mapping[str, str]) -> None:
        if not 0 < len({receipt.site for receipt in receipts}) == len(receipts) <= MOST_SITES_IN_A_ROUND:
            raise ProtocolError("the list of contributors is empty, too long or names a site twice")
        for receipt in receipts:
            if receipt.site not in keys or not PublicKey(keys[receipt.site]).signed(receipt, self._charter.digest):
                raise ProtocolError(f"the update of {receipt.site!r} is not signed by a site that takes part")
            if (receipt.round, receipt.epoch, receipt.base) != (train.round, train.epoch, train.base):
                raise ProtocolError(f"the update of {receipt.site} is stale: it is for another round, key or model")
            if not 0 < receipt.weight <= FULL_WEIGHT:
                raise ProtocolError(f"the weight of {receipt.site} is {receipt.weight}, and not 1 to {FULL_WEIGHT}")

    def _unpack(self, payload: bytes) -> Vector:
        inflater, expected = zlib.decompressobj(), 2 * self._charter.size
        try:
            content = inflater.decompress(payload, expected + 1)
        except zlib.error:
            raise ProtocolError("the update is malformed") from None
        if len(content) != expected or not inflater.eof or inflater.unused_data:
            raise ProtocolError(f"the update has the wrong size: it must be {self._charter.size:,} numbers")
        update = np.frombuffer(content, np.uint8).reshape(2, -1).T.copy().view("<i2")[:, 0].astype(np.float64)
        if np.linalg.norm(update) > self._longest:
            raise ProtocolError("the update is longer than the terms allow")
        return update


def _pack(update: Whole) -> bytes:
    """High bytes are nearly all alike, and compress well when they are stored together."""
    return zlib.compress(update.astype("<i2").view(np.uint8).reshape(-1, 2).T.tobytes())
