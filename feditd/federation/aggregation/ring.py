"""Updates as numbers modulo a power of two, with as few bits as their weighted mean needs.

A masked update does not compress. So it is first rotated at random, which spreads its length evenly over all its
numbers, and then none of them is large.
"""

import hashlib
import math
from collections.abc import Iterable

import numpy as np

from feditd.federation.aggregation.updates import Vector, Whole
from feditd.federation.crypto.masks import Mask, expand
from feditd.federation.protocol.messages import ProtocolError

STEP = 0.5  # in an update's units
_TAIL = 7  # a rotated number exceeds this many standard deviations with a chance below 5e-11 (Hoeffding)
_ROOM_TO_ROUND = 64  # eight standard deviations of the rounding of the most sites
_ZEROS = 16  # follow each update, so that a wrong mask or pad shows in however small a model


class Ring:
    def __init__(self, size: int, longest: float, number: int) -> None:
        """For updates of `size` numbers that are no longer than `longest`, in the round of that `number`."""
        self.length = size + _ZEROS
        self._size = size
        self._number = number
        self._block = 1 << (size.bit_length() - 1)
        largest = longest * min(1, _TAIL / math.sqrt(self._block)) / STEP + _ROOM_TO_ROUND
        self._bits = math.ceil(largest).bit_length() + 1

    def encode(self, share: Vector, seed: int) -> Whole:
        """Rounding is at random, so that a site with a small share of the weight still counts on average."""
        rotated = share / STEP
        for part, signs in self._rotations():
            rotated[part] = _hadamard(rotated[part] * signs)
        rounded = np.floor(rotated + np.random.default_rng([seed, 1]).random(self._size))
        return np.pad(rounded.astype(np.int64), (0, _ZEROS))

    def decode(self, total: Whole) -> Vector:
        half = 1 << (self._bits - 1)
        signed = (total + half) % (2 * half) - half
        if signed[self._size :].any():
            raise ProtocolError("the masks do not cancel: it is not the listed sites' sum")
        vector = signed[: self._size].astype(np.float64) * STEP
        for part, signs in reversed(self._rotations()):
            vector[part] = _hadamard(vector[part]) * signs
        return vector

    def add_masks(self, payload: bytes, masks: Iterable[Mask]) -> bytes:
        total = self.unpack(payload)
        for mask in masks:
            total += mask.sign * expand(mask.seed, self.length).astype(np.int64)
        return self.pack(total)

    def pack(self, values: Whole) -> bytes:
        bits = np.unpackbits(values.astype(">u4").view(np.uint8).reshape(-1, 4), axis=1)
        return np.packbits(bits[:, -self._bits :]).tobytes()

    def unpack(self, payload: bytes) -> Whole:
        if len(payload) != math.ceil(self.length * self._bits / 8):
            raise ProtocolError(f"the update has the wrong size: it must be {self._size:,} numbers")
        bits = np.unpackbits(np.frombuffer(payload, np.uint8), count=self.length * self._bits).reshape(-1, self._bits)
        return np.packbits(np.pad(bits, ((0, 0), (32 - self._bits, 0)))).view(">u4").astype(np.int64)

    def _rotations(self) -> list[tuple[slice, Vector]]:
        """The transform needs a power of two, so it covers the first numbers and then the last."""
        stream = expand(hashlib.sha256(b"rotation %d" % self._number).digest(), 2 * self._block)
        first, last = (1.0 - 2.0 * (stream & 1)).reshape(2, -1)
        return [(slice(self._block), first), (slice(-self._block, None), last)]


def _hadamard(vector: Vector) -> Vector:
    """The Walsh-Hadamard transform, its own inverse. Unlike a Fourier library, it rounds alike on every machine."""
    for _ in range(len(vector).bit_length() - 1):
        even, odd = vector[::2], vector[1::2]
        vector = np.concatenate([even + odd, even - odd])
    return vector / math.sqrt(len(vector))
