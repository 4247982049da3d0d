"""A site's side of secure aggregation, for one round."""

import secrets
from collections.abc import Mapping

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec.structs import replace

from feditd.federation.crypto import shamir
from feditd.federation.crypto.masks import Mask, Roster, check_advertisement
from feditd.federation.crypto.site_keys import SiteKey, check_signed
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Advertisement, ProtocolError, Train
from feditd.federation.protocol.terms import Charter

_NONCE = bytes(12)  # each key encrypts one message
_STEPS = (messages.ShareKeys, messages.MaskUpdate, messages.Confirm, messages.Unmask)


class Masking:
    """Each step is taken once and in order, and none after a refusal.

    The secrets are new in each round and are never stored, so a site that restarts has dropped out.
    """

    def __init__(
        self, name: str, key: SiteKey, keys: Mapping[str, str], charter: Charter, train: Train, weight: int
    ) -> None:
        """`keys` are those of the sites that may take part, all verified by this one."""
        self._name = name
        self._key = key
        self._keys = keys
        self._train = train
        self._cohort = charter.terms.cohort
        self._scope = charter.scope(train)
        self._cipher_secret, self._mask_secret = X25519PrivateKey.generate(), X25519PrivateKey.generate()
        self._own_seed = secrets.token_bytes(shamir.SECRET_BYTES)
        publics = (secret.public_key().public_bytes_raw() for secret in (self._cipher_secret, self._mask_secret))
        self.advertisement = key.sign(Advertisement(name, weight, next(publics), next(publics)), self._scope)
        self._steps: list[type] = list(_STEPS)
        self._roster: Roster
        self._shares: dict[str, bytes] = {}  # of each site's mask key, followed by that of its own seed
        self._survivors: list[str] = []

    def share_keys(self, request: messages.ShareKeys) -> messages.KeyShares:
        later = self._begin(request)
        roster = self._roster = Roster(request.advertisements, self._cohort, self._scope)
        if roster.sites.get(self._name) != self.advertisement:
            raise ProtocolError("the list of keys lacks this site's")
        roster.require(len(roster.sites), "advertised keys")
        for advertisement in request.advertisements:
            check_advertisement(advertisement, self._keys, self._scope)
        own = self._mask_secret.private_bytes_raw(), self._own_seed
        of_key, of_seed = (shamir.split(secret, roster.threshold, len(roster.sites)) for secret in own)
        shares = {site: a + b for site, a, b in zip(roster.sites, of_key, of_seed, strict=True)}
        self._shares = {self._name: shares.pop(self._name)}
        sealed = {site: self._cipher(self._name, site).encrypt(_NONCE, share, None) for site, share in shares.items()}
        self._steps = later
        return messages.KeyShares(self._name, sealed)

    def masks(self, request: messages.MaskUpdate) -> list[Mask]:
        """Return this site's own mask, and one that it shares with each site that sent it shares."""
        later, roster = self._begin(request), self._roster
        if request.train != replace(self._train, total_weight=roster.total_weight):
            raise ProtocolError("the round is not the one that the keys were advertised for")
        received = request.shares.get(self._name, {})
        if not received.keys() <= roster.sites.keys() - {self._name}:
            raise ProtocolError("there are shares from a site that advertised no keys")
        roster.require(len(received) + 1, "shared their keys")
        for site, sealed in received.items():
            try:
                self._shares[site] = self._cipher(site, self._name).decrypt(_NONCE, sealed, None)
            except InvalidTag:
                raise ProtocolError(f"the shares from {site} were changed, or are for another list of keys") from None
        pairs = [roster.pair_mask(self._name, site, self._name, self._mask_secret) for site in received]
        self._steps = later
        return [Mask(1, self._own_seed), *pairs]

    def confirm(self, request: messages.Confirm) -> messages.Confirmed:
        later, survivors = self._begin(request), set(request.survivors)
        if not {self._name} <= survivors <= self._shares.keys():
            raise ProtocolError("the list of survivors lacks this site, or names one that shared no keys with it")
        self._roster.require(len(survivors), "sent an update")
        self._survivors = sorted(survivors)
        statement = self._key.sign(self._roster.survivors(self._name, self._survivors), self._scope)
        self._steps = later
        return messages.Confirmed(self._name, statement.signature)

    def unmask(self, request: messages.Unmask) -> messages.Revealed:
        """Reveal, of each site, the share of its own seed if it survived, or else that of its mask key. Never both."""
        self._begin(request)
        self._roster.require(len(request.signatures), "confirmed the list of survivors")
        keys = {site: self._keys[site] for site in self._survivors}
        for site, signature in request.signatures.items():
            statement = self._roster.survivors(site, self._survivors, signature)
            check_signed(statement, keys, self._scope, "the list of survivors")
        of_key, of_seed = slice(shamir.SHARE_BYTES), slice(shamir.SHARE_BYTES, None)
        return messages.Revealed(
            self._name, {site: share[of_seed if site in keys else of_key] for site, share in self._shares.items()}
        )

    def _begin(self, request: messages.MaskingStep) -> list[type]:
        """Return the later steps, which the caller allows once this one has passed its checks."""
        steps, self._steps = self._steps, []
        if request.round != self._train.round or steps[:1] != [type(request)]:
            raise ProtocolError(f"a step of round {request.round} was repeated, or came out of order")
        return steps[1:]

    def _cipher(self, sender: str, recipient: str) -> AESGCM:
        return AESGCM(self._roster.share_key(sender, recipient, self._name, self._cipher_secret))
