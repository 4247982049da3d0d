"""The event: the one shape that every log format is read into."""

from dataclasses import dataclass, field
from typing import Any, Literal

import polars as pl

from feditd.stream.vocabulary.actions import ACTIONS as ACTIONS

Action: Any = pl.Enum(ACTIONS)


@dataclass(frozen=True)
class EventField:
    """Something that a record may say, under the name that feditd's own format and a site's formats use for it."""

    number: int
    name: str
    # A `word` is text that is put in lower case, with underscores between its parts. A `count` is a whole number.
    kind: Literal["time", "action", "outcome", "text", "word", "count"]
    since: int  # the version of the vocabulary that added it
    max_chars: int = 1024  # of a text or a word
    cut: bool = False  # a longer text is cut to `max_chars`, and does not cost its event
    expected: str = "a count"  # completes "... is not" for a count that cannot be read

    @property
    def columns(self) -> dict[str, Any]:
        """The columns of `EVENT` that hold it."""
        match self.kind:
            case "time":
                # Seconds since 1970: in UTC if `zoned`, else as the site's wall clock showed them.
                return {self.name: pl.Int64, "zoned": pl.Boolean}
            case "outcome":
                # What was blocked has also failed. `blocked` is true or null.
                return {"failed": pl.Boolean, "blocked": pl.Boolean}
            case "action":
                return {self.name: Action}
            case "count":
                return {self.name: pl.Int64}
        return {self.name: pl.String}


# Stored events hold these, so the list only grows: a new field goes last, with the next number and a `since` above
# that of the last release. It is null in older events, and in those of a format that does not give it.
EVENT_FIELDS = (
    EventField(0, "time", "time", since=1),
    EventField(1, "user", "text", since=1, max_chars=256),
    EventField(2, "action", "action", since=1),
    EventField(3, "id", "text", since=1),
    EventField(4, "host", "text", since=1),
    EventField(5, "address", "text", since=1),
    EventField(6, "target", "text", since=1, max_chars=65_536),
    EventField(7, "size", "count", since=1, expected="a whole number of bytes"),
    EventField(8, "attachments", "count", since=1),
    EventField(9, "outcome", "outcome", since=1),
    EventField(10, "category", "word", since=1),
    EventField(11, "product", "text", since=2, cut=True),
    EventField(12, "operation", "text", since=2, cut=True),
    EventField(13, "actor_type", "word", since=2, cut=True),
    EventField(14, "country", "text", since=2, cut=True),
    EventField(15, "coordinates", "text", since=2, cut=True),
    EventField(16, "network", "text", since=2, cut=True),
    EventField(17, "device", "text", since=2, cut=True),
    EventField(18, "client", "text", since=2, cut=True),
    EventField(19, "risk", "word", since=2, cut=True),
    EventField(20, "label", "text", since=2, cut=True),
    EventField(21, "grantee", "text", since=2, cut=True),
    EventField(22, "detail", "text", since=2, max_chars=2048, cut=True),
    EventField(23, "factor", "text", since=2, cut=True),
    EventField(24, "user_domain", "text", since=2, max_chars=256, cut=True),
)
FIELDS = tuple(one.name for one in EVENT_FIELDS)
EVENT = pl.Schema({"line": pl.Int64} | {name: dtype for one in EVENT_FIELDS for name, dtype in one.columns.items()})
MAX_FIELD_CHARS = {one.name: one.max_chars for one in EVENT_FIELDS if one.kind in ("text", "word") and not one.cut}
# The account as Windows spells it in full.
WITH_DOMAIN = pl.coalesce(
    pl.when(~pl.col("user").str.contains(r"[@\\]")).then(pl.concat_str("user_domain", "user", separator="\\")), "user"
)
OUTCOME = pl.when("blocked").then(pl.lit("blocked")).when("failed").then(pl.lit("failure"))

LINES = pl.Schema({"line": pl.Int64, "text": pl.String})
REJECTED = pl.Schema({"line": pl.Int64, "text": pl.String, "reason": pl.String})
IGNORED = pl.Schema({"line": pl.Int64, "reason": pl.String})

MAX_LINE_CHARS = 1 << 20
MAX_COLLECTION_CHARS = 128 << 20  # one JSON object or line that holds many records
MAX_BATCH_LINES = 1 << 21  # more than 16 MiB of the shortest events
MAX_EVENTS_IN_A_LINE = 1_000_000  # or in a Kafka record; an event's position has 20 bits for its place among them


@dataclass(frozen=True)
class Batch:
    """The result of reading some lines. Each line that is neither blank nor a header is in one of the three.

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


def without_null_columns(events: pl.DataFrame) -> pl.DataFrame:
    """Leave out the columns that hold nothing. Most sources give few of the fields, and each column costs time."""
    empty = (column for column in events if 0 < column.null_count() == events.height)
    return events.drop(column.name for column in empty if column.dtype != pl.Boolean)


def reject(lines: pl.DataFrame, reason: str) -> pl.DataFrame:
    """Give all of `lines` one reason for rejection."""
    return lines.select("line", "text", reason=pl.lit(reason, pl.String))


def as_json_lines(events: pl.DataFrame) -> pl.Series:
    """Write events in the documented JSON form, so that reading them again gives the same events."""
    wall = pl.from_epoch("time").dt.to_string("%Y-%m-%dT%H:%M:%S")
    fields = without_null_columns(events).select(
        pl.when("zoned").then(wall + "Z").otherwise(wall).alias("time"),
        pl.exclude("line", "time", "zoned", "failed", "blocked"),
        outcome=OUTCOME,
    )
    text = fields.select(pl.struct(pl.all()).struct.json_encode()).to_series()
    # Inside a JSON string every quote is escaped, so this can only match a whole member.
    return text.str.replace_all(r',"\w+":null', "")
