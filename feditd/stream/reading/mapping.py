"""From a format's fields to checked events."""

import polars as pl

from feditd.stream.events import ACTIONS, EVENT, MAX_FIELD_CHARS, Action, Batch
from feditd.stream.formats import Format
from feditd.stream.reading.times import Times

_COLUMNS = ("time", "user", "action", "id", "host", "address", "target", "size", "attachments", "outcome", "category")
_FAILED = dict.fromkeys(("failure", "failed", "fail", "denied", "blocked"), True)
_FAILED |= dict.fromkeys(("success", "succeeded", "ok", "allowed", "unknown"), False)


def to_events(format: Format, records: pl.DataFrame, times: Times) -> Batch:
    """Map records (`line`, `text`, and each field under its name with a leading dot) to events."""
    fields = records.select(_tidy(pl.col(f".{name}")).alias(name) for name in format.fields)
    columns = {name: format.columns.get(name, pl.lit(None)).cast(pl.String) for name in (*_COLUMNS, "ignored")}
    raw = records.select("line", "text").hstack(fields.with_columns(**columns).select(*columns))
    ignored = raw.filter(pl.col("ignored").is_not_null()).select("line", reason="ignored")
    raw = raw.filter(pl.col("ignored").is_null())

    read = raw.hstack(times.read(raw["time"]).rename({"time": "seconds"})).with_columns(
        known_action=_each_distinct(raw["action"], _word(pl.first()).cast(Action, strict=False)),
        failed=_each_distinct(raw["outcome"], _word(pl.first()).replace_strict(_FAILED, default=None)),
        category=_each_distinct(raw["category"], _word(pl.first())),
        size_number=_whole_number("size"),
        attachments_number=_whole_number("attachments"),
    )
    checks = _checks()
    faulty = read.select(pl.any_horizontal(test for test, _ in checks).fill_null(False)).to_series()
    rejected = Batch().rejected
    if faulty.any():
        reason = pl.coalesce(pl.when(test).then(message) for test, message in checks)
        rejected, read = read.filter(faulty).select("line", "text", reason=reason), read.filter(~faulty)
    events = read.with_columns(
        time="seconds",
        action="known_action",
        size="size_number",
        attachments="attachments_number",
        failed=pl.col("failed").cast(pl.Boolean).fill_null(False),
    )
    return Batch(events.select(EVENT.names()), rejected, ignored)


def _checks() -> list[tuple[pl.Expr, pl.Expr]]:
    """Each fault that a record can have and the message for it, the most telling first."""

    def unread(column: str, read: str, complaint: str) -> tuple[pl.Expr, pl.Expr]:
        message = pl.format("{} '{}' {}", pl.lit(column), _excerpt(column), pl.lit(complaint))
        return pl.col(column).is_not_null() & pl.col(read).is_null(), message

    return [
        *((pl.col(name).is_null(), pl.lit(f"has no {name}")) for name in ("time", "user", "action")),
        (pl.col("fault").is_not_null(), pl.format("'{}' {}", _excerpt("time"), "fault")),
        (
            pl.col("user").str.contains("\ufffd", literal=True),
            pl.lit("the user is not UTF-8 text; set encoding in the site file"),
        ),
        (pl.col("user").str.contains(r"\p{Cc}"), pl.lit("the user holds a control character")),
        unread("action", "known_action", f"is none of {', '.join(ACTIONS)}"),
        unread("outcome", "failed", "is neither success nor failure"),
        unread("size", "size_number", "is not a whole number of bytes"),
        unread("attachments", "attachments_number", "is not a count"),
        *(
            (pl.col(name).str.len_chars() > limit, pl.lit(f"{name} is longer than {limit:,} characters"))
            for name, limit in MAX_FIELD_CHARS.items()
        ),
    ]


def _excerpt(column: str) -> pl.Expr:
    return pl.col(column).str.head(60).str.replace_all(r"\p{Cc}", "?")


def _tidy(text: pl.Expr) -> pl.Expr:
    stripped = text.str.strip_chars()
    return pl.when(stripped != "").then(stripped)


def _word(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase().str.replace_all(r"[\s-]+", "_")


def _each_distinct(values: pl.Series, function: pl.Expr) -> pl.Series:
    distinct = values.unique()
    results = distinct.to_frame().select(function).to_series()
    return values.replace_strict(distinct, results, return_dtype=results.dtype)


def _whole_number(column: str) -> pl.Expr:
    """Read `25830`, `25,830`, `25.830`, `25 830` or `25830.00`. It is whole, so three decimals are thousands."""
    digits = pl.col(column).str.replace(r"[.,]0{1,2}$", "").str.replace_all(r"[.,'’\s](\d{3})", "${1}")  # noqa: RUF001
    number = digits.cast(pl.Int64, strict=False)
    return pl.when(number.is_between(0, 1 << 50)).then(number)
