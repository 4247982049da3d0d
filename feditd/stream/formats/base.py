"""A log format is a table: which fields identify it, and how they become an event."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from feditd.config import DateOrder
from feditd.stream.columnar.distinct import each_distinct

MAILBOX = r"[\w.+'-]+@[\w.-]+"
NOBODY = "-"
_SPREADSHEET_NUMBER = (
    r"^ *(?:(?:[0-9]{1,3}(?:[.,'\s][0-9]{3}){1,4}|[0-9]{1,15})(?:[.,]00?)?|[1-9][.,][0-9]+[eE]\+?0?[0-9])$"
)
_NO_ADDRESS = re.compile(r"[0.:]*|127\.0\.0\.1|::1|local|<null>")
UNNAMED = "(unnamed)"  # as a field: the column of a CSV file after the last one that its header names


@dataclass(frozen=True, eq=False)
class Format:
    """One kind of record, whether it arrives as a CSV row, a JSON object, or a line that matches `pattern`.

    Fields are spelt as the vendor spells them, with dots for nesting, and are always text. One that a record lacks
    is null, and a list or an object is its JSON.

    `columns` gives `time`, `user` and `action`, and may give any other of `EVENT_FIELDS`, as well as:

    - `kind`, the vendor's name for what happened. With it, a record that has no action or user is ignored, not rejected
    - `ignored`, why a valid record is no person's activity
    - `utc`, whether a time without an offset is UTC and not the site's wall clock
    - `remember`, a key under which later records may find this one's user, or else what `remembered` says;
      several are separated by line breaks
    - `recall`, such a key. What was remembered under it replaces `user`; for `NOBODY`, the record is ignored
    - `mail`, the id of a mail of which this record has one recipient
    - `repeats`, how many times it happened
    """

    name: str
    signature: tuple[str, ...]  # a record has all of these; the most specific comes first
    columns: Mapping[str, pl.Expr]
    date_order: DateOrder | None = None
    one_of: tuple[str, ...] = ()  # and at least one of these
    unless: tuple[str, ...] = ()  # and none of these
    steps: Mapping[str, pl.Expr] = field(default_factory=dict)  # computed in order, for use as fields
    pattern: str | None = None  # its named groups are the fields
    homemade: bool = False  # written by a site's own scripts, so one record may mix spellings
    writes_empties: bool = False  # each record has every field, with empty text for those that do not apply
    if_nobody: str = "names no account"  # why a record that recalls `NOBODY` is ignored

    @cached_property
    def fields(self) -> list[str]:
        """Every field that the format reads. Nothing else of a record is looked at."""
        used = {name for value in (*self.columns.values(), *self.steps.values()) for name in value.meta.root_names()}
        return sorted({*self.signature, *self.one_of, *self.unless, *used} - self.steps.keys())

    def matches(self, names: Collection[str]) -> bool:
        """Whether a record is of this format, given the names of its fields in lower case."""
        return not self.lacks(names) and not any(name.lower() in names for name in self.unless)

    def lacks(self, names: Collection[str]) -> list[str]:
        missing = [name for name in self.signature if name.lower() not in names]
        if self.one_of and not any(name.lower() in names for name in self.one_of):
            missing.append(self.one_of[0])
        return sorted(missing)


def renamed(
    format: Format, signature: tuple[str, ...], sources: Mapping[str, str | pl.Expr], name: str | None = None
) -> Format:
    """The same product's records in another shape. `sources` says where each field is; the rest are null."""
    given = {field: sources.get(field, pl.lit(None, pl.String)) for field in format.fields}
    steps = {
        field: pl.col(source) if isinstance(source, str) else source
        for field, source in given.items()
        if not isinstance(source, str) or source != field
    }
    columns = {"product": pl.lit(format.name), **format.columns}
    steps |= format.steps
    return replace(format, name=name or format.name, signature=signature, one_of=(), columns=columns, steps=steps)


def only(test: pl.Expr, value: pl.Expr) -> pl.Expr:
    """The value where the test holds, or null. Work on text skips nulls, so this also saves searching it."""
    return pl.when(test).then(value)


def act(named: pl.Expr) -> dict[str, pl.Expr]:
    """Return the columns `action` and `category` for an act: an action, or an action, a space and a category."""
    return {
        "action": map_distinct(named, lambda name: name.partition(" ")[0]),
        "category": map_distinct(named, lambda name: name.partition(" ")[2] or None),
    }


