"""A person's baseline as bytes.

It has two parts, so that closing a day rewrites only the smaller one. Each is compressed column by column with LZ4,
which unpacks four times as fast as Zstandard.
"""

import itertools
from collections.abc import Iterable, Sequence

import cramjam
import msgspec
import numpy as np
import polars as pl

from feditd.stream.columnar.packing import Layout, pack_apart, schema_of, unpack, unpack_apart
from feditd.stream.vocabulary import upgrades
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION

Frames = tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]


def _apart(**types: str) -> list[Layout]:
    return [np.dtype([column]) for column in types.items()]


# Totals, hashed values and objects. `hours` has a bit for each hour of the day; `size` is in eighths of a doubling;
# `marks` counts the hashed values. An object's two hashes stand together, since they repeat together.
_LAYOUTS = (
    _apart(day="<i4", behaviour="u1", count="<u4", hours="<u4", marks="<u2", size="<u2", vocabulary="u1"),
    _apart(day="<i4", behaviour="u1", hash="<i8", cut="u1"),
    [*_apart(day="<i4", behaviour="u1"), np.dtype([("hash", "<i8"), ("container", "<i8")]), *_apart(bytes="<i8")],
)
TOTALS, HASHED_VALUES, OBJECTS = (
    pl.Schema({"person": pl.Int64} | {name: kind for one in layouts for name, kind in schema_of(one).items()})
    for layouts in _LAYOUTS
)
_NO_COLUMNS = [b""] * sum(map(len, _LAYOUTS))
_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # its first bytes
_LARGE_BYTES = 512 << 10  # LZ4 finds no repeat more than 64 KB back, so Zstandard takes larger parts


class Stored(msgspec.Struct, array_like=True, gc=False):
    vocabulary: int = VOCABULARY_VERSION  # of the release that wrote it
    newest: int = 0  # its latest date
    append_through: int = 0  # the last date that may be added to `later`
    earlier: bytes = b""
    later: bytes = b""

    def takes(self, first: int, last: int) -> bool:
        """Whether the days between two dates may be appended."""
        return self.vocabulary == VOCABULARY_VERSION and self.newest < first and last <= self.append_through

    def appended(self, columns: Iterable[bytes], newest: int) -> "Stored":
        later = compressed([old + new for old, new in zip(_columns(self.later), columns, strict=True)])
        return msgspec.structs.replace(self, newest=newest, later=later)


_decode = msgspec.msgpack.Decoder(Stored).decode
_decode_columns = msgspec.msgpack.Decoder(list[bytes]).decode


def decode_stored(data: bytes | None) -> Stored:
    """Release 0.1.0 wrote a bare Zstandard frame, which comes back empty."""
    return _decode(data) if data and not data.startswith(_ZSTANDARD) else Stored()


def columns_of(people: pl.DataFrame, frames: Frames) -> list[tuple[bytes, ...]]:
    """Return each person's rows as the columns of one part."""
    packed = (pack_apart(people, rows, layouts) for rows, layouts in zip(frames, _LAYOUTS, strict=True))
    return list(zip(*itertools.chain(*packed), strict=True))


def compressed(columns: Sequence[bytes]) -> bytes:
    plain = msgspec.msgpack.encode(columns)
    return bytes(
        cramjam.zstd.compress(plain, level=1) if len(plain) > _LARGE_BYTES else cramjam.lz4.compress_block(plain)
    )


def _columns(part: bytes) -> list[bytes]:
    decompress = cramjam.zstd.decompress if part.startswith(_ZSTANDARD) else cramjam.lz4.decompress_block
    return _decode_columns(decompress(part)) if part else _NO_COLUMNS


def frames_of(people: pl.DataFrame, packed: Sequence[bytes | None]) -> list[pl.DataFrame]:
    """Raises `InputError` for a newer vocabulary."""
    stored = list(map(decode_stored, packed))
    upgrades.refuse_newer(max((one.vocabulary for one in stored), default=1), "a stored baseline")
    parts = [_columns(part) for one in stored for part in (one.earlier, one.later)]
    columns = iter(list(zip(*parts, strict=True)) or [()] * len(_NO_COLUMNS))
    owners = people[np.arange(len(parts)) // 2]
    frames = [unpack_apart(owners, [next(columns) for _ in layouts], layouts) for layouts in _LAYOUTS]
    if old := {at: data for at, data in enumerate(packed) if data and data.startswith(_ZSTANDARD)}:
        totals, values = zip(*map(_columns, old.values()), strict=True)
        theirs = people[list(old)]
        frames[0].extend(upgrades.upgrade_totals(unpack(theirs, totals, upgrades.SHORT_TOTAL)))
        frames[1].extend(upgrades.upgrade_hashed_values(unpack(theirs, values, upgrades.SHORT_BASELINE_VALUE)))
    return frames
