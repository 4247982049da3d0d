"""JSON Lines, in which each line may be of another format, or no JSON at all.

What becomes of a line depends on that line alone, and every value is read by the same parser, Polars'.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any

import msgspec
import polars as pl

from feditd.stream.events import LINES, REJECTED, reject
from feditd.stream.formats import Format

Found = list[tuple[Format, pl.DataFrame]]

_FIELD_DEPTH = 8  # no format reads a field that lies deeper
_validate = msgspec.json.Decoder(msgspec.Raw).decode


def split(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Found, pl.DataFrame]:
    """Return each format's records as `line`, `text` and its fields, and the lines rejected."""
    found, rest = read_exact(lines, formats)
    respelt, rejected = read_respelt(rest, formats)
    return found + respelt, rejected


def read_exact(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Found, pl.DataFrame]:
    """Read the objects that spell their keys as their format does, many at a time. Return the other lines as well."""
    found: Found = []
    is_object = lines["text"].str.starts_with("{") & lines["text"].str.ends_with("}")
    rest, left = (lines, []) if is_object.all() else (lines.filter(is_object), [lines.filter(~is_object)])
    formats = [format for format in formats if not format.pattern]
    vendors = [format for format in formats if not format.homemade]
    attempts = [(format, list[str]()) for format in formats]
    # Most batches are of one format. Trying it first gives the same result for lines that no earlier one could claim.
    if rest.height and (likely := _format_of(rest["text"][0], formats)) and not likely.homemade:
        rivals = [format.signature[0] for format in vendors[: vendors.index(likely)]]
        attempts.insert(len(formats) - len(vendors), (likely, rivals))
    for format, rivals in attempts:
        if rest.is_empty():
            break
        candidates = _candidates(rest, format)
        if candidates.height:
            records = _read(candidates, format, rivals)
            if records.height:
                found.append((format, records))
                rest = rest.clear() if records.height == rest.height else rest.join(records, "line", "anti")
    return found, pl.concat([rest, *left])


def read_respelt(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Found, pl.DataFrame]:
    """Read lines one by one, whatever the letter case and nesting of their keys. Reject those that fit no format."""
    rows: dict[Format, list[tuple[int, str, str]]] = defaultdict(list)
    faults = []
    formats = [format for format in formats if not format.pattern]
    for line, text in lines.iter_rows():
        try:
            format, respelt = _respell(text, formats)
        except ValueError as error:
            faults.append((line, text, str(error)))
        else:
            rows[format].append((line, text, respelt))
    found, rejected = [], [pl.DataFrame(faults, REJECTED, orient="row")]
    for format, values in rows.items():
        both = pl.DataFrame(values, {**LINES, "respelt": pl.String}, orient="row")
        records = _read(both.select("line", text="respelt"), format, []).update(both.drop("respelt"), on="line")
        found.append((format, records))
        rejected.append(reject(both.join(records, "line", "anti"), "holds a number that is too large"))
    return found, pl.concat(rejected)


def _quoted(field: str) -> str:
    """What the text of a record with this field must hold, whether the field is flat or nested."""
    return f'{field.rpartition(".")[2]}"' if "." in field else f'"{field}"'


def _format_of(text: str, formats: Sequence[Format]) -> Format | None:
    try:
        return _respell(text, formats)[0]
    except ValueError:
        return None


def _candidates(lines: pl.DataFrame, format: Format) -> pl.DataFrame:
    for field in format.signature:
        lines = _where(lines, lines["text"].str.contains(_quoted(field), literal=True))
    if format.homemade and lines.height:
        others = {spelling for f in format.fields for spelling in (f.lower(), f.upper(), f.title())} - {*format.fields}
        lines = _where(lines, ~lines["text"].str.contains_any([_quoted(field) for field in sorted(others)]))
    return lines


def _where(lines: pl.DataFrame, test: pl.Series) -> pl.DataFrame:
    return lines if test.all() else lines.filter(test)


