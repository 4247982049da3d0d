"""Splitting Kafka's records into lines, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from feditd.service.kafka.broker import BACKFILL_HEADER
from feditd.storage.database import in_chunks
from feditd.stream.events import LINES, MAX_EVENTS_IN_A_LINE, MAX_LINE_CHARS, reject

MAX_RECORD_BYTES = 16 << 20
_TOO_MUCH = (
    f"is a Kafka record of more than {MAX_RECORD_BYTES:,} bytes, "
    f"or of {MAX_EVENTS_IN_A_LINE:,} line breaks, commas and escapes"
)


@dataclass(frozen=True)
class Fetched:
    """Records of one partition. `origin` differs from that of an earlier topic of the same name."""

    source: str
    origin: str
    lines: pl.DataFrame  # `line` from 0, and `text`; for a record past the limits, also the `reason` to reject it
    offsets: pl.Series  # of each line's record
    live: pl.Series  # for each line, false if it is backfill


class Records(NamedTuple):
    """What is needed of one partition's records. Keeping aiokafka's own objects would cost more than parsing them."""

    values: list[Any]  # bytes, or what `bytes` unpacks
    offsets: list[int]
    live: list[bool]

    def add(self, records: Sequence[Any]) -> int:
        """Return the size of their values."""
        self.values.extend(values := [record.value or b"" for record in records])
        self.offsets.extend([record.offset for record in records])
        self.live.extend([BACKFILL_HEADER not in record.headers for record in records])
        return sum(map(len, values))


def split_records(records: Records, source: str, origin: str) -> Iterator[Fetched]:
    """Yield the records in order, in batches within the limits of a single record. No record is divided."""
    if (text := _text_within_limits(records.values)) is not None:
        yield _lines(records, text, source, origin)
    elif half := len(records.values) // 2:
        for part in (slice(half), slice(half, None)):
            yield from split_records(Records._make(column[part] for column in records), source, origin)
    else:
        start = bytes(records.values[0])[:MAX_LINE_CHARS].decode("utf-8", "replace")
        rejected = reject(pl.DataFrame({"line": [0], "text": [start]}), _TOO_MUCH)
        yield Fetched(source, origin, rejected, pl.Series(records.offsets), pl.Series([False]))


def _text_within_limits(held: Sequence[Any]) -> pl.Series | None:
    if sum(map(len, held)) > MAX_RECORD_BYTES:
        return None
    values = list(map(bytes, held))
    # A thousand at a time stay in the processor's cache.
    if sum(_separators(b"\n".join(some)) + 1 for some in in_chunks(values, 1000)) > MAX_EVENTS_IN_A_LINE:
        return None
    return pl.Series("text", [value.decode("utf-8", "replace") for value in values], pl.String)


def _separators(text: bytes) -> int:
    """Count line breaks, commas, and escapes that may be a line break. Any two events have one between them."""
    codes = np.frombuffer(text, np.uint8)
    escaped = codes[1:][codes[:-1] == ord("\\")]
    found = codes == ord("\n"), codes == ord(","), escaped == ord("n"), escaped == ord("u")
    return int(sum(map(np.count_nonzero, found)))


def _lines(records: Records, text: pl.Series, source: str, origin: str) -> Fetched:
    text = text.str.strip_chars()
    lines = pl.DataFrame([text, pl.Series("offset", records.offsets, pl.Int64), pl.Series("live", records.live)])
    # A record is one JSON object, however it is laid out, or several with each on a line of its own.
    if (several := text.str.contains(r"\}\r?\n")).any():
        several &= text.str.contains(r"\A[^\n]*\}\r?\n")
        split = pl.when(several).then(text.str.split("\n")).otherwise(pl.concat_list("text"))
        lines = lines.with_columns(text=split).explode("text")
    lines = lines.with_row_index("line")
    return Fetched(source, origin, lines.select(LINES.names()).cast(LINES), lines["offset"], lines["live"])
