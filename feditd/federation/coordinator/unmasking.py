"""The coordinator's side of secure aggregation. The sum that it unmasks still has the sites' pads on it."""

from collections.abc import Callable, Collection, Iterator, Mapping

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from msgspec.structs import replace

from feditd.federation.aggregation.modes import Masked
from feditd.federation.coordinator.sites import Kind, Sites
from feditd.federation.crypto import shamir
from feditd.federation.crypto.masks import Mask, Roster, check_advertisement
from feditd.federation.crypto.site_keys import check_signed
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Advertisement, ProtocolError, Refusal, Request, Train
from feditd.federation.protocol.terms import Charter

_SEALED_BYTES = 2 * shamir.SHARE_BYTES + 16  # with the tag of AES-GCM


class Unmasking:
    """One round. A site that misses a step, or whose answer is refused, is not asked again."""

    def __init__(self, charter: Charter, sites: Sites, train: Train, refusals: dict[str, str]) -> None:
        """The reason for each refused answer is added to `refusals`."""
        self._charter = charter
        self._sites = sites
        self._train = train
        self._refusals = refusals
        self._scope = charter.scope(train)
        self._keys = sites.keys
        self._roster: Roster
        self._sharing: Collection[str] = ()

    def exchange_keys(self, sampled: Collection[str]) -> messages.MaskUpdate:
        """Have the sites train, advertise keys and share them. Return the request for their masked updates."""
        advertised = self._step(
            self._train, sampled, Advertisement, lambda reply: check_advertisement(reply, self._keys, self._scope)
        )
        if len(advertised) < (cohort := self._charter.terms.cohort):
            raise ProtocolError(f"{len(advertised)} of {len(sampled)} sites trained, and the terms ask for {cohort}")
        roster = self._roster = Roster(list(advertised.values()), cohort, self._scope)

        def check(reply: messages.KeyShares) -> None:
            expected = dict.fromkeys(roster.sites.keys() - {reply.site}, _SEALED_BYTES)
            if {site: len(sealed) for site, sealed in reply.sealed.items()} != expected:
                raise ProtocolError("its shares are malformed, or not for the sites that advertised keys")

        request = messages.ShareKeys(self._train.round, list(advertised.values()))
        shared = self._sharing = self._step(request, advertised, messages.KeyShares, check)
        roster.require(len(shared), "shared their keys")
        shares = {site: {s: reply.sealed[site] for s, reply in shared.items() if s != site} for site in shared}
        return messages.MaskUpdate(replace(self._train, total_weight=roster.total_weight), shares)

    def unmask(self, total: messages.Open) -> messages.Open:
        roster, survivors = self._roster, sorted(receipt.site for receipt in total.receipts)
        roster.require(len(survivors), "sent an update")

        def check_confirmed(reply: messages.Confirmed) -> None:
            statement = roster.survivors(reply.site, survivors, reply.signature)
            check_signed(statement, self._keys, self._scope, "the list of survivors")

        def check_revealed(reply: messages.Revealed) -> None:
            if {site: len(share) for site, share in reply.shares.items()} != expected:
                raise ProtocolError("its shares are malformed")

        expected, number = dict.fromkeys(self._sharing, shamir.SHARE_BYTES), self._train.round
        confirmed = self._step(messages.Confirm(number, survivors), survivors, messages.Confirmed, check_confirmed)
        roster.require(len(confirmed), "confirmed the list of survivors")
        request = messages.Unmask(number, {site: reply.signature for site, reply in confirmed.items()})
        revealed = self._step(request, confirmed, messages.Revealed, check_revealed)
        roster.require(len(revealed), "revealed their shares")
        opposite = (Mask(-mask.sign, mask.seed) for mask in self._masks_left(survivors, revealed))
        return replace(total, payload=Masked(self._charter, total.train).ring.add_masks(total.payload, opposite))

    def _masks_left(self, survivors: Collection[str], revealed: Mapping[str, messages.Revealed]) -> Iterator[Mask]:
        """Each survivor's own mask, and those that it shared with the sites that sent no update."""
        holders, order = self._sites.shuffled(revealed)[: self._roster.threshold], list(self._roster.sites)
        combine = shamir.combiner([order.index(holder) for holder in holders])
        for site in self._sharing:
            secret = combine([revealed[holder].shares[site] for holder in holders])
            if site in survivors:
                yield Mask(1, secret)
            else:
                key = X25519PrivateKey.from_private_bytes(secret)
                yield from (self._roster.pair_mask(survivor, site, site, key) for survivor in survivors)

    def _step(
        self, request: Request, sites: Collection[str], kind: type[Kind], check: Callable[[Kind], None]
    ) -> dict[str, Kind]:
        passed: dict[str, Kind] = {}
        for reply in self._sites.ask(request, sites):
            try:
                if isinstance(reply, Refusal):
                    raise ProtocolError(reply.reason)
                if isinstance(reply, kind):
                    check(reply)
                    passed[reply.site] = reply
            except ProtocolError as error:
                self._refusals[reply.site] = str(error)[:500]
        return passed
