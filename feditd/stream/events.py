"""The event: the one shape that every log format is read into."""

from dataclasses import dataclass, field
from typing import Any, get_args

import polars as pl

from feditd.config.sources import ActionName

ACTIONS: tuple[str, ...] = get_args(ActionName)
Action: Any = pl.Enum(ACTIONS)

EVENT = pl.Schema(
    {
        "line": pl.Int64,
        "time": pl.Int64,  # seconds since 1970
        "zoned": pl.Boolean,  # whether `time` is UTC; if not, it is what the site's wall clock showed
        "user": pl.String,
        "action": Action,
        "id": pl.String,
        "host": pl.String,
        "address": pl.String,
        "target": pl.String,
        "size": pl.Int64,
        "attachments": pl.Int64,
        "failed": pl.Boolean,
        "category": pl.String,
    }
)
# What a record may say, by the names that feditd's own format and a site's mappings use.
FIELDS = ("time", "user", "action", "id", "host", "address", "target", "size", "attachments", "outcome", "category")
LINES = pl.Schema({"line": pl.Int64, "text": pl.String})
REJECTED = pl.Schema({"line": pl.Int64, "text": pl.String, "reason": pl.String})
IGNORED = pl.Schema({"line": pl.Int64, "reason": pl.String})

MAX_LINE_CHARS = 1 << 20
MAX_COLLECTION_CHARS = 128 << 20  # one JSON object or line that holds many records
MAX_BATCH_LINES = 1 << 21  # more than 16 MiB of the shortest events
MAX_EVENTS_IN_A_LINE = 1_000_000  # or in a Kafka record; an event's position has 20 bits for its place among them
MAX_FIELD_CHARS = {"user": 256, "id": 1024, "host": 1024, "address": 1024, "category": 1024, "target": 65_536}


@dataclass(frozen=True)
class Batch:
    """What became of some lines. Each line that is neither blank nor a header is in one of the three.

    Of many rejected lines, the later ones may have no `text`.
    """

    events: pl.DataFrame = field(default_factory=EVENT.to_frame)
    rejected: pl.DataFrame = field(default_factory=REJECTED.to_frame)
    ignored: pl.DataFrame = field(default_factory=IGNORED.to_frame)

    def __len__(self) -> int:
        return self.events.height + self.rejected.height + self.ignored.height

    @staticmethod
    def join(batches: "list[Batch]") -> "Batch":
        """Put batches together, each part in the order of its lines."""
        if len(batches) == 1:
            return batches[0]
        parts = zip(*((b.events, b.rejected, b.ignored) for b in batches or [Batch()]), strict=True)
        return Batch(*map(_in_order, parts))


def _in_order(frames: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
    filled = [frame for frame in frames if frame.height] or [frames[0]]
    joined = pl.concat(filled)
    return joined if joined["line"].is_sorted() else joined.sort("line", maintain_order=True)


def reject(lines: pl.DataFrame, reason: str) -> pl.DataFrame:
    """Give all of `lines` one reason for rejection."""
    return lines.select("line", "text", reason=pl.lit(reason, pl.String))


def as_json_lines(events: pl.DataFrame) -> pl.Series:
    """Spell events in the documented JSON form, so that reading them again gives the same events."""
    wall = pl.from_epoch("time").dt.to_string("%Y-%m-%dT%H:%M:%S")
    fields = events.select(
        pl.when("zoned").then(wall + "Z").otherwise(wall).alias("time"),
        pl.exclude("line", "time", "zoned", "failed"),
        outcome=pl.when("failed").then(pl.lit("failure")),
    )
    text = fields.select(pl.struct(pl.all()).struct.json_encode()).to_series()
    # Inside a JSON string every quote is escaped, so this can only match a whole member.
    return text.str.replace_all(r',"[a-z]+":null', "")
