"""The matches of a corpus, on disk beside its shares."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from feditd.stream.identity.addresses import one_address
from feditd.stream.rules.matches import Matches

_FILES = (".matches", ".field-values")


class SpilledMatches:
    def __init__(self) -> None:
        self.failing_addresses: dict[int, str] = {}  # by their hash, since one may become a finding's subject
        self._stems: list[Path] = []

    def note_addresses(self, classified: pl.DataFrame) -> None:
        failing = classified["address_hash", "address"].filter(classified["failed"]).drop_nulls().unique("address_hash")
        self.failing_addresses.update((hashed, one_address(text)) for hashed, text in failing.iter_rows())

    def write(self, stem: Path, classified: pl.DataFrame) -> None:
        """`stem` is the share's path without a suffix, and its name is the share's number."""
        matches = Matches.of(classified)
        for suffix, rows in zip(_FILES, (matches.rows, matches.values), strict=True):
            rows.write_ipc(stem.with_suffix(suffix), compression="lz4")
        self._stems.append(stem)

    def __iter__(self) -> Iterator[Matches]:
        """Yield those of each share, in the order of the shares."""
        for stem in sorted(self._stems, key=lambda stem: int(stem.name)):
            yield Matches(*(pl.read_ipc(stem.with_suffix(suffix)) for suffix in _FILES))
