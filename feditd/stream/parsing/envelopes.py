"""Records inside an envelope: a list of records, a shipper's own object, or a row of an export."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
import polars as pl

from feditd.stream.events import MAX_LINE_CHARS
from feditd.stream.formats import Format
from feditd.stream.parsing.json_lines import format_with, known_names
from feditd.stream.parsing.nesting import items
from feditd.stream.parsing.pieces import in_blocks, where

# CloudTrail, Azure's Event Hubs, Microsoft Graph, Google's Reports API.
_LISTS = ("Records", "records", "value", "items")
# Purview, Elasticsearch, EventBridge, Splunk's collector, Filebeat and Vector, Fluent Bit.
_WRAPPINGS = ("AuditData", "_source", "detail", "event", "message", "log")
# How a line that holds many records begins.
COLLECTION = rf'^\s*(?:\[\s*\{{|\{{[^\[{{]*"(?:{"|".join(_LISTS)})"\s*:\s*\[)'

_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_lists = msgspec.json.Decoder(msgspec.defstruct("Lists", [(key, msgspec.Raw, None) for key in _LISTS])).decode
_string = msgspec.json.Decoder(str).decode
_ZSCALER_IN_SYSLOG = re.compile(r'[^{]{1,200}(\{\s*"sourcetype".*)')


def unwrap(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Iterator[pl.DataFrame], pl.DataFrame]:
    """Return blocks of what the envelopes among `lines` hold, each under its envelope's `line`, and the other lines."""
    opened: list[tuple[int, Iterable[str]]] = []
    objects = tuple(format for format in formats if not format.pattern)
    for line, text in where(lines, lines["text"].str.contains(r"^\[|\{")).iter_rows():
        with suppress(msgspec.MsgspecError, RecursionError):
            if (inner := _contents(text, objects)) is not None:
                opened.append((line, inner))
    others = where(lines, ~lines["line"].is_in([line for line, _ in opened]))
    return in_blocks((line, text) for line, inner in opened for text in inner), others


def _contents(text: str, formats: tuple[Format, ...]) -> Iterable[str] | None:
    if text.startswith("["):
        return items(text)
    if not text.startswith("{"):
        found = _ZSCALER_IN_SYSLOG.match(text)
        return [found[1]] if found else None
    # What is too long for a record can only be a list of them, and its other members might be millions.
    members = msgspec.structs.asdict(_lists(text)) if len(text) > MAX_LINE_CHARS else _members(text)
    if isinstance(format_with(known_names(formats).intersection(map(str.lower, members)), formats), Format):
        return None
    for key in _LISTS:
        if _opens(members.get(key)) == "[":
            return items(members[key])
    # Filebeat's `event` and `log` are objects about the line, which is in `message`.
    for key in _WRAPPINGS:
        if key in members and _opens(members[key]) == '"' and (inner := _string(members[key])).strip():
            return [inner]
    return next(([str(members[key], "utf-8")] for key in _WRAPPINGS[:4] if _opens(members.get(key)) == "{"), None)


def _opens(value: msgspec.Raw | None) -> str | None:
    return None if value is None else chr(memoryview(value)[0])
