"""JSON Lines, in which each line may be of another format, or no JSON at all.

The result for a line depends on that line alone, and every value is read by the same parser, Polars'.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import polars as pl

from feditd.stream.events import LINES, REJECTED, reject
from feditd.stream.formats import Format
from feditd.stream.parsing.json_keys import keys_in
from feditd.stream.parsing.pieces import where

Found = list[tuple[Format, pl.DataFrame]]

_NOTHING = pl.Schema({"nothing": pl.String})  # Polars counts rows only if it has a column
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
    for format, rivals in _attempts(rest["text"][0], formats) if rest.height else ():
        if rest.is_empty():
            break
        candidates = rest
        for field in format.signature[: 1 if rivals else None]:
            if candidates.height:
                candidates = where(candidates, candidates["text"].str.contains(_quoted(field), literal=True))
        if candidates.height and (records := _read(candidates, format, rivals)).height:
            found.append((format, records))
            rest = rest.clear() if records.height == rest.height else rest.join(records, "line", "anti")
    return found, pl.concat([rest, *left])


def _attempts(sample: str, formats: list[Format]) -> list[tuple[Format, frozenset[str]]]:
    """Return the formats in the order to try, each with the quoted keys that leave a line to a later attempt.

    Most batches are of one format. Trying it first gives the same result for lines that no earlier one can match,
    since they lack a key that it needs.
    """
    first, rivals = [], frozenset[str]()
    if likely := _format_of(sample, formats):
        for format in formats[: formats.index(likely)]:
            if lacking := next((keys for keys in _needs(format) if not any(key in sample for key in keys)), None):
                rivals |= lacking
            else:
                first.append((format, rivals))
        first.append((likely, rivals))
    return [*first, *((format, frozenset[str]()) for format in formats)]


@lru_cache(256)
def _needs(format: Format) -> list[frozenset[str]]:
    """Sets of quoted keys, of each of which a record has at least one. A field may be flat or nested."""
    needs = [{field, key} for field in format.signature for key in reversed(field.split("."))]
    needs += [{key for field in format.one_of for key in (field, field.split(".")[end])} for end in (-1, 0)]
    return [frozenset(f'"{key}"' for key in keys) for keys in needs if keys]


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
        records = _read(both.select("line", text="respelt"), format, frozenset()).update(
            both.drop("respelt"), on="line"
        )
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


def _read(lines: pl.DataFrame, format: Format, rivals: frozenset[str]) -> pl.DataFrame:
    """Return the lines that are of `format` and hold none of the quoted keys `rivals`."""
    names = tuple(format.fields)
    keys, foreign = (some | rivals for some in _keys(format, names))
    sample = lines["text"][0]
    present = frozenset(key for key in keys if key in sample)
    for key in present & foreign:
        lines = lines.filter(~lines["text"].str.contains(key, literal=True))
    text, others = _joined(lines), keys - present
    # A column costs time even where no record has it.
    others = keys_in(text, others) if others else others
    if others & foreign:
        lines = lines.filter(~lines["text"].str.contains_any(sorted(foreign)))
        text = _joined(lines)
    schema = _schema(names, present | others)
    try:
        parsed = _parse(text, schema)
    except pl.exceptions.ComputeError:
        lines = _readable(lines.filter(pl.Series(map(_may_be_json, lines["text"]), dtype=pl.Boolean)))
        parsed = _parse(_joined(lines), schema)
    nested, absent = dict(_flatten(parsed, "")), lines["text"].clear(lines.height)
    fields = {name: _either(parsed[name] if name in schema else absent, nested.get(name)) for name in names}
    tests: list[pl.Expr | pl.Series] = [pl.col(f".{name}").is_not_null() for name in format.signature]
    tests += [fields[name].is_null() for name in format.unless if fields[name] is not absent]
    tests += [pl.any_horizontal(pl.col(f".{name}").is_not_null() for name in format.one_of)] if format.one_of else []
    records = lines.hstack([fields[name].alias(f".{name}") for name in format.fields])
    return where(records, records.select(pl.all_horizontal(tests)).to_series())


@lru_cache(256)
def _keys(format: Format, names: tuple[str, ...]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the quoted keys to look for, and those of them that leave a line to `read_respelt`."""
    spellings = {spelling for name in names for spelling in (name.lower(), name.upper(), name.title())}
    foreign = frozenset(f'"{key}"' for key in (spellings - {*names}) | {*format.unless} if format.homemade)
    return foreign | {f'"{key}"' for name in names for key in (name, *name.split("."))}, foreign


def _joined(lines: pl.DataFrame) -> bytes:
    data: bytes = lines["text"].str.join("\n").cast(pl.Binary).item()
    return data


def _parse(data: bytes, schema: pl.Schema) -> pl.DataFrame:
    # This ignores only a value of another shape than the schema's, which becomes null. Broken JSON still raises.
    return pl.read_ndjson(data, schema=schema, ignore_errors=True).rechunk() if data else schema.to_frame()


@lru_cache(256)
def _schema(names: tuple[str, ...], present: frozenset[str]) -> pl.Schema:
    """Each field that may be there, as text, both under its whole dotted name and nested."""

    def level(paths: list[list[str]]) -> dict[str, Any]:
        below: dict[str, list[list[str]]] = defaultdict(list)
        for key, *rest in paths:
            below[key].append(rest)
        return {key: pl.Struct(level(rests)) if all(rests) else pl.String for key, rests in below.items()}

    paths = [path for name in names for path in ([name], name.split(".")) if all(f'"{key}"' in present for key in path)]
    return pl.Schema(level(paths) or _NOTHING)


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
        _parse(_joined(lines), _NOTHING)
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
        record = dict(_members(value, "", known_names(tuple(formats))))
        format = format_with(frozenset(record), tuple(formats))
        if isinstance(format, str):
            raise ValueError(format)
        return format, msgspec.json.encode({name: record.get(name.lower()) for name in format.fields}).decode()
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    except msgspec.MsgspecError as error:
        raise ValueError(f"is not JSON ({str(error).removeprefix('JSON is malformed: ')})") from None


@lru_cache(64)
def known_names(formats: tuple[Format, ...]) -> frozenset[str]:
    """The fields that some format reads and the objects that contain them, in lower case."""
    paths = (name.lower().split(".") for format in formats for name in format.fields)
    return frozenset(".".join(path[: depth + 1]) for path in paths for depth in range(len(path)))


@lru_cache(256)
def format_with(names: frozenset[str], formats: tuple[Format, ...]) -> Format | str:
    """Return the format of records with these fields, or why they have none."""
    found = next((format for format in formats if format.matches(names)), None)
    return found or f"is in no known format; {nearest(formats, names) or 'map it under [formats] in the site file'}"


def nearest(formats: Sequence[Format], names: Collection[str]) -> str | None:
    """Say which fields are missing for the format that a record or a header comes closest to, if any is close."""

    def shared(format: Format) -> int:
        return len(format.signature) + bool(format.one_of) - len(format.lacks(names))

    format = max((format for format in formats if format.lacks(names)), key=shared, default=None)
    return f"as {format.name!r} it lacks {', '.join(format.lacks(names))}" if format and shared(format) > 1 else None


def _members(value: dict[str, Any], above: str, known: frozenset[str]) -> Iterator[tuple[str, Any]]:
    for key, member in value.items():
        if member is not None and (name := above + key.lower()) in known:
            yield name, member
            if isinstance(member, dict):
                yield from _members(member, f"{name}.", known)
