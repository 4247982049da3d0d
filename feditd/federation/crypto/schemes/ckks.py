"""CKKS through TenSEAL, at 128 bits of security. Its error is far below one half, so rounding gives the exact sum."""

import functools
from collections.abc import Sequence

import msgspec
import numpy as np
import tenseal

from feditd.federation.aggregation.updates import Whole
from feditd.federation.protocol.messages import ProtocolError

_DEGREE = 8192
_SLOTS = _DEGREE // 2
_SCALE = 2**20
_MOST_BYTES = 2 * _DEGREE * 8 + 1024  # of one ciphertext


def generate() -> tuple[bytes, bytes]:
    return _context().serialize(save_secret_key=True, save_galois_keys=False, save_relin_keys=False), b""


def encrypt(secret: bytes, values: Whole) -> bytes:
    pieces = (values[at : at + _SLOTS].astype(float).tolist() for at in range(0, len(values), _SLOTS))
    return msgspec.msgpack.encode([tenseal.ckks_vector(_load(secret), piece).serialize() for piece in pieces])


def add(public: bytes, payloads: Sequence[bytes], size: int) -> bytes:
    total = _vectors(_keyless(), payloads[0], size)
    for payload in payloads[1:]:
        for ours, theirs in zip(total, _vectors(_keyless(), payload, size), strict=True):
            ours.add_(theirs)
    return msgspec.msgpack.encode([vector.serialize() for vector in total])


def decrypt(secret: bytes, payload: bytes, size: int) -> Whole:
    values = np.concatenate([vector.decrypt() for vector in _vectors(_load(secret), payload, size)])
    return np.asarray(np.rint(values.clip(-(2**40), 2**40)), np.int64)


def _context() -> tenseal.Context:
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS,
        _DEGREE,
        coeff_mod_bit_sizes=[60, 60],
        encryption_type=tenseal.ENCRYPTION_TYPE.SYMMETRIC,
        n_threads=1,
    )
    context.global_scale = _SCALE
    return context


# Adding needs only the parameters. The key that TenSEAL generates with this context is never used.
_keyless = functools.cache(_context)


@functools.lru_cache(maxsize=2)
def _load(secret: bytes) -> tenseal.Context:
    return tenseal.context_from(secret, n_threads=1)


def _vectors(context: tenseal.Context, payload: bytes, size: int) -> list[tenseal.CKKSVector]:
    lengths = [min(_SLOTS, size - at) for at in range(0, size, _SLOTS)]
    try:
        pieces = msgspec.msgpack.decode(payload, type=list[bytes])
        if len(pieces) != len(lengths) or any(len(piece) > _MOST_BYTES for piece in pieces):
            raise ValueError("it has the wrong size")
        vectors = [tenseal.ckks_vector_from(context, piece) for piece in pieces]
        for vector, length in zip(vectors, lengths, strict=True):
            shapes = [(c.size(), c.scale, c.is_ntt_form(), c.is_transparent()) for c in vector.ciphertext()]
            if vector.size() != length or shapes != [(2, _SCALE, True, False)]:
                raise ValueError("it has other parameters")
    except (msgspec.DecodeError, ValueError, RuntimeError) as error:
        raise ProtocolError(f"the ciphertext is malformed: {error}") from None
    return vectors
