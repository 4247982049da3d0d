"""The one step from an account as a log spells it to a person."""

import hashlib
import re
from collections.abc import Iterable

import polars as pl

from feditd.errors import InputError
from feditd.site import Site


class Identities:
    """Gives each account a person id, and each host, address or site a mark, by a keyed hash.

    The service passes its secret, which makes both pseudonyms. Commands that read the caller's own files pass none.
    """

    def __init__(self, site: Site, secret: bytes = b"") -> None:
        self._secret = secret
        self._aliases = {
            _normal(alias): _normal(name) for name, person in site.people.items() for alias in person.aliases
        }
        self._zones = {_normal(name): person.timezone for name, person in site.people.items() if person.timezone}
        self._site_zone = site.timezone

    def name(self, account: str) -> str:
        """Return the one spelling that all of a person's accounts share."""
        name = _normal(account)
        return self._aliases.get(name, name)

    def person(self, account: str) -> int:
        """Return a number below 2**63 that never changes for this site."""
        return self._hash(self.name(account), b"person") >> 1

    def aliases(self) -> dict[int, tuple[int, str]]:
        """Map the person that each alias would be by itself to the one that it belongs to, and their account."""
        return {
            self._hash(alias, b"person") >> 1: (self.person(name), name)
            for alias, name in self._aliases.items()
            if alias != self.name(name)
        }

    def resolve(self, accounts: Iterable[str]) -> pl.DataFrame:
        """Return `user`, `person` and `zone` for each account."""
        rows = [(user, self.person(user), self._zones.get(self.name(user), self._site_zone)) for user in accounts]
        return pl.DataFrame(rows, {"user": pl.String, "person": pl.Int64, "zone": pl.String}, orient="row")

    def marks(self, values: pl.Series) -> pl.Series:
        """Hash hosts, addresses or sites to 32 bits, whatever their letter case. Nulls stay null."""
        distinct = values.drop_nulls().unique()
        hashes = pl.Series([self._hash(value.lower(), b"mark") >> 32 for value in distinct], dtype=pl.UInt32)
        return values.replace_strict(distinct, hashes, default=None, return_dtype=pl.UInt32)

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


def _normal(account: str) -> str:
    return account.strip().casefold()
