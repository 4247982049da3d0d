"""Envelopes whose every member is known, opened a batch at a time.

No format can match such an envelope, so this gives what opening each in turn gives, several times as fast.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec
import polars as pl

from feditd.stream.formats import FORMATS, Format
from feditd.stream.parsing.envelopes import MAY_LACK_TIME, with_time

_Raw = msgspec.Raw
_ABSENT = _Raw()


class _Result(msgspec.Struct):
    raw: str = msgspec.field(name="_raw")


def _decoder(required: dict[str, Any], others: str) -> Any:
    fields: list[Any] = [*required.items(), *((name, _Raw, _ABSENT) for name in others.split())]
    return msgspec.json.Decoder(msgspec.defstruct("Envelope", fields, forbid_unknown_fields=True, gc=False)).decode


_search = _decoder({"preview": Literal[False], "result": _Result}, "offset lastrow")
_collected = _decoder({"event": _Raw}, "time host source sourcetype index fields")
_graph = _decoder(
    {"auditData": _Raw},
    "id createdDateTime auditLogRecordType operation organizationId userType userId service objectId "
    "userPrincipalName clientIp administrativeUnits",
)


def unwrap_alike(lines: pl.DataFrame, formats: Sequence[Format]) -> pl.DataFrame | None:
    """Return what `lines` hold if all are Splunk's results, or its collector's envelopes, or Graph's audit records."""
    # A site's own format may be for the envelope, and so may one that was chosen by name.
    if lines.is_empty() or list(formats) != FORMATS:
        return None
    for unwrap in (_search_results, _collected_events, _graph_records):
        with suppress(msgspec.MsgspecError, RecursionError):
            unwrap(lines["text"].head(1))
            inner = unwrap(lines["text"])
            return lines.with_columns(text=inner) if inner.str.contains(r"^[^\s]").all() else None
    return None


def _search_results(texts: pl.Series) -> pl.Series:
    return pl.Series([_search(text).result.raw for text in texts.to_list()], dtype=pl.String)


def _graph_records(texts: pl.Series) -> pl.Series:
    return _objects([_graph(text).auditData for text in texts.to_list()])


def _collected_events(texts: pl.Series) -> pl.Series:
    envelopes = [*map(_collected, texts.to_list())]
    if bytes(envelopes[0].event).startswith(b'"'):
        return pl.Series([msgspec.json.decode(one.event, type=str) for one in envelopes], dtype=pl.String)
    records = _objects([one.event for one in envelopes])
    rows = [row for row in records.str.contains(MAY_LACK_TIME).arg_true() if envelopes[row].time]
    return records.scatter(rows, [with_time(records[row], envelopes[row].time) for row in rows]) if rows else records


def _objects(values: list[msgspec.Raw]) -> pl.Series:
    texts = pl.Series([str(value, "utf-8") for value in values], dtype=pl.String)
    if not texts.str.starts_with("{").all():
        raise msgspec.ValidationError("an envelope holds no object")
    return texts
