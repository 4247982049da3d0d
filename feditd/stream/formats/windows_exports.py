"""Windows events as Event Viewer, PowerShell and Fluent Bit give them."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from feditd.stream.formats.base import UNNAMED, Format, first, label, map_distinct
from feditd.stream.formats.windows import rendered_field, windows

_NOT_ENGLISH = "an event whose text is not in English; export it as XML or .evtx"


def event_id(field: str) -> pl.Expr:
    """A spreadsheet may have saved 4624 as `4,624`, `4624.0` or `4.624E+03`."""

    def plain(text: str) -> str:
        if re.fullmatch(r"\d\.\d{1,9}e\+?0?\d", text):
            return str(round(float(text)))
        return re.sub(r"[.,]0{1,2}$|[.,\s]", "", text)

    return map_distinct(field, plain)


def with_event_data(signature: tuple[str, ...], system: Mapping[str, pl.Expr]) -> Format:
    """The event's own fields are in an object, and name an account."""
    names = tuple(f"EventData.{name}" for name in ("SubjectUserName", "TargetUserName", "User", "AccountName"))
    return replace(windows(signature, lambda name: first(f"EventData.{name}"), system), one_of=names)


def _worded(signature: tuple[str, ...], message: str, **system: pl.Expr) -> Format:
    """All that the event says of itself is in the text that Windows renders."""
    format = windows(signature, rendered_field, system)
    names_nobody = ~pl.col("event").str.contains_any(["Account Name:", "Logon Account:", "\rUser:"])
    foreign = label((pl.col("_listed").is_not_null() & names_nobody, _NOT_ENGLISH))
    return replace(
        format,
        steps={"event": pl.col(message).str.replace_all("\n", "\r", literal=True), **format.steps},
        columns={**format.columns, "ignored": foreign.fill_null(format.columns["ignored"])},
    )


_NONE = pl.lit(None, pl.String)
_VIEWER = {
    "code": event_id("Event ID"),
    "provider": first("Source"),
    "time": pl.col("Date and Time"),
    "computer": first("Computer"),
    "record": _NONE,
    "keywords": first("Keywords", "Level"),
    "task": pl.col("Task Category"),
}
_FLUENT_BIT = {
    "code": pl.col("EventID"),
    "provider": first("ProviderName", "Channel"),
    "time": first("TimeCreated", "date", "@timestamp"),
    "computer": pl.col("Computer"),
    "record": pl.col("EventRecordID"),
    "keywords": pl.col("Keywords"),
    "task": pl.col("Task"),
}

FORMATS = [
    _worded(("Date and Time", "Event ID", "Message"), "Message", **_VIEWER),
    # Event Viewer gives the last column no name.
    _worded(("Date and Time", "Event ID"), UNNAMED, **_VIEWER),
    # Get-WinEvent.
    _worded(
        ("TimeCreated", "Id", "Message"),
        "Message",
        code=event_id("Id"),
        provider=first("ProviderName", "LogName"),
        time=pl.col("TimeCreated"),
        computer=pl.col("MachineName"),
        record=pl.col("RecordId"),
        keywords=first("Keywords"),
        task=first("Task", "TaskDisplayName"),
    ),
    # Get-EventLog.
    _worded(
        ("EntryType", "EventID", "Message"),
        "Message",
        code=event_id("EventID"),
        provider=first("Source"),
        time=first("TimeGenerated", "TimeWritten"),
        computer=pl.col("MachineName"),
        record=pl.col("Index"),
        keywords=pl.col("EntryType").replace("16", "FailureAudit"),
        task=first("CategoryNumber", "Category"),
    ),
    # Fluent Bit's winevtlog with `Event_Data_As_Map`, and without.
    with_event_data(("ProviderName", "EventID"), _FLUENT_BIT),
    _worded(("ProviderName", "EventID"), "Message", **_FLUENT_BIT),
]
