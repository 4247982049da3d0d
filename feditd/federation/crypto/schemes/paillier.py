"""Paillier's scheme with g = n + 1, and many numbers packed into each ciphertext.

Every site knows the factors of n, so it works modulo their squares, which is several times faster.
"""

import math
import secrets
from collections.abc import Sequence

import msgspec
import numpy as np
from Crypto.Math.Numbers import Integer
from cryptography.hazmat.primitives.asymmetric import rsa

from feditd.federation.aggregation.updates import Whole
from feditd.federation.protocol.messages import ProtocolError

_KEY_BITS = 3072
_SLOT_BITS = 40
_SLOTS = (_KEY_BITS - 1) // _SLOT_BITS
_WIDTH = 2 * _KEY_BITS // 8
_HALF = 1 << (_SLOT_BITS - 1)
_BIAS = sum(_HALF << (_SLOT_BITS * slot) for slot in range(_SLOTS))  # lifts every slot above zero


def generate() -> tuple[bytes, bytes]:
    factors = rsa.generate_private_key(65537, _KEY_BITS).private_numbers()
    return msgspec.json.encode([factors.p, factors.q]), (factors.p * factors.q).to_bytes(_KEY_BITS // 8)


def encrypt(secret: bytes, values: Whole) -> bytes:
    p, q = msgspec.json.decode(secret, type=tuple[int, int])
    n, ciphertexts = p * q, []
    for at in range(0, len(values), _SLOTS):
        packed = sum(value << (_SLOT_BITS * slot) for slot, value in enumerate(values[at : at + _SLOTS].tolist()))
        # Modulo the square of a prime factor, the n-th powers are exactly that prime's powers.
        blind = _join({f * f: _power(secrets.randbelow(f - 1) + 1, f, f * f) for f in (p, q)})
        ciphertexts.append((1 + packed * n) * blind % (n * n))
    return b"".join(ciphertext.to_bytes(_WIDTH) for ciphertext in ciphertexts)


def add(public: bytes, payloads: Sequence[bytes], size: int) -> bytes:
    if len(public) != _KEY_BITS // 8 or not public[0]:
        raise ProtocolError("the public key is malformed")
    n = int.from_bytes(public)
    total = _ciphertexts(payloads[0], n, size)
    for payload in payloads[1:]:
        total = [a * b % (n * n) for a, b in zip(total, _ciphertexts(payload, n, size), strict=True)]
    return b"".join(ciphertext.to_bytes(_WIDTH) for ciphertext in total)


def decrypt(secret: bytes, payload: bytes, size: int) -> Whole:
    p, q = msgspec.json.decode(secret, type=tuple[int, int])
    inverses = {p: pow(-q, -1, p), q: pow(-p, -1, q)}
    values: list[int] = []
    for ciphertext in _ciphertexts(payload, p * q, size):
        halves = {f: (_power(ciphertext, f - 1, f * f) - 1) // f * inverses[f] % f for f in (p, q)}
        packed = (_join(halves) + _BIAS) % (p * q)
        values += ((packed >> (_SLOT_BITS * slot)) % (2 * _HALF) - _HALF for slot in range(_SLOTS))
    return np.array(values[:size], np.int64)


def _power(base: int, exponent: int, modulus: int) -> int:
    """Unlike `pow`, this takes constant time and lets other threads run."""
    return int(Integer(base % modulus).inplace_pow(exponent, modulus))


def _join(remainders: dict[int, int]) -> int:
    """The Chinese remainder theorem, for a map of two moduli to their remainders."""
    (modulus_a, a), (modulus_b, b) = remainders.items()
    return a + modulus_a * ((b - a) * pow(modulus_a, -1, modulus_b) % modulus_b)


def _ciphertexts(payload: bytes, n: int, size: int) -> list[int]:
    if len(payload) != math.ceil(size / _SLOTS) * _WIDTH:
        raise ProtocolError("the ciphertext is malformed: it has the wrong size")
    numbers = [int.from_bytes(payload[at : at + _WIDTH]) for at in range(0, len(payload), _WIDTH)]
    if not all(0 < number < n * n for number in numbers):
        raise ProtocolError("the ciphertext is malformed: it is out of range")
    return numbers
