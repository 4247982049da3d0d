"""The directory: who works here, under which accounts, in which team and time zone, and until when."""

import re
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from feditd.config import DateOrder, Site
from feditd.dates import day_at, to_date
from feditd.errors import InputError
from feditd.stream.identity.directory_cells import NOTHING, accounts_in, zone_named
from feditd.stream.parsing.csv import find_header
from feditd.stream.parsing.tables import read_lines, read_table
from feditd.stream.parsing.timestamps import Times

# What exports call each column, without spaces or punctuation. The first account column that is filled is the name.
_ACCOUNTS: tuple[str, ...] = ("user", "userid", "account", "username", "samaccountname", "login", "uid")
_ACCOUNTS += ("userprincipalname", "upn", "email", "mail", "emailaddress", "workemail", "primarysmtpaddress")
_ALIASES = ("aliases", "alias", "proxyaddresses", "emailaddresses", "onpremisessamaccountname")
_DETAILS = {
    "name": ("name", "employeename", "displayname", "fullname"),
    "team": ("team", "department"),
    "manager": ("manager", "supervisor"),
    "zone": ("timezone",),
    "leaves": ("leaves", "leavingdate", "leavedate", "lastday", "enddate", "terminationdate", "employeeleavedatetime"),
    "joined": ("rehiredate", "joined", "hiredate", "startdate", "joiningdate", "dateofjoining", "employeehiredate"),
}
_NO_DATE = r"(?i)^(?:na|never|0)$|9999|\b(?:0001|1601|1900)\b"  # as personnel systems write it
_MONTH = re.compile(r"((?:19|20|21)[0-9]{2})-(0[1-9]|1[0-2])\.")


@dataclass(frozen=True)
class DirectoryEntry:
    name: str | None = None
    team: str | None = None
    manager: str | None = None
    leaves: date | None = None
    joined: date | None = None


class _Row(NamedTuple):
    line: int
    accounts: list[str]  # the main one first
    zone: str | None
    entry: DirectoryEntry

    @property
    def until(self) -> date:
        return self.entry.leaves or date.max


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
        # Someone who was hired again has two rows, and an address may pass from a leaver to a newcomer.
        rows = sorted(_rows(path, encoding, order), key=lambda row: row.until)
        owners = _owners(rows, path)
        current = {row.accounts[0]: row for row in rows if owners[row.accounts[0]] == row.accounts[0]}
        entries = {account: row.entry for account, row in current.items()}
        for row in sorted(rows, key=lambda row: row.until, reverse=True):
            if row.zone:
                directory.zones.setdefault(owners[row.accounts[0]], row.zone)
        # The earliest owner keeps an account, so that a later month changes nothing that came before it.
        directory.aliases.update(owners | directory.aliases)
        about, usable_from = None, date.min
        if monthly:
            about = date.fromisoformat(f"{path.name[:7]}-01")
            usable_from = (about + timedelta(31)).replace(day=1)
        directory.lists.append((usable_from, about, entries))
    return directory


def _owners(rows: list[_Row], path: Path) -> dict[str, str]:
    """Map each account to a main one. `rows` are in the order in which they end, and a later one takes an account."""
    holders: dict[str, _Row] = {}
    for row in rows:
        for account in row.accounts:
            other = holders.get(account, row)
            if other.accounts[0] != row.accounts[0] and other.until == row.until:
                raise InputError(f"{account!r} also belongs to {other.accounts[0]!r}", path, row.line)
            holders[account] = row
    owners: dict[str, str] = {}
    # A row whose main account went to a later one is that person's earlier employment.
    for account, row in sorted(holders.items(), key=lambda pair: pair[1].until, reverse=True):
        owners[account] = owners.get(row.accounts[0], row.accounts[0])
    return owners


def _rows(path: Path, encoding: str, order: DateOrder | None) -> list[_Row]:
    header = find_header(read_lines(path, encoding), lambda names: any(_plain(name) in _ACCOUNTS for name in names))
    if header is None:
        raise InputError("has no header with a column such as user, account or email", path, 1)
    columns = {_plain(name): name for name in header.names}
    used = [name for name in (*_ACCOUNTS, *_ALIASES, *sum(_DETAILS.values(), ())) if name in columns]
    table = read_table(path, encoding, [columns[name] for name in used])
    table = table.select("line", *(pl.col(columns[name]).replace("", None).alias(name) for name in used))
    table = table.with_columns(pl.when(~pl.col(name).str.contains(NOTHING)).then(name) for name in used)

    def filled(names: tuple[str, ...]) -> list[pl.Expr]:
        return [*(pl.col(name) for name in names if name in used), pl.lit(None, pl.String)]

    table = table.select(
        "line",
        pl.concat_list(filled(_ACCOUNTS + _ALIASES)).list.drop_nulls().alias("accounts"),
        *(pl.coalesce(filled(names)).alias(detail) for detail, names in _DETAILS.items()),
    )
    table = table.with_columns(
        pl.when(~pl.col(name).str.contains(_NO_DATE)).then(name) for name in ("leaves", "joined")
    )
    # Either column may show whether the month comes first.
    dates = Times(order, clock=False).read(pl.concat([table["leaves"], table["joined"]]))
    table = table.with_columns(*dates[: table.height]["time", "fault"], joined=dates[table.height :]["time"])
    rows = []
    for line, cells, name, team, manager, zone, leaves, joined_s, leaves_s, fault in table.iter_rows():
        if leaves and fault:
            raise InputError(f"{leaves[:60]!r} {fault}", path, line)
        if zone and not zone_named(zone):
            raise InputError(f"{zone[:60]!r} is not a time zone such as 'Europe/Berlin'", path, line)
        last_day, joined = (None if seconds is None else to_date(day_at(seconds)) for seconds in (leaves_s, joined_s))
        if last_day and joined and joined > last_day:
            last_day = None  # it ended an earlier employment
        # Staff who have no account are in a personnel export too.
        if accounts := [account for cell in cells for account in accounts_in(cell)]:
            entry = DirectoryEntry(name, team, manager, last_day, joined)
            rows.append(_Row(line, accounts, zone and zone_named(zone), entry))
    if table.height and not rows:
        raise InputError("has no account", path, table["line"][0])
    return rows


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column)
