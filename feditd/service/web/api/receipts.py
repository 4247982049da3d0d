"""What the routes that take events and flows share: counting a request once, and saying what became of its lines."""

import hashlib

import polars as pl
from pydantic import BaseModel

from feditd.errors import InputError

_REJECTIONS_LISTED = 100


class Rejection(BaseModel):
    line: int
    reason: str


class Receipt(BaseModel):
    accepted: int
    ignored: int
    rejected: int
    rejections: list[Rejection]  # the first ones


def origin_of(body: bytes, idempotency_key: str | None) -> str | None:
    """The body is part of the origin, so that a key used twice by mistake loses nothing."""
    if not idempotency_key:
        return None
    return hashlib.blake2b(body, key=hashlib.sha256(idempotency_key.encode()).digest(), digest_size=16).hexdigest()


def receipt(accepted: int, ignored: int, rejected: pl.DataFrame) -> Receipt:
    """Raises `InputError` for the first line if all of them were rejected."""
    first = [Rejection(**row) for row in rejected.sort("line").head(_REJECTIONS_LISTED)["line", "reason"].to_dicts()]
    if first and not accepted + ignored:
        raise InputError(first[0].reason, line=first[0].line)
    return Receipt(accepted=accepted, ignored=ignored, rejected=rejected.height, rejections=first)
