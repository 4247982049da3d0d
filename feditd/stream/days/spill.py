"""Classified events on disk in buckets of people, so that they can be read back a share of the people at a time."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from feditd.stream.events import without_null_columns

_BUCKETS = 256
_EVENTS_IN_A_SHARE = 500_000
_BYTES_HELD = 96 << 20  # before they are written, since a piece has a large fixed cost


class Spill:
    """Each bucket is a file of pieces, so reading a share takes no longer for the events of other shares."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting: list[pl.DataFrame] = []
        self._pieces: dict[int, list[int]] = defaultdict(list)  # their lengths in bytes
        self.sizes: Counter[int] = Counter()  # how many events each bucket has

    def add(self, events: pl.DataFrame) -> None:
        self._waiting.append(without_null_columns(events))
        if sum(part.estimated_size() for part in self._waiting) >= _BYTES_HELD:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        events, self._waiting = pl.concat(self._waiting, how="diagonal", rechunk=True), []
        events = events.with_columns(bucket=events["person"].to_numpy() % _BUCKETS)
        for (bucket,), piece in events.partition_by("bucket", as_dict=True, include_key=False).items():
            buffer = io.BytesIO()
            piece.write_ipc_stream(buffer, compression="lz4", compat_level=pl.CompatLevel.oldest())
            with self._path(bucket).open("ab") as file:
                self._pieces[bucket].append(file.write(buffer.getbuffer()))
            self.sizes[bucket] += piece.height

    def shares(self) -> Iterator[range]:
        """Yield the buckets of each share."""
        first = held = 0
        for bucket in range(_BUCKETS):
            held += self.sizes[bucket]
            if held and (bucket == _BUCKETS - 1 or held + self.sizes[bucket + 1] > _EVENTS_IN_A_SHARE):
                yield range(first, bucket + 1)
                first, held = bucket + 1, 0

    def take(self, buckets: range) -> pl.DataFrame:
        """Return a share's events and delete them. Each person's are in order. A column of nulls may be left out."""
        pieces = []
        for bucket in filter(self.sizes.__getitem__, buckets):
            with self._path(bucket).open("rb") as file:
                pieces += [pl.read_ipc_stream(io.BytesIO(file.read(length))) for length in self._pieces[bucket]]
            self._path(bucket).unlink()
        return pl.concat(pieces, how="diagonal", rechunk=True)

    def _path(self, bucket: int) -> Path:
        return self._folder / f"{bucket}.bucket"
