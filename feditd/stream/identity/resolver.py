"""The one step from an account as a log spells it to a person."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial

import polars as pl

from feditd.config import Site
from feditd.stream.columnar.distinct import each_distinct
from feditd.stream.events import WITH_DOMAIN
from feditd.stream.identity.accounts import SERVICE, Accounts, spelling
from feditd.stream.identity.directory import DirectoryEntry, load_directory
from feditd.stream.identity.hashed_values import BulkHasher, hash_value
from feditd.stream.identity.pseudonyms import service_id

_REMEMBERED = 1 << 16


class Identities:
    """Gives each account a person id, and each host, address or site a hashed value, by a keyed hash.

    The service passes its secret, which makes both pseudonyms. Commands that read the caller's own files pass none.
    """

    def __init__(self, site: Site, secret: bytes = b"") -> None:
        self._secret = secret
        self._site_zone = site.timezone
        self.name = lru_cache(_REMEMBERED)(self._name)
        self.hash_value = lru_cache(_REMEMBERED)(partial(hash_value, secret))
        self.object_hasher = BulkHasher(hashlib.blake2b(key=secret, person=b"objects").digest())
        self.every_id = lru_cache(_REMEMBERED)(self._every_id)
        accounts = Accounts(site)
        self._short, self._is_service = accounts.short, accounts.is_service
        self._directory = load_directory(site)
        self.has_directory = self._directory is not None
        owners = dict(self._directory.aliases) if self._directory else {}
        zones = dict(self._directory.zones) if self._directory else {}
        for account, person in site.people.items():
            owner = owners.setdefault(spelling(account), spelling(account))
            owners |= dict.fromkeys(map(spelling, person.aliases), owner)
            zones |= {owner: person.timezone} if person.timezone else {}
        self._names = self._name_all(owners)
        self._zones = {self.name(account): zone for account, zone in zones.items()}
        self._listed = {account: self.id_of(account) for account in owners}
        self._main_accounts = {self._listed[account]: account for account in reversed(owners.values())}
        self.listed_ids = frozenset(self._listed.values())
        self._owners: Mapping[int, int] = {}
        self._kept: Mapping[str, int] = {}

    def follow(self, owners: Mapping[int, int], kept: Mapping[str, int]) -> None:
        """From now on, let each id in `owners`, and each account in `kept`, stand for a stored person. Call it once."""
        self._kept = kept
        self._owners = {id: person for id, person in owners.items() if id != person}
        self._main_accounts = {self._owners.get(id, id): account for id, account in self._main_accounts.items()}
        self.every_id.cache_clear()

    def _name_all(self, owners: dict[str, str]) -> dict[str, str]:
        """Map the listed accounts, and each short form that only one person has, to their people's names."""
        claims: dict[str, set[str]] = defaultdict(set)
        for account, owner in owners.items():
            claims[self._short(account)].add(owner)
        # Two people who are listed apart stay apart, such as ana@corp.com and ana@lab.corp.com.
        self._shared_shorts = {short for short, theirs in claims.items() if len(theirs) > 1}
        names = {owner: owner if self._short(owner) in self._shared_shorts else self._short(owner) for owner in owners}
        shorts = {short: names[owner] for short, (owner, *others) in claims.items() if not others}
        return shorts | {account: names[owner] for account, owner in owners.items()}

    def _name(self, account: str) -> str:
        """Return the one spelling that all of a person's accounts share."""
        own = spelling(account).removeprefix(SERVICE)
        if self._is_service(account):
            return SERVICE + self._short(own)
        if name := self._names.get(own):
            return name
        short = self._short(own)
        return self._names.get(short, short)

    def with_listed_domains(self, events: pl.DataFrame) -> pl.DataFrame:
        """Spell out each account that is listed with its `user_domain`, since two domains may each have an Ana."""
        if not self._names or not events["user_domain"].count():
            return events
        listed = each_distinct(events.select(WITH_DOMAIN).to_series(), self._as_listed)
        return events.with_columns(user=listed.fill_null(events["user"]))

    def _as_listed(self, account: str) -> str | None:
        """Kerberos gives the domain `CORP` as `CORP.EXAMPLE`."""
        domain, _, user = account.rpartition("\\")
        spellings = (account, f"{domain.partition('.')[0]}\\{user}", f"{user}@{domain}") if domain else ()
        return next(
            (one for one in spellings if spelling(one) in self._names and self.name(one) != self.name(user)), None
        )

    def listed(self) -> set[int] | None:
        """Return the people whom the directory or the site file lists, or `None` if there is no directory."""
        return set(self._main_accounts) if self._directory else None

    def listed_accounts(self, people: Collection[int]) -> list[str]:
        """Return every account that the directory or the site file gives to one of `people`."""
        return [account for account, id in self._listed.items() if self._owners.get(id, id) in people]

    def entry(self, person: int, on: date) -> DirectoryEntry | None:
        """Return what the directory said of someone on that day."""
        account = self._main_accounts.get(person)
        return self._directory.entry(account, on) if self._directory and account else None

    def person(self, account: str) -> int:
        """Return a number below 2**63 that never changes for this site."""
        if self._kept and (person := self._kept.get(spelling(account))):
            return person
        id = self.id_of(account)
        return self._owners.get(id, id)

    def id_of(self, account: str) -> int:
        """Return the id that this site file gives an account, whoever is stored already."""
        return self.digest(self.name(account))

    def digest(self, name: str) -> int:
        digest = self._hash(name, b"person") >> 1
        return service_id(digest) if name.startswith(SERVICE) else digest

    def zones(self, account: str) -> tuple[str, str]:
        """Return the site's time zone, and that of the account's person."""
        return self._site_zone, self._zones.get(self.name(account), self._site_zone)

    def resolve(self, accounts: Sequence[str]) -> pl.DataFrame:
        """Return `user`, `person` and `zone` for each account."""
        columns = accounts, [*map(self.person, accounts)], [self.zones(account)[1] for account in accounts]
        return pl.DataFrame(columns, {"user": pl.String, "person": pl.Int64, "zone": pl.String}, orient="col")

    def _every_id(self, account: str) -> tuple[int, ...]:
        """Return an account's person, its id, and the ids that it has where the site file lists nobody."""
        short = self._short(account)
        names = {spelling(account)}
        if names.isdisjoint(self._kept):
            names |= {self.name(account), *({short} - self._shared_shorts)}
        return self.person(account), *map(self.digest, sorted(names))

    def _hash(self, text: str, purpose: bytes) -> int:
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=self._secret, person=purpose).digest())


def shard_of(person: int, shards: int) -> int:
    """Fixed for the life of a site's data: person ids are hashes already."""
    return person % shards
