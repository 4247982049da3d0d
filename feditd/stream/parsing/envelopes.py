"""Records inside an envelope: a list of records, a shipper's own object, or a row of an export."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
import polars as pl

from feditd.stream.events import ACTIONS, MAX_LINE_CHARS
from feditd.stream.formats import Format
from feditd.stream.parsing.json_documents import concatenated
from feditd.stream.parsing.json_lines import format_with, known_names
from feditd.stream.parsing.nesting import items
from feditd.stream.parsing.pieces import in_blocks, where
from feditd.stream.parsing.xml_records import XML_RECORD, from_xml

# CloudTrail, Azure's Event Hubs, Microsoft Graph, Google's Reports API, Splunk's REST API, Defender's hunting,
# Netskope, Duo, Google Cloud.
_LISTS = ("Records", "records", "value", "items", "results", "Results", "result", "response", "entries")
_INNER_LISTS = {"hits": "hits", "response": "authlogs"}  # Elasticsearch, Duo
# Purview, Graph's audit records, Elasticsearch, EventBridge, Splunk's collector.
_WRAPPINGS = ("AuditData", "auditData", "_source", "detail", "event")
# Filebeat and Vector, Fluent Bit, Sentinel's table for text logs.
_TEXTS = (*_WRAPPINGS, "message", "log", "RawData")
# How a line that holds many records begins. The last are answers of Log Analytics, Elasticsearch, Splunk and Defender.
COLLECTION = (
    rf'^\s*(?:\[\s*\{{|\{{[^\[{{]*"(?:{"|".join(_LISTS)})"\s*:\s*\['
    r'|\{[^\[{]*"(?:tables|response|_shards|init_offset|[Ss]chema)"\s*:\s*[\[{0-9])'
)
MAY_LACK_TIME = '"(?:action|SYSLOG_IDENTIFIER|appname)"'  # feditd's own event, the journal, syslog


class _Column(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=128)]  # every row repeats it


class _Table(msgspec.Struct):
    columns: list[_Column]
    rows: msgspec.Raw


_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_lists = msgspec.json.Decoder(
    msgspec.defstruct("Lists", [(key, msgspec.Raw, None) for key in (*_LISTS, "tables", "hits")])
).decode
_tables = msgspec.json.Decoder(list[_Table]).decode
_cells = msgspec.json.Decoder(list[msgspec.Raw]).decode
_string = msgspec.json.Decoder(str).decode
_ZSCALER_IN_SYSLOG = re.compile(r'[^{]{1,200}(\{\s*"sourcetype".*)')


def unwrap(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Iterator[pl.DataFrame], pl.DataFrame]:
    """Return blocks of what the envelopes among `lines` hold, each under its envelope's `line`, and the other lines."""
    opened: list[tuple[int, Iterable[str]]] = []
    objects = tuple(format for format in formats if not format.pattern)
    for line, text in where(lines, lines["text"].str.contains(rf"^\[|\{{|{XML_RECORD}")).iter_rows():
        with suppress(msgspec.MsgspecError, RecursionError):
            if (inner := _contents(text, objects)) is not None:
                opened.append((line, inner))
    others = where(lines, ~lines["line"].is_in([line for line, _ in opened]))
    return in_blocks((line, text) for line, inner in opened for text in inner), others


def _contents(text: str, formats: tuple[Format, ...]) -> Iterable[str] | None:
    if text.startswith("["):
        return items(text)
    if re.match(XML_RECORD, text):
        return [record] if len(text) <= MAX_LINE_CHARS and (record := from_xml(text)) else None
    if not text.startswith("{"):
        found = _ZSCALER_IN_SYSLOG.match(text)
        return [found[1]] if found else None
    # What is too long for a record can only be a list of them, and its other members might be millions.
    try:
        members = msgspec.structs.asdict(_lists(text)) if len(text) > MAX_LINE_CHARS else _members(text)
    except msgspec.DecodeError:
        # Firehose puts nothing between records.
        parts = list(concatenated(text.encode())) if "}{" in text and len(text) <= MAX_LINE_CHARS else []
        return parts if len(parts) > 1 and all(_members(part) for part in parts) else None
    if isinstance(format_with(known_names(formats).intersection(map(str.lower, members)), formats), Format):
        return None
    return records if (records := _listed(members)) is not None else _wrapped(members)


def _listed(members: dict[str, msgspec.Raw]) -> Iterable[str] | None:
    for key in _LISTS:
        if _opens(members.get(key)) == "[":
            return map(_raw_text, items(members[key])) if key == "results" else items(members[key])
    for outer, key in _INNER_LISTS.items():
        if _opens(members.get(outer)) == "{" and _opens((inner := _members(members[outer])).get(key)) == "[":
            return items(inner[key])
    if _opens(members.get("tables")) == "[":
        return (
            _as_object(table, row)
            for table in [*map(_with_list, _tables(members["tables"]))]
            for row in items(table.rows)
        )
    return None


def _with_list(table: _Table) -> _Table:
    if _opens(table.rows) != "[":
        raise msgspec.ValidationError("a table's rows are no list")
    return table


def _as_object(table: _Table, row: str) -> str:
    """A row that does not fit its table's columns stays as it is, and is rejected."""
    with suppress(msgspec.MsgspecError, RecursionError, ValueError):
        if len(row) <= MAX_LINE_CHARS:
            cells = zip(table.columns, _cells(row), strict=True)
            return msgspec.json.encode({column.name: cell for column, cell in cells}).decode()
    return msgspec.json.encode(row[:MAX_LINE_CHARS]).decode()


def _wrapped(members: dict[str, msgspec.Raw]) -> list[str] | None:
    if "preview" in members and ("result" in members or "lastrow" in members):
        # Splunk repeats a preview's rows among the final ones.
        is_final = "result" in members and bytes(members["preview"]) != b"true"
        return [_raw_text(str(members["result"], "utf-8"))] if is_final else []
    # Filebeat's `event` and `log` are objects about the line, which is in `message`.
    for key in ("_raw", *_TEXTS):
        if _opens(members.get(key)) == '"' and (inner := _string(members[key])).strip():
            return [inner]
    if "time" in members and _opens(members.get("event")) == "{":
        return [with_time(str(members["event"], "utf-8"), members["time"])]
    return next(([str(members[key], "utf-8")] for key in _WRAPPINGS if _opens(members.get(key)) == "{"), None)


def _raw_text(result: str) -> str:
    """The record as Splunk received it, unless the search left that out."""
    with suppress(msgspec.MsgspecError, RecursionError, KeyError):
        if len(result) <= 2 * MAX_LINE_CHARS:
            return _string(_members(result)["_raw"]).strip() or result
    return result


def with_time(record: str, time: msgspec.Raw) -> str:
    """For Splunk's collector, Fluent Bit and Vector move a record's time to its envelope, and so may a script."""
    if not re.search(MAY_LACK_TIME, record):
        return record
    members = _members(record)
    is_event = _opens(members.get("action")) == '"' and _string(members["action"]).lower() in ACTIONS
    return msgspec.json.encode(dict.fromkeys(("time",) if is_event else ("date", "timestamp"), time) | members).decode()


def _opens(value: msgspec.Raw | None) -> str | None:
    return None if value is None else chr(memoryview(value)[0])
