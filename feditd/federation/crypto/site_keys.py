"""A site's own key: it signs with P-384, as Flower's nodes do, and receives secrets by HPKE over X25519."""

import base64
import hashlib
from collections.abc import Mapping
from typing import TypeVar

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from msgspec import msgpack, structs

from feditd.errors import InputError
from feditd.federation.protocol.messages import (
    Advertisement,
    Endorsement,
    Grant,
    ProtocolError,
    Receipt,
    StarterCopy,
    Survivors,
)

BySite = Receipt | Advertisement | Survivors | Endorsement | StarterCopy
Signed = TypeVar("Signed", Grant, Receipt, Advertisement, Survivors, Endorsement, StarterCopy)

_PREFIX = "fk1."
_POINT_BYTES, _CHECK_BYTES = 49, 3
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_ECDSA = ec.ECDSA(hashes.SHA384())


class PublicKey:
    def __init__(self, text: str) -> None:
        """Raises `InputError` unless `text` is what `feditd federation key` prints."""
        try:
            raw = base64.urlsafe_b64decode(text.removeprefix(_PREFIX))[:-_CHECK_BYTES]
            if _encode_key(raw) != text:
                raise ValueError
            self.signing = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP384R1(), raw[:_POINT_BYTES])
            self._receiving = x25519.X25519PublicKey.from_public_bytes(raw[_POINT_BYTES:])
        except ValueError:
            raise InputError(f"{text[:16]!r}… is not a site key as `feditd federation key` prints it") from None

    def signed(self, statement: Grant | BySite, charter: bytes) -> bool:
        try:
            self.signing.verify(statement.signature, _signable(statement, charter), _ECDSA)
        except InvalidSignature:
            return False
        return True

    def seal(self, secret: bytes, charter: bytes) -> bytes:
        return _SUITE.encrypt(secret, self._receiving, info=charter)


class SiteKey:
    def __init__(self, seed: bytes) -> None:
        drawn = hashlib.shake_256(b"feditd site key" + seed).digest(79)
        self.signing = ec.derive_private_key(int.from_bytes(drawn[:47]) + 1, ec.SECP384R1())
        self._receiving = x25519.X25519PrivateKey.from_private_bytes(drawn[47:])
        point = self.signing.public_key().public_bytes(Encoding.X962, PublicFormat.CompressedPoint)
        self.public = _encode_key(point + self._receiving.public_key().public_bytes_raw())

    def sign(self, statement: Signed, charter: bytes) -> Signed:
        return structs.replace(statement, signature=self.signing.sign(_signable(statement, charter), _ECDSA))

    def open(self, sealed: bytes, charter: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, self._receiving, info=charter)
        except (InvalidTag, ValueError):
            raise ProtocolError("the group key is not sealed to this site") from None


def is_signed(statement: BySite, keys: Mapping[str, str], scope: bytes) -> bool:
    return statement.site in keys and PublicKey(keys[statement.site]).signed(statement, scope)


def check_signed(statement: BySite, keys: Mapping[str, str], scope: bytes, what: str) -> None:
    if not is_signed(statement, keys, scope):
        raise ProtocolError(f"{what} of {statement.site[:64]!r} is not signed for this round by a site that takes part")


def _encode_key(raw: bytes) -> str:
    return _PREFIX + base64.urlsafe_b64encode(raw + hashlib.sha256(raw).digest()[:_CHECK_BYTES]).decode()


def _signable(statement: Grant | BySite, charter: bytes) -> bytes:
    unsigned = structs.replace(statement, signature=b"")
    return msgpack.encode(("feditd", type(statement).__name__, charter, unsigned), order="deterministic")
