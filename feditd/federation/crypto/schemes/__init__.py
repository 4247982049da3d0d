"""Additively homomorphic encryption of whole numbers. Each sum stays below 2**39 in size."""

from collections.abc import Sequence
from typing import Protocol

from feditd.federation.aggregation.updates import Whole
from feditd.federation.crypto.schemes import ckks, paillier


class Scheme(Protocol):
    def generate(self) -> tuple[bytes, bytes]:
        """Return a new secret, and the public part that adding needs."""

    def encrypt(self, secret: bytes, values: Whole) -> bytes: ...

    def add(self, public: bytes, payloads: Sequence[bytes], size: int) -> bytes:
        """Raises `ProtocolError` unless each payload has the form of `size` encrypted numbers."""

    def decrypt(self, secret: bytes, payload: bytes, size: int) -> Whole:
        """Raises `ProtocolError` as `add` does."""


SCHEMES: dict[str, Scheme] = {"ckks": ckks, "paillier": paillier}
