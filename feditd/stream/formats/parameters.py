"""Records whose meaning lies in their parameters, such as what a new mailbox rule does.

These are administrators' acts and rare, so they are read in Python, once for each distinct record of a batch.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import polars as pl

# Polars gives a nested value as JSON in which backslashes are not escaped, so no JSON parser reads it. Quotes are
# escaped, and so a key cannot be mistaken for part of a text.
_KEY = re.compile(r'([{,]) ?"([^"\\]{1,100})": ?')
_LAYOUT = re.compile(r'\\[rnt](?=[\s\\\]}"]|$)|(?<!\\)\\*+"')
_SECRET = re.compile(r"(?i)(?:password|passphrase|secret|token|ternalmessage|body)$")
_LONGEST_VALUE = 400


class Act(NamedTuple):
    """What a record says was done. `name` is an action, and may go on with a space and a category."""

    name: str | None
    detail: str | None = None
    grantee: str | None = None
    target: str | None = None


_ACT = pl.Struct(dict.fromkeys(Act._fields, pl.String))


def interpret(test: pl.Expr, rule: Callable[..., Act], *fields: str | pl.Expr) -> pl.Expr:
    """A struct of what `rule` makes of `fields`, in the records that pass `test`. It gets "" for a missing field."""

    def read(columns: Sequence[pl.Series]) -> pl.Series:
        passed = columns[0].fill_null(False)
        if not passed.any():
            return pl.Series(dtype=_ACT).clear(len(passed))
        rows = pl.DataFrame({str(at): column for at, column in enumerate(columns[1:])}).filter(passed).fill_null("")
        keys = rows.hash_rows()
        firsts = keys.arg_unique()
        acts = pl.DataFrame([rule(*row) for row in rows[firsts].iter_rows()], _ACT.to_schema(), orient="row")
        places = keys.replace_strict(keys.gather(firsts), pl.int_range(len(firsts), eager=True), return_dtype=pl.UInt32)
        return acts.to_struct().gather(places.clear(len(passed)).scatter(passed.arg_true(), places))

    return pl.map_batches([test, *fields], read, _ACT, is_elementwise=True)


def interpreted(part: str) -> pl.Expr:
    """A part of the `Act` in a format's step `_interpreted`."""
    return pl.col("_interpreted").struct.field(part)


def objects(text: str) -> list[dict[str, str]]:
    """Return every object in some JSON, however deep, with its members as plain text."""
    found: list[dict[str, str]] = []
    parts = _KEY.split(text)
    for mark, key, value in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if mark == "{" or not found:
            found.append({})
        found[-1].setdefault(key, _plain(value))
    return found


def members(text: str) -> list[tuple[str, str]]:
    """Return every member in some JSON that has a value of its own."""
    parts = _KEY.split(text)
    return [(key, value) for key, value in zip(parts[2::3], map(_plain, parts[3::3]), strict=True) if value]


def _plain(value: str) -> str:
    value = value.strip()
    value = value[1 : value.rfind('"')] if value.startswith('"') else value.strip("[]{}, ")
    text = " ".join(_LAYOUT.sub("", value).split())
    return "" if text == "null" else text.replace("[ ", "[").replace(" ]", "]")


def as_detail(parameters: Iterable[tuple[str, str]]) -> str | None:
    """Write parameters as an event's `detail`, without passwords and the texts of messages."""
    kept = (
        f"{name}={value[:_LONGEST_VALUE]}"
        for name, value in parameters
        if not _SECRET.search(name) or value.lower() in ("true", "false")
    )
    return "; ".join(dict.fromkeys(kept)) or None


def member(value: pl.Expr, key: str) -> pl.Expr:
    """The first text under a key anywhere in some JSON, as a column."""
    # Several times as fast as a pattern with a group.
    text = value.str.extract(rf'"{key}": ?".*?"(?:, ?"|\}})', 0).str.splitn('"', 4).struct.field("field_3")
    return text.str.strip_suffix('"}').str.strip_suffix('", "').str.strip_suffix('","')


def named_value(value: pl.Expr, name: str) -> pl.Expr:
    """From a list of objects that each have a name and then a value, the value for one name, as a column."""
    return value.str.extract(rf'"{name}", ?"(?:[vV]alue|multiValue|boolValue)": ?\[?"?(.*?)"?(?:\]?\}}|, ?")')
