"""Splitting Kafka's records into lines, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from feditd.service.kafka.broker import BACKFILL_HEADER
from feditd.stream.events import LINES, MAX_EVENTS_IN_A_LINE, MAX_LINE_CHARS, reject

MAX_RECORD_BYTES = 16 << 20
# Any two events in a record have one of these between them, so their count bounds the number of events.
_SEPARATORS = (b"\n", b",", b"\\n", b"\\u")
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
    if _fit(records):
        yield _lines(records, source, origin)
    elif half := len(records) // 2:
        yield from split_records(records[:half], source, origin)
        yield from split_records(records[half:], source, origin)
    else:
        start = pl.DataFrame({"line": [0], "text": [_value(records[0])[:MAX_LINE_CHARS].decode("utf-8", "replace")]})
        yield Fetched(source, origin, reject(start, _TOO_MUCH), pl.Series([records[0].offset]), pl.Series([False]))


def _fit(records: Sequence[Any]) -> bool:
    if sum(len(record.value or b"") for record in records) > MAX_RECORD_BYTES:
        return False
    text = b"\n".join(map(_value, records))
    return len(text) < MAX_EVENTS_IN_A_LINE or sum(map(text.count, _SEPARATORS)) < MAX_EVENTS_IN_A_LINE


def _value(record: Any) -> bytes:
    return bytes(record.value or b"")


def _lines(records: Sequence[Any], source: str, origin: str) -> Fetched:
    values = pl.DataFrame(
        {
            "offset": [record.offset for record in records],
            "text": [_value(record).decode("utf-8", "replace") for record in records],
            "live": [BACKFILL_HEADER not in record.headers for record in records],
        }
    )
    # A record is one JSON object, however it is laid out, or several with each on a line of its own.
    text = pl.col("text").str.strip_chars()
    several = text.str.contains(r"\A[^\n]*\}\r?\n")
    lines = values.with_columns(text=pl.when(several).then(text.str.split("\n")).otherwise(pl.concat_list(text)))
    lines = lines.explode("text").with_row_index("line")
    return Fetched(source, origin, lines.select(LINES.names()).cast(LINES), lines["offset"], lines["live"])
