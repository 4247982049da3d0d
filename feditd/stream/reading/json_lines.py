"""JSON Lines, in which each line may be of another format, or no JSON at all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import polars as pl

from feditd.stream.events import REJECTED
from feditd.stream.formats import Format

MAX_DEPTH = 64

Path = tuple[str, ...]


def split(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[list[tuple[Format, pl.DataFrame]], pl.DataFrame]:
    """Return each format's records as `line`, `text` and its fields, and the lines rejected.

    Lines that are laid out like the first are read together by Polars. The others are taken one by one.
    """
    found: list[tuple[Format, pl.DataFrame]] = []
    text = pl.col("text")
    plain = text.str.starts_with("{") & text.str.ends_with("}") & ~text.str.contains("\n", literal=True)
    # Polars recurses without a limit, so it gets only lines that cannot be deep.
    plain &= (text.str.count_matches("{", literal=True) + text.str.count_matches("[", literal=True)) <= 4 * MAX_DEPTH
    if together := _read_together(lines.filter(plain), formats):
        found.append(together)
        if together[1].height == lines.height:
            return found, REJECTED.to_frame()
        lines = lines.join(together[1], on="line", how="anti")

    rows: dict[Format, list[tuple[Any, ...]]] = defaultdict(list)
    rejected = []
    for line, content in lines.iter_rows():
        try:
            format, record = _recognise(content, formats)
        except ValueError as error:
            rejected.append((line, content, str(error)))
        else:
            rows[format].append((line, content, *(_text(record.get(name, (None, None))[1]) for name in format.fields)))
    for format, values in rows.items():
        schema = {"line": pl.Int64, "text": pl.String} | {f".{name}": pl.String for name in format.fields}
        found.append((format, pl.DataFrame(values, schema, orient="row")))
    return found, pl.DataFrame(rejected, REJECTED, orient="row")


def _recognise(text: str, formats: Sequence[Format]) -> tuple[Format, dict[str, tuple[Path, Any]]]:
    try:
        value = msgspec.json.decode(text.lstrip("\ufeff"))
    except RecursionError:
        raise ValueError(f"is nested deeper than {MAX_DEPTH} levels") from None
    except msgspec.MsgspecError as error:
        raise ValueError(f"is not JSON ({str(error).removeprefix('JSON is malformed: ')})") from None
    if not isinstance(value, dict):
        raise ValueError("is not a JSON object")
    record = {".".join(path).lower(): (path, member) for path, member in _members(value, ()) if member is not None}
    for format in formats:
        if format.matches(record):
            return format, record
    nearest = max(formats, key=lambda format: len(format.signature & record.keys()))
    raise ValueError(f"is in no known format; as {nearest.name!r} it lacks {sorted(nearest.signature - record.keys())}")


def _members(value: dict[str, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    if len(above) >= MAX_DEPTH:
        raise ValueError(f"is nested deeper than {MAX_DEPTH} levels")
    for key, member in value.items():
        yield (*above, key), member
        if isinstance(member, dict):
            yield from _members(member, (*above, key))


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else msgspec.json.encode(value).decode()


def _read_together(lines: pl.DataFrame, formats: Sequence[Format]) -> tuple[Format, pl.DataFrame] | None:
    if lines.is_empty():
        return None
    try:
        format, first = _recognise(lines["text"][0], formats)
        paths = {name: first[name][0] if name in first else (name,) for name in format.fields}
        schema: dict[str, Any] = {key: pl.String for (key,) in paths.values()}
        # A field that this line lacks, or spells otherwise than a later one, must not be missed there.
        if _spelt_otherwise(lines["text"], list(schema)):
            return None
        records = pl.read_ndjson(lines["text"].str.join("\n").cast(pl.Binary).item(), schema=schema)
    except (ValueError, pl.exceptions.ComputeError):
        return None
    fields = lines.hstack(records.select(pl.col(path[0]).alias(f".{name}") for name, path in paths.items()))
    return format, fields.drop_nulls([f".{name}" for name in format.signature])


def _spelt_otherwise(text: pl.Series, keys: list[str]) -> bool:
    others = {f'"{spelling}"' for key in keys for spelling in (key.lower(), key.upper(), key.title())}
    return bool(text.str.contains_any(sorted(others - {f'"{key}"' for key in keys})).any())
