"""Splitting Kafka's records into lines, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from feditd.service.kafka.broker import BACKFILL_HEADER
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


def split_records(records: Sequence[Any], source: str, origin: str) -> Iterator[Fetched]:
    """Yield the records in order, in batches within the limits of a single record. No record is divided."""
    if (values := _values_within_limits(records)) is not None:
        yield _lines(records, values, source, origin)
    elif half := len(records) // 2:
        yield from split_records(records[:half], source, origin)
        yield from split_records(records[half:], source, origin)
    else:
        text = bytes(records[0].value)[:MAX_LINE_CHARS].decode("utf-8", "replace")
        start = pl.DataFrame({"line": [0], "text": [text]})
        yield Fetched(source, origin, reject(start, _TOO_MUCH), pl.Series([records[0].offset]), pl.Series([False]))


def _values_within_limits(records: Sequence[Any]) -> list[bytes] | None:
    held = [record.value or b"" for record in records]
    if sum(map(len, held)) > MAX_RECORD_BYTES:
        return None
    values = list(map(bytes, held))
    return values if _separators(b"\n".join(values)) < MAX_EVENTS_IN_A_LINE else None


def _separators(text: bytes) -> int:
    """Count line breaks, commas, and escapes that may be a line break. Any two events have one between them."""
    codes = np.frombuffer(text, np.uint8)
    escaped = codes[1:][codes[:-1] == ord("\\")]
    found = codes == ord("\n"), codes == ord(","), escaped == ord("n"), escaped == ord("u")
    return int(sum(map(np.count_nonzero, found)))


def _lines(records: Sequence[Any], values: Sequence[bytes], source: str, origin: str) -> Fetched:
    whole = pl.DataFrame(
        {
            "offset": [record.offset for record in records],
            "text": [value.decode("utf-8", "replace") for value in values],
            "live": [BACKFILL_HEADER not in record.headers for record in records],
        }
    )
    # A record is one JSON object, however it is laid out, or several with each on a line of its own.
    text = pl.col("text").str.strip_chars()
    several = text.str.contains(r"\A[^\n]*\}\r?\n")
    lines = whole.with_columns(text=pl.when(several).then(text.str.split("\n")).otherwise(pl.concat_list(text)))
    lines = lines.explode("text").with_row_index("line")
    return Fetched(source, origin, lines.select(LINES.names()).cast(LINES), lines["offset"], lines["live"])
