"""Windows' own .evtx files: each event becomes a JSON record."""

import itertools
from collections.abc import Iterator
from typing import IO

import polars as pl
from evtx import PyEvtxParser

from feditd.stream.events import REJECTED
from feditd.stream.parsing.pieces import in_blocks


def records(file: IO[bytes], block_chars: int) -> Iterator[pl.DataFrame]:
    """Yield blocks of `line`, which numbers the events from 1, and `text`. A damaged part comes with a `reason`."""
    events = PyEvtxParser(file, number_of_threads=1, indent=False).records_json()
    damaged: list[tuple[int, str, str]] = []

    def sound() -> Iterator[tuple[int, str]]:
        for number in itertools.count(1):
            try:
                event = next(events, None)
            except RuntimeError as error:
                damaged.append((number, str(error), "is a damaged part of an event log"))
                continue
            if event is None:
                return
            yield number, event["data"]

    yield from in_blocks(sound(), block_chars)
    if damaged:
        yield pl.DataFrame(damaged, REJECTED, orient="row")
