"""Frames: the classified events of one shard from one origin, packed together on their way to the sequencer."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
import polars as pl

from feditd.errors import InputError
from feditd.storage.encryption import Seal
from feditd.stream.days.classifier import CLASSIFIED, with_columns_of
from feditd.stream.events import without_null_columns
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION
from feditd.stream.vocabulary.upgrades import refuse_newer, widen

FORMAT_VERSION = 2
# In the column `former_days`, bit n says that earlier time zones put the event n - MOST_DAYS_MOVED days from its `day`.
MOST_DAYS_MOVED = 3
FRAME = pl.Schema(CLASSIFIED | {"former_days": pl.UInt8()})
MAX_FRAME_BYTES = 900_000  # a Kafka broker takes records of 1 MB by default
_PLAIN_BYTES = MAX_FRAME_BYTES * 5 // 2  # events of this size nearly always compress to less
_decode = msgspec.msgpack.Decoder(tuple[int, int, str | None, bool, float, bytes]).decode


@dataclass(frozen=True)
class Frame:
    """Positions rise within an origin, so an event at or below the highest one counted is a repeat.

    A `temporary` origin, such as one request, is forgotten after a day. Events without an origin always count.
    """

    classified: pl.DataFrame
    origin: str | None = None
    temporary: bool = False
    taken_at: float = field(default_factory=time.time, compare=False)  # by intake

    def to_bytes(self, seal: Seal) -> Iterator[bytes]:
        """Yield the frame sealed, in as many parts as it takes to keep each within the size limit."""
        classified = without_null_columns(self.classified)
        for part in _parquet_parts(classified, math.ceil(classified.estimated_size() / _PLAIN_BYTES)):
            fields = FORMAT_VERSION, VOCABULARY_VERSION, self.origin, self.temporary, self.taken_at, part
            yield seal.seal(msgspec.msgpack.encode(fields))

    @staticmethod
    def from_bytes(sealed: bytes, seal: Seal) -> "Frame":
        """Raises `BrokenSealError` for bytes that intake did not write, and `InputError` for a newer format."""
        version, vocabulary = msgspec.msgpack.decode(plain := seal.open(sealed))[:2]
        if version > FORMAT_VERSION:
            raise InputError(f"a frame has format {version} and vocabulary {vocabulary}; upgrade this feditd")
        refuse_newer(vocabulary, "a frame")
        _, _, origin, temporary, taken_at, packed = _decode(plain)
        classified = pl.read_parquet(io.BytesIO(packed))
        if version == 1:
            classified = _upgrade_from_1(classified)
        return Frame(with_columns_of(FRAME, classified), origin, temporary, taken_at)


def _parquet_parts(classified: pl.DataFrame, count: int) -> Iterator[bytes]:
    """Yield `count` parts, and more in place of any that comes out too large."""
    for part in classified.iter_slices(math.ceil(classified.height / count)) if count > 1 else [classified]:
        buffer = io.BytesIO()
        part.write_parquet(buffer, compression="lz4", statistics=False)
        if buffer.tell() <= MAX_FRAME_BYTES:
            yield buffer.getvalue()
        else:
            yield from _parquet_parts(part, buffer.tell() // MAX_FRAME_BYTES + 1)


def _upgrade_from_1(classified: pl.DataFrame) -> pl.DataFrame:
    """Format 1 has a bit for each behaviour, short hashes, and the first vocabulary."""
    bits = classified["behaviours"].unique()
    numbers = pl.Series([bytes(n for n in range(64) if one >> n & 1) for one in bits], dtype=pl.Binary)
    behaviours, hashes = pl.col("behaviours").replace_strict(bits, numbers), widen(pl.col("^.*_mark$"))
    return classified.with_columns(behaviours, hashes, former_days=0, vocabulary=1)
