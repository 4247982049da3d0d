"""Averaging one round's updates: coordinators and relays check and add them, and sites check and open the sum."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from feditd.federation.aggregation.modes import mode_of
from feditd.federation.aggregation.updates import Vector
from feditd.federation.crypto.group_key import GroupKey
from feditd.federation.crypto.site_keys import check_signed
from feditd.federation.protocol.messages import Open, ProtocolError, Receipt, Refusal, Reply, Train, Update
from feditd.federation.protocol.terms import FULL_WEIGHT, MOST_SITES_IN_A_ROUND, Charter


class Aggregation:
    def __init__(self, charter: Charter, train: Train, keys: Mapping[str, str]) -> None:
        """`keys` are those of the sites that may contribute."""
        self._cohort = charter.terms.cohort
        self._train = train
        self._keys = keys
        self._scope = charter.scope(train)
        self._mode = mode_of(charter, train)

    def check_updates(self, replies: Iterable[Reply]) -> tuple[list[Update], list[Refusal]]:
        """Return the updates that pass every check that needs no secret key, and a refusal for each other."""
        updates: list[Update] = []
        refusals = []
        counted: set[str] = set()
        for reply in replies:
            if isinstance(reply, Refusal):
                refusals.append(reply)
            elif isinstance(reply, Update):
                try:
                    self._check(reply, counted)
                except ProtocolError as error:
                    refusals.append(Refusal.of(reply.site, error))
                else:
                    updates.append(reply)
                    counted.update(receipt.site for receipt in reply.receipts)
        return sorted(updates, key=lambda update: update.site), refusals

    def add(self, updates: Sequence[Update]) -> Open:
        receipts = [receipt for update in updates for receipt in update.receipts]
        return Open(self._train, receipts, updates[0].payload if len(updates) == 1 else self._mode.add(updates))

    def open(self, total: Open, group: GroupKey) -> Vector:
        """Return the round's mean update, in units. Raises `ProtocolError` for a round that must not be applied."""
        self._check_receipts(total.receipts)
        if len(total.receipts) < self._cohort:
            raise ProtocolError(f"the sum comes from {len(total.receipts)} sites, and the terms ask for {self._cohort}")
        return self._mode.open(total, group)

    def _check(self, update: Update, counted: set[str]) -> None:
        self._check_receipts(update.receipts)
        if any(receipt.site in counted for receipt in update.receipts):
            raise ProtocolError("the update was sent twice")
        if len(update.receipts) == 1 and hashlib.sha256(update.payload).digest() != update.receipts[0].payload_hash:
            raise ProtocolError("the update is not the one that was signed")
        self._mode.check(update.payload)

    def _check_receipts(self, receipts: Sequence[Receipt]) -> None:
        if not 0 < len({receipt.site for receipt in receipts}) == len(receipts) <= MOST_SITES_IN_A_ROUND:
            raise ProtocolError("the list of contributors is empty, too long or names a site twice")
        train = self._train
        for receipt in receipts:
            check_signed(receipt, self._keys, self._scope, "the update")
            if (receipt.round, receipt.epoch, receipt.base) != (train.round, train.epoch, train.base):
                raise ProtocolError(f"the update of {receipt.site} is stale: it is for another round, key or model")
            if not 0 < receipt.weight <= FULL_WEIGHT:
                raise ProtocolError(f"the weight of {receipt.site} is {receipt.weight}, and not 1 to {FULL_WEIGHT}")
