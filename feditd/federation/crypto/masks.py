"""What sites and the coordinator share of secure aggregation: its threshold, keys and masks.

The protocol is that of Bonawitz and others, "Practical Secure Aggregation for Privacy-Preserving Machine Learning"
(2017), with the signatures and the consistency check that it has for an active adversary.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from feditd.federation.crypto.shamir import SECRET_BYTES
from feditd.federation.crypto.site_keys import check_signed
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Advertisement, ProtocolError, Survivors
from feditd.federation.protocol.terms import FULL_WEIGHT, MOST_SITES_IN_A_ROUND


class Mask(NamedTuple):
    sign: int
    seed: bytes


def expand(seed: bytes, count: int) -> NDArray[np.uint32]:
    """Return pseudorandom numbers: the key stream of AES-256 in counter mode. A seed serves one purpose only."""
    return np.frombuffer(
        Cipher(algorithms.AES256(seed), modes.CTR(bytes(16))).encryptor().update(bytes(4 * count)), "<u4"
    )


def threshold(sites: int, cohort: int) -> int:
    """How many of the sites that advertised keys must stay to the end.

    Twice this exceeds the sites by at least two. So one member who tells different sites different things cannot
    bring two lists of survivors to the threshold.
    """
    return max(-(-2 * sites // 3), (sites + 1) // 2 + 1, cohort)


def check_advertisement(advertisement: Advertisement, keys: Mapping[str, str], scope: bytes) -> None:
    check_signed(advertisement, keys, scope, "the advertisement")
    if not 0 < advertisement.weight <= FULL_WEIGHT:
        raise ProtocolError(f"the weight of {advertisement.site} is {advertisement.weight}, and not 1 to {FULL_WEIGHT}")
    for public in (advertisement.cipher_key, advertisement.mask_key):
        _exchange(X25519PrivateKey.generate(), public, advertisement.site)


class Roster:
    """The sites that advertised keys for a round. Every derived key and every confirmation covers the whole list."""

    def __init__(self, advertisements: Sequence[Advertisement], cohort: int, scope: bytes) -> None:
        self.sites = {one.site: one for one in sorted(advertisements, key=lambda one: one.site)}
        publics = {public for one in advertisements for public in (one.cipher_key, one.mask_key)}
        if not len(publics) == 2 * len(self.sites) == 2 * len(advertisements) <= 2 * MOST_SITES_IN_A_ROUND:
            raise ProtocolError("the list of keys is too long, or holds a site or a key twice")
        self.threshold = threshold(len(self.sites), cohort)
        self.total_weight = sum(one.weight for one in advertisements)
        self.digest = hashlib.sha256(messages.encode((scope, list(self.sites.values())))).digest()

    def require(self, count: int, step: str) -> None:
        if count < self.threshold:
            raise ProtocolError(
                f"{count} of {len(self.sites)} sites {step}, and secure aggregation needs {self.threshold}"
            )

    def survivors(self, site: str, survivors: Sequence[str], signature: bytes = b"") -> Survivors:
        return Survivors(site, self.digest, sorted(survivors), signature)

    def pair_mask(self, site: str, other: str, holder: str, secret: X25519PrivateKey) -> Mask:
        """The mask that `site` adds and `other` subtracts, from the secret key of `holder`, which is either."""
        peer = self.sites[other if holder == site else site]
        seed = self._derive(_exchange(secret, peer.mask_key, peer.site), "mask", *sorted((site, other)))
        return Mask(1 if site > other else -1, seed)

    def share_key(self, sender: str, recipient: str, holder: str, secret: X25519PrivateKey) -> bytes:
        """The key for the one message that `sender` sends `recipient`, from the secret key of either."""
        peer = self.sites[recipient if holder == sender else sender]
        return self._derive(_exchange(secret, peer.cipher_key, peer.site), "shares", sender, recipient)

    def _derive(self, shared: bytes, *purpose: str) -> bytes:
        return HKDF(hashes.SHA256(), SECRET_BYTES, self.digest, messages.encode(purpose)).derive(shared)


def _exchange(secret: X25519PrivateKey, public: bytes, site: str) -> bytes:
    try:
        return secret.exchange(X25519PublicKey.from_public_bytes(public))
    except ValueError:
        raise ProtocolError(f"the key that {site} advertised is malformed") from None
