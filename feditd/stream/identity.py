"""The one step from an account as a log spells it to a person."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

import polars as pl

from feditd.errors import InputError
from feditd.site import Site
from feditd.stream.accounts import Accounts, spelling
from feditd.stream.directory import Entry, load_directory
from feditd.stream.distinct import each_distinct

_REMEMBERED = 1 << 16


class Identities:
    """Gives each account a person id, and each host, address or site a mark, by a keyed hash.

    The service passes its secret, which makes both pseudonyms. Commands that read the caller's own files pass none.
    """

    def __init__(self, site: Site, secret: bytes = b"") -> None:
        self._secret = secret
        self._site_zone = site.timezone
        self._resolved = lru_cache(_REMEMBERED)(self._resolve)
        self.mark = lru_cache(_REMEMBERED)(self._mark)
        self._short = Accounts(site).short
        self._directory = load_directory(site)
        owners = dict(self._directory.aliases) if self._directory else {}
        zones = dict(self._directory.zones) if self._directory else {}
        for account, person in site.people.items():
            owner = owners.setdefault(spelling(account), spelling(account))
            owners |= dict.fromkeys(map(spelling, person.aliases), owner)
            zones |= {owner: person.timezone} if person.timezone else {}
        self._names = self._name_all(owners)
        self._zones = {self.name(account): zone for account, zone in zones.items()}
        self._main_accounts = {self.person(account): account for account in reversed(owners.values())}

    def _name_all(self, owners: dict[str, str]) -> dict[str, str]:
        """Map the listed accounts, and each short form that only one person has, to their people's names."""
        claims: dict[str, set[str]] = defaultdict(set)
        for account, owner in owners.items():
            claims[self._short(account)].add(owner)
        # Two people who are listed apart stay apart, such as ana@corp.com and ana@lab.corp.com.
        names = {owner: self._short(owner) if len(claims[self._short(owner)]) == 1 else owner for owner in owners}
        shorts = {short: names[owner] for short, (owner, *others) in claims.items() if not others}
        return shorts | {account: names[owner] for account, owner in owners.items()}

    def name(self, account: str) -> str:
        """Return the one spelling that all of a person's accounts share."""
        if name := self._names.get(spelling(account)):
            return name
        short = self._short(account)
        return self._names.get(short, short)

    def listed(self) -> set[int] | None:
        """Return the people whom the directory or the site file lists, or `None` if there is no directory."""
        return set(self._main_accounts) if self._directory else None

    def entry(self, person: int, on: date) -> Entry | None:
        """Return what the directory said of someone on that day."""
        account = self._main_accounts.get(person)
        return self._directory.entry(account, on) if self._directory and account else None

    def person(self, account: str) -> int:
        """Return a number below 2**63 that never changes for this site."""
        return self._hash(self.name(account), b"person") >> 1

    def aliases(self) -> dict[int, tuple[int, str]]:
        """Map the person that each alias would be by itself to the one that it belongs to, and their account."""
        return {
            self._hash(alias, b"person") >> 1: (self.person(name), name)
            for alias, name in self._names.items()
            if alias != name and alias == self._short(alias)
        }

    def resolve(self, accounts: Iterable[str]) -> pl.DataFrame:
        """Return `user`, `person` and `zone` for each account."""
        rows = list(map(self._resolved, accounts))
        return pl.DataFrame(rows, {"user": pl.String, "person": pl.Int64, "zone": pl.String}, orient="row")

    def marks(self, values: pl.Series) -> pl.Series:
        """Mark each of `values`. Nulls stay null."""
        return each_distinct(values, self.mark, pl.UInt32)

    def _resolve(self, account: str) -> tuple[str, int, str]:
        return account, self.person(account), self._zones.get(self.name(account), self._site_zone)

    def _mark(self, value: str) -> int:
        """Hash a host, an address or a site to 32 bits, whatever its letter case."""
        return self._hash(value.lower(), b"mark") >> 32

    def _hash(self, text: str, purpose: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=self._secret, person=purpose).digest())


def pseudonym(person: int) -> str:
    """Spell a person id for people and feeds."""
    return f"P-{person:016x}"


def parse_pseudonym(text: str) -> int:
    if not re.fullmatch(r"[Pp]-[0-7][0-9a-fA-F]{15}", text):
        raise InputError("a person is written as P- and 16 hexadecimal digits")
    return int(text[2:], 16)


def shard_of(person: int, shards: int) -> int:
    """Fixed for the life of a site's data: person ids are hashes already."""
    return person % shards
