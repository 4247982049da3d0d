"""Shamir's secret sharing of 256-bit secrets, over a prime field.

PyCryptodome's shares only 128 bits, and would take minutes for a round of a few hundred sites.
"""

import math
import secrets
from collections.abc import Callable, Sequence

PRIME = 2**256 + 297  # the first above every secret
SECRET_BYTES, SHARE_BYTES = 32, 33


def split(secret: bytes, threshold: int, count: int) -> list[bytes]:
    """Return `count` shares. Any `threshold` of them give the secret, and fewer tell nothing of it."""
    coefficients = [*(secrets.randbelow(PRIME) for _ in range(threshold - 1)), int.from_bytes(secret)]
    shares = []
    for x in range(1, count + 1):
        value = 0
        for coefficient in coefficients:
            value = (value * x + coefficient) % PRIME
        shares.append(value.to_bytes(SHARE_BYTES))
    return shares


def combiner(positions: Sequence[int]) -> Callable[[Sequence[bytes]], bytes]:
    """Return a function that gives a secret from its shares at these positions of what `split` returned.

    Wrong shares, or too few, give a wrong secret and no error.
    """
    xs = [position + 1 for position in positions]
    factors = [
        math.prod(other for other in xs if other != x)
        * pow(math.prod(other - x for other in xs if other != x), -1, PRIME)
        for x in xs
    ]

    def combine(shares: Sequence[bytes]) -> bytes:
        value = sum(factor * int.from_bytes(share) for factor, share in zip(factors, shares, strict=True)) % PRIME
        return value.to_bytes(SHARE_BYTES)[-SECRET_BYTES:]

    return combine
