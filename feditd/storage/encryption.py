"""Authenticated encryption. To seal is to encrypt, and to open is to decrypt and verify."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from feditd.errors import FeditdError

_NONCE_BYTES = 12


class BrokenSealError(FeditdError):
    """Sealed bytes were changed, or sealed with another key."""


class Seal:
    """AES-256-GCM under one key."""

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise BrokenSealError("sealed data is damaged, or was sealed with another key") from None
