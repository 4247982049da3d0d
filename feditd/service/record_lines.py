"""The lines in Kafka's records."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from feditd.service.broker import BACKFILL_HEADER
from feditd.stream.events import LINES


@dataclass(frozen=True)
class Fetched:
    """Records of one partition. `origin` differs from that of an earlier topic of the same name."""

    source: str
    origin: str
    lines: pl.DataFrame  # `line` from 0, and `text`
    offsets: pl.Series  # of each line's record
    live: pl.Series  # for each line, false if it is backfill


def split_records(records: Sequence[Any], source: str, origin: str) -> Iterator[Fetched]:
    values = pl.DataFrame(
        {
            "offset": [record.offset for record in records],
            "text": [(record.value or b"").decode("utf-8", "replace") for record in records],
            "live": [BACKFILL_HEADER not in record.headers for record in records],
        }
    )
    # A record is one JSON object, however it is laid out, or several with each on a line of its own.
    text = pl.col("text").str.strip_chars()
    several = text.str.contains(r"\A[^\n]*\}\r?\n")
    lines = values.with_columns(text=pl.when(several).then(text.str.split("\n")).otherwise(pl.concat_list(text)))
    lines = lines.explode("text").with_row_index("line")
    yield Fetched(source, origin, lines.select(LINES.names()).cast(LINES), lines["offset"], lines["live"])
