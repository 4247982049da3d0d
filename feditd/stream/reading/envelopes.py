"""Records inside something else: a list of many, a shipper's wrapping, or a row of an export."""

import re
from collections.abc import Sequence

import msgspec
import polars as pl

from feditd.stream.events import LINES
from feditd.stream.formats import Format

# CloudTrail, Azure's Event Hubs, Microsoft Graph, Google's Reports API.
_LISTS = ("Records", "records", "value", "items")
# Purview, Elasticsearch, EventBridge, Splunk's collector, Filebeat and Vector, Fluent Bit.
_WRAPPINGS = ("AuditData", "_source", "detail", "event", "message", "log")
# How a line that holds many records begins.
COLLECTION = rf'^\s*(?:\[\s*\{{|\{{[^\[{{]*"(?:{"|".join(_LISTS)})"\s*:\s*\[)'

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_string = msgspec.json.Decoder(str).decode
_ZSCALER_IN_SYSLOG = re.compile(r'[^{]{1,200}(\{\s*"sourcetype".*)')


def unwrap(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return what the envelopes among `lines` hold, each under its envelope's `line`, and the other lines."""
    numbers: list[int] = []
    texts: list[str] = []
    opened = []
    is_record: dict[tuple[str, ...], bool] = {}
    for line, text in lines.iter_rows():
        try:
            inner = _contents(text, formats, is_record)
        except (msgspec.MsgspecError, RecursionError):
            inner = None
        opened.append(inner is not None)
        numbers += [line] * len(inner or ())
        texts += inner or ()
    return pl.DataFrame({"line": numbers, "text": texts}, LINES), lines.filter(~pl.Series(opened, dtype=pl.Boolean))


def _contents(text: str, formats: Sequence[Format], is_record: dict[tuple[str, ...], bool]) -> list[str] | None:
    if text.startswith("["):
        return [str(item, "utf-8") for item in _items(text)]
    if not text.startswith("{"):
        found = _ZSCALER_IN_SYSLOG.match(text)
        return [found[1]] if found else None
    members = _members(text)
    keys = tuple(members)
    if keys not in is_record:
        names = {key.lower() for key in keys}
        is_record[keys] = any(format.matches(names) for format in formats if not format.pattern)
    if is_record[keys]:
        return None
    for key in _LISTS:
        if key in members and _opens(members[key]) == "[":
            return [str(item, "utf-8") for item in _items(members[key])]
    # Filebeat's `event` and `log` are objects about the line, which is in `message`.
    for key in _WRAPPINGS:
        if key in members and _opens(members[key]) == '"' and (inner := _string(members[key])).strip():
            return [inner]
    return next(([str(members[key], "utf-8")] for key in _WRAPPINGS[:4] if _opens(members.get(key)) == "{"), None)


def _opens(value: msgspec.Raw | None) -> str | None:
    return None if value is None else chr(memoryview(value)[0])
