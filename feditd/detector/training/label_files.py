"""Files that say which days were malicious, and which people to include."""

import csv
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from feditd.config import Site
from feditd.dates import DAY_S
from feditd.errors import InputError
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.csv import is_blank
from feditd.stream.parsing.tables import read_lines, read_table
from feditd.stream.parsing.timestamps import Times

_MEANINGS: dict[str, bool | None] = dict.fromkeys(("malicious", "1", "1.0", "true", "yes"), True)
_MEANINGS |= dict.fromkeys(("benign", "0", "0.0", "false", "no"), False)
_MEANINGS |= {"unsure": None, "": None}
_SCHEMA = {"person": pl.Int64, "day": pl.Int32, "malicious": pl.Boolean, "scenario": pl.String}


@dataclass(frozen=True)
class Labels:
    days: pl.DataFrame  # `person`, `day`, `malicious` and `scenario`
    complete: bool  # whether every day that is not listed counts as benign


NO_LABELS = Labels(pl.DataFrame(schema=_SCHEMA), complete=False)


def read_labels(path: Path, site: Site) -> Labels:
    """Read a CERT answers folder, or a CSV of `user,day,label` and optionally `scenario`.

    A file that calls no day benign is an answer key: it is complete. Otherwise a day left out is unreviewed.
    """
    rows = _read_answers(path) if path.is_dir() else _read_csv(path, site)
    identities = Identities(site)
    person = pl.Series([identities.person(user) for user in rows["user"]], dtype=pl.Int64)
    rows = rows.with_columns(person=person).drop_nulls("malicious")
    conflicting = rows.filter(pl.col("malicious") != pl.col("malicious").first().over("person", "day"))
    if conflicting.height:
        raise InputError("this day is labelled both malicious and benign", path, conflicting["line"][0])
    if rows.is_empty():
        raise InputError("labels no day as malicious or benign", path)
    days = rows.select(*_SCHEMA).cast(pl.Schema(_SCHEMA)).unique(["person", "day"], keep="first", maintain_order=True)
    return Labels(days, complete=bool(days["malicious"].all()))


def read_users(path: Path | None, site: Site) -> set[int] | None:
    """Return the people whose accounts a file lists, one on each line."""
    if path is None:
        return None
    lines = read_lines(path, site.encoding).filter(~is_blank(pl.col("text")))
    if lines.is_empty():
        raise InputError("lists no accounts", path)
    identities = Identities(site)
    return {identities.person(text.strip(' \t",;')) for text in lines["text"]}


def _read_csv(path: Path, site: Site) -> pl.DataFrame:
    rows = read_table(path, site.encoding, ("user", "day", "label"), ("scenario",))
    rows = rows.hstack(Times(site.date_order, clock=False).read(rows["day"])).with_columns(
        pl.col("label").str.to_lowercase()
    )
    for line, user, day, label, fault in rows.select("line", "user", "day", "label", "fault").iter_rows():
        if fault:
            raise InputError(f"{day[:60]!r} {fault}", path, line)
        if not user:
            raise InputError("has no user", path, line)
        if label not in _MEANINGS:
            raise InputError(f"the label {label[:60]!r} is not malicious, benign or unsure", path, line)
    return rows.with_columns(
        day=pl.col("time") // DAY_S,
        malicious=pl.col("label").replace_strict(_MEANINGS, return_dtype=pl.Boolean),
        scenario=pl.col("scenario").replace("", None),
    )


def _read_answers(folder: Path) -> pl.DataFrame:
    """Each insider's file, named like r4.2-1-USER.csv or r6.2-1.csv, lists the events of their scenario.

    Those include the replies of colleagues, whose days are not malicious; a logon in someone's name is.
    """
    rows = []
    for path in sorted(folder.rglob("r*-*.csv")):
        _, scenario, *named = path.stem.split("-")
        lines = read_lines(path, "utf-8-sig").filter(~is_blank(pl.col("text")))
        events = [next(csv.reader([text[:1000]])) + [""] * 3 for text in lines["text"]]
        times = Times("month-first", clock=False).read(pl.Series([event[2] for event in events], dtype=pl.String))
        for line, event, (time, _, fault) in zip(lines["line"], events, times.iter_rows(), strict=True):
            if fault:
                raise InputError(f"{event[2][:60]!r} {fault}", path, line)
            if event[0] != "email" or not named or event[3] == named[0]:
                rows.append((line, event[3], time // DAY_S, True, scenario))
    if not rows:
        raise InputError("is no CERT answers folder: it holds no files like r4.2-1/r4.2-1-USER.csv", folder)
    return pl.DataFrame(rows, ["line", "user", "day", "malicious", "scenario"], orient="row")
