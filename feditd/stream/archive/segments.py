"""Segments: the events of one batch in hot state, until a checkpoint moves them to the database.

A segment is written in the transaction that counts its events, and is named by that commit's revision. So an event is
in a segment exactly if it is in a day.
"""

import io
import logging
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from feditd.narrowing import halves, narrow
from feditd.storage.encryption import Seal
from feditd.stream.days.classifier import ARCHIVED, with_columns_of
from feditd.stream.state.base import Writes
from feditd.stream.state.shard import Shard

log = logging.getLogger(__name__)


class SegmentName(NamedTuple):
    revision: int
    events: int

    def __str__(self) -> str:
        return f"{self.revision}:{self.events}"

    @staticmethod
    def parse(text: str) -> "SegmentName":
        return SegmentName(*map(int, text.split(":")))


class Segments(NamedTuple):
    seal: Seal  # the site's, since sealing each person's part of every batch would take as long as counting it

    def write(self, classified: pl.DataFrame, revision: int) -> Writes:
        buffer, name = io.BytesIO(), str(SegmentName(revision, classified.height))
        classified[ARCHIVED.names()].write_parquet(buffer, compression="lz4", statistics=False)
        people = classified["person"].unique().to_numpy().astype("<i8").tobytes()
        return {"segments": {name: self.seal.seal(buffer.getvalue())}, "segment_people": {name: people}}

    @staticmethod
    def delete(names: Iterable[SegmentName]) -> Writes:
        gone = dict.fromkeys(map(str, names))
        return {"segments": gone, "segment_people": gone}

    @staticmethod
    def names(shard: Shard, people: Collection[int] | None = None) -> list[SegmentName]:
        """Return a shard's segments, or those with events of `people`, oldest first."""
        listed = shard.state.read_all(shard.number, "segment_people").items()
        ids = np.array([*(people or ())], np.int64)
        wanted = (name for name, its in listed if people is None or np.isin(np.frombuffer(its, "<i8"), ids).any())
        return sorted(map(SegmentName.parse, wanted))

    @staticmethod
    def read(shard: Shard, names: list[SegmentName]) -> dict[SegmentName, bytes]:
        """Return those that are still there, sealed."""
        found = zip(names, shard.state.read(shard.number, "segments", list(map(str, names))), strict=True)
        return {name: sealed for name, sealed in found if sealed}

    def open(self, segments: Iterable[bytes], *tests: pl.Expr) -> pl.DataFrame:
        """Return the events that pass `tests`. A damaged segment is left out, so that it stops no checkpoint."""
        parts = [ARCHIVED.to_frame()]

        def add(some: list[bytes]) -> None:
            """One scan of many is several times as fast. It raises if their columns differ, as after an upgrade."""
            if some:
                events = pl.scan_parquet([self.seal.open(sealed) for sealed in some]).filter(True, *tests).collect()
                parts.append(with_columns_of(ARCHIVED, events))

        for _, fault in narrow(list(segments), add, halves):
            log.error("a batch of events in hot state is damaged, and cannot be archived: %s", fault)
        return pl.concat(parts)