def first(*values: str | pl.Expr) -> pl.Expr:
    """The first value that is present: vendors write an empty text or a dash for nothing."""

    def present(value: str | pl.Expr) -> pl.Expr:
        if isinstance(value, str):
            return pl.when((pl.col(value) != "") & (pl.col(value) != "-")).then(value)
        return value.replace("", None).replace("-", None)  # slower, but it works the value out once

    return pl.coalesce(map(present, values))


def map_distinct(value: str | pl.Expr, rule: Callable[[str], str | None]) -> pl.Expr:
    """Apply `rule` to a field that has few distinct values. It gets them trimmed and in lower case."""
    return (pl.col(value) if isinstance(value, str) else value).map_batches(
        lambda values: each_distinct(values, lambda text: rule(text.strip().lower())), pl.String, is_elementwise=True
    )


def matches(value: pl.Expr, pattern: str) -> pl.Expr:
    """Whether a field that has few distinct values holds a pattern, which is tried once for each."""
    search = re.compile(pattern).search
    return value.map_batches(
        lambda values: each_distinct(values, lambda text: bool(search(text)), pl.Boolean),
        pl.Boolean,
        is_elementwise=True,
    )


def translate(field: str, table: Mapping[str, str]) -> pl.Expr:
    """Look a field up in `table`, whose keys are lower case. Other values pass through, to be named in the error."""
    return map_distinct(field, lambda value: table.get(value, value or None))


def look_up(value: str | pl.Expr, table: Mapping[str, str]) -> pl.Expr:
    """Give the key of `table` under which the value is listed, or null. Each list is separated by commas."""
    return map_distinct(value, listed(table).get)


def listed(table: Mapping[str, str]) -> dict[str, str]:
    return {name.strip().lower(): key for key, names in table.items() for name in names.split(",") if name.strip()}


def by_family(table: Mapping[str, str]) -> Callable[[str], str | None]:
    """Like `listed`, as a function. A name that ends in a dot stands for all the names under it."""
    names = listed(table)

    def find(name: str) -> str | None:
        families = (name[: end + 1] for end in reversed(range(min(len(name), 100))) if name[end] == ".")
        return next((names[one] for one in (name, *families) if one in names), None)

    return find


def label(*cases: tuple[pl.Expr, str]) -> pl.Expr:
    """The text of the first case whose test holds, or null."""
    return pl.coalesce(pl.when(test).then(pl.lit(text)) for test, text in cases)


def is_true(field: str) -> pl.Expr:
    return pl.col(field).str.contains(r"(?i)^\s*(?:true|1|yes)\s*$")


def whole(field: str) -> pl.Expr:
    """A count or a size, unless the vendor wrote something else for "not known"."""
    number = pl.col(field).cast(pl.Int64, strict=False)
    is_respelt = only(number.is_null(), pl.col(field)).str.contains(_SPREADSHEET_NUMBER)
    return only((number >= 0) | is_respelt, pl.col(field))


def address(value: pl.Expr) -> pl.Expr:
    """An address without its port, brackets or IPv6 wrapping. Loopback and placeholders are null."""
    return map_distinct(value, _bare_address)


def _bare_address(text: str) -> str | None:
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    text = text.removeprefix("::ffff:")
    text = text.partition(":")[0] if text.count(":") == 1 else text
    return None if _NO_ADDRESS.fullmatch(text) else text


def mail_addresses(value: pl.Expr, sender: pl.Expr) -> pl.Expr:
    """The distinct mail addresses anywhere in a text, list or object, separated by semicolons."""
    return without_sender(value.str.extract_all(MAILBOX).list.unique(maintain_order=True).list.join(";"), sender)


def without_sender(recipients: pl.Expr, sender: pl.Expr) -> pl.Expr:
    """A copy to oneself is no recipient, unless it is the only one."""
    return pl.map_batches([recipients, sender], lambda both: _without(*both), pl.String, is_elementwise=True)


def _without(recipients: pl.Series, senders: pl.Series) -> pl.Series:
    if recipients.null_count() == len(recipients):
        return recipients
    senders = senders.str.to_lowercase()
    rows = recipients.str.to_lowercase().str.contains(senders, literal=True).arg_true()  # type: ignore[arg-type]
    others = [
        ";".join(box for box in boxes.split(";") if box.strip().lower() != sender) or boxes
        for boxes, sender in zip(recipients.gather(rows).to_list(), senders.gather(rows).to_list(), strict=True)
    ]
    return recipients.clone().scatter(rows, others) if others else recipients