def _read(lines: pl.DataFrame, format: Format, rivals: list[str]) -> pl.DataFrame:
    """Return the lines that are of `format` and have none of the fields `rivals`."""
    names = tuple(dict.fromkeys([*format.fields, *rivals]))
    try:
        parsed = _parse(lines, _schema(names))
    except pl.exceptions.ComputeError:
        lines = _readable(lines.filter(pl.Series(map(_may_be_json, lines["text"]), dtype=pl.Boolean)))
        parsed = _parse(lines, _schema(names))
    nested = dict(_flatten(parsed, ""))
    fields = {name: _either(parsed[name], nested.get(name)) for name in names}
    fits = pl.repeat(True, lines.height, eager=True)
    for name in format.signature:
        fits &= fields[name].is_not_null()
    for name in (*format.unless, *rivals):
        fits &= fields[name].is_null()
    records = lines.hstack([fields[name].alias(f".{name}") for name in format.fields])
    if format.one_of:
        fits &= records.select(pl.any_horizontal(pl.col(f".{n}").is_not_null() for n in format.one_of)).to_series()
    return _where(records, fits)


def _parse(lines: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    if lines.is_empty():
        return schema.to_frame()
    # This ignores only a value of another shape than the schema's, which becomes null. Broken JSON still raises.
    return pl.read_ndjson(lines["text"].str.join("\n").cast(pl.Binary).item(), schema=schema, ignore_errors=True)


@cache
def _schema(names: tuple[str, ...]) -> pl.Schema:
    """Each field as text, both under its whole dotted name and nested."""

    def level(names: Sequence[str]) -> dict[str, Any]:
        below: dict[str, list[str]] = defaultdict(list)
        for name in names:
            key, dot, rest = name.partition(".")
            below[key] += [rest] if dot else []
        return {key: pl.String if key in names else pl.Struct(level(rests)) for key, rests in below.items()}

    return pl.Schema(level(names) | dict.fromkeys(names, pl.String))


def _flatten(frame: pl.DataFrame, above: str) -> Iterator[tuple[str, pl.Series]]:
    """Yield the nested fields under their dotted names."""
    for column in frame.get_columns():
        if column.null_count() == len(column):
            continue
        if isinstance(column.dtype, pl.Struct):
            yield from _flatten(column.struct.unnest(), f"{above}{column.name}.")
        elif above:
            yield above + column.name, column


def _either(flat: pl.Series, nested: pl.Series | None) -> pl.Series:
    if nested is None:
        return flat
    return nested if flat.null_count() == len(flat) else nested.fill_null(flat)


def _may_be_json(text: str) -> bool:
    """A quick test that fails only what Polars fails too. The two differ about half a surrogate pair."""
    try:
        _validate(text)
    except RecursionError:
        return True
    except msgspec.MsgspecError:
        return "\\ud" in text.lower()
    return True


def _readable(lines: pl.DataFrame) -> pl.DataFrame:
    try:
        _parse(lines, _schema(("line",)))
    except pl.exceptions.ComputeError:
        half = lines.height // 2
        return pl.concat([_readable(lines[:half]), _readable(lines[half:])]) if half else lines.clear()
    return lines


def _respell(text: str, formats: Sequence[Format]) -> tuple[Format, str]:
    """Return a record's format, and the record with nothing but that format's fields, flat."""
    try:
        value = msgspec.json.decode(text)
        if not isinstance(value, dict):
            raise ValueError("is not a JSON object")
        record = {name.lower(): member for name, member in _members(value, "", 1) if member is not None}
        for format in formats:
            if format.matches(record):
                return format, msgspec.json.encode({f: record.get(f.lower()) for f in format.fields}).decode()
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    except msgspec.MsgspecError as error:
        raise ValueError(f"is not JSON ({str(error).removeprefix('JSON is malformed: ')})") from None
    raise ValueError(f"is in no known format; {nearest(formats, record) or 'map it under [formats] in the site file'}")


def nearest(formats: Sequence[Format], names: Collection[str]) -> str | None:
    """Say which fields are missing for the format that a record or a header comes closest to, if any is close."""

    def shared(format: Format) -> int:
        return len(format.signature) + bool(format.one_of) - len(format.lacks(names))

    format = max((format for format in formats if format.lacks(names)), key=shared, default=None)
    return f"as {format.name!r} it lacks {', '.join(format.lacks(names))}" if format and shared(format) > 1 else None


def _members(value: dict[str, Any], above: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, member in value.items():
        yield above + key, member
        if isinstance(member, dict) and depth < _FIELD_DEPTH:
            yield from _members(member, f"{above}{key}.", depth + 1)
