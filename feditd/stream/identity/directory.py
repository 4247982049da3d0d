"""The directory: who works here, under which accounts, in which team and time zone, and until when."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from feditd.config import DateOrder, Site
from feditd.config.section import Zone
from feditd.dates import day_at, to_date
from feditd.errors import InputError
from feditd.stream.identity.accounts import spelling
from feditd.stream.parsing.csv import find_header
from feditd.stream.parsing.tables import read_lines, read_table
from feditd.stream.parsing.timestamps import Times

# What exports call each column, without spaces or punctuation. The first account column that is filled is the name.
_ACCOUNTS: tuple[str, ...] = ("user", "userid", "account", "username", "samaccountname", "login", "uid")
_ACCOUNTS += ("userprincipalname", "upn", "email", "mail", "emailaddress", "workemail")
_ALIASES = ("aliases", "alias", "proxyaddresses")
_DETAILS = {
    "name": ("name", "employeename", "displayname", "fullname"),
    "team": ("team", "department"),
    "manager": ("manager", "supervisor"),
    "zone": ("timezone",),
    "leaves": ("leaves", "leavingdate", "leavedate", "lastday", "enddate", "terminationdate", "employeeleavedatetime"),
}
_NO_DATE = r"(?i)^(?:-|n/?a|none|null|never)$|9999"  # as personnel systems write it
_MONTH = re.compile(r"((?:19|20|21)[0-9]{2})-(0[1-9]|1[0-2])\.")
_known_zone = lru_cache(TypeAdapter[str](Zone).validate_python)


@dataclass(frozen=True)
class DirectoryEntry:
    name: str | None = None
    team: str | None = None
    manager: str | None = None
    leaves: date | None = None


@dataclass(frozen=True)
class Directory:
    """People are keyed by their main account, in lower case."""

    aliases: dict[str, str]
    zones: dict[str, str]
    # Oldest first: the day from which a list may be used, the first day of its month if it has one, and its entries.
    lists: list[tuple[date, date | None, dict[str, DirectoryEntry]]]

    def entry(self, account: str, on: date) -> DirectoryEntry | None:
        """Return the entry as it was known on that day. Someone who is missing from a month had left by its start."""
        left = None
        for usable_from, about, entries in reversed(self.lists):
            if usable_from <= on:
                if account in entries:
                    return replace(entries[account], leaves=entries[account].leaves or left)
                left = about - timedelta(1) if about else None
        return None


def load_directory(site: Site) -> Directory | None:
    """Read a CSV file, or a folder of monthly ones named like 2010-01.csv. Raises `InputError`."""
    if (path := site.directory) is None:
        return None
    if not path.exists():
        raise InputError("no such file or folder", path)
    files = sorted(file for file in path.iterdir() if _MONTH.match(file.name)) if path.is_dir() else [path]
    if not files:
        raise InputError("holds no monthly files named like 2010-01.csv", path)
    stamped = tuple((file, file.stat().st_mtime_ns) for file in files)
    return _load(stamped, path.is_dir(), site.encoding, site.date_order)


@lru_cache(maxsize=2)
def _load(files: tuple[tuple[Path, int], ...], monthly: bool, encoding: str, order: DateOrder | None) -> Directory:
    directory = Directory({}, {}, [])
    for path, _ in files:
        owners: dict[str, str] = {}
        entries = {}
        for line, accounts, zone, entry in _rows(path, encoding, order):
            for account in accounts:
                if owners.setdefault(account, accounts[0]) != accounts[0]:
                    raise InputError(f"{account!r} also belongs to {owners[account]!r}", path, line)
            entries[accounts[0]] = entry
            if zone:
                directory.zones.setdefault(accounts[0], zone)
        # The earliest owner keeps an account, so that a later month changes nothing that came before it.
        directory.aliases.update(owners | directory.aliases)
        about, usable_from = None, date.min
        if monthly:
            about = date.fromisoformat(f"{path.name[:7]}-01")
            usable_from = (about + timedelta(31)).replace(day=1)
        directory.lists.append((usable_from, about, entries))
    return directory


def _rows(
    path: Path, encoding: str, order: DateOrder | None
) -> Iterator[tuple[int, list[str], str | None, DirectoryEntry]]:
    header = find_header(read_lines(path, encoding), lambda names: any(_plain(name) in _ACCOUNTS for name in names))
    if header is None:
        raise InputError("has no header with a column such as user, account or email", path, 1)
    columns = {_plain(name): name for name in header.names}
    used = [name for name in (*_ACCOUNTS, *_ALIASES, *sum(_DETAILS.values(), ())) if name in columns]
    table = read_table(path, encoding, [columns[name] for name in used])
    table = table.select("line", *(pl.col(columns[name]).replace("", None).alias(name) for name in used))

    def filled(names: tuple[str, ...]) -> list[pl.Expr]:
        return [*(pl.col(name) for name in names if name in used), pl.lit(None, pl.String)]

    table = table.select(
        "line",
        pl.concat_str(filled(_ACCOUNTS + _ALIASES), separator=";", ignore_nulls=True).alias("accounts"),
        *(pl.coalesce(filled(names)).alias(detail) for detail, names in _DETAILS.items()),
    )
    table = table.with_columns(pl.when(~pl.col("leaves").str.contains(_NO_DATE)).then("leaves"))
    table = table.hstack(Times(order, clock=False).read(table["leaves"]))
    for line, accounts, name, team, manager, zone, leaves, seconds, _, fault in table.iter_rows():
        if leaves and fault:
            raise InputError(f"{leaves[:60]!r} {fault}", path, line)
        try:
            zone = zone and _known_zone(zone)
        except ValueError:
            raise InputError(f"{zone[:60]!r} is not a time zone such as 'Europe/Berlin'", path, line) from None
        listed = [spelling(account).removeprefix("smtp:") for account in re.split("[;,|]", accounts) if account.strip()]
        if not listed:
            raise InputError("has no account", path, line)
        last_day = to_date(day_at(seconds)) if leaves else None
        yield line, listed, zone, DirectoryEntry(name, team, manager, last_day)


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column)
