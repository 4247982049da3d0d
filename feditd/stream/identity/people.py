"""The people whom the service has seen. Each has a key of their own, which seals their accounts and their evidence."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from feditd.storage.database import Database, in_chunks, insert, insert_columns, metadata
from feditd.storage.encryption import Seal
from feditd.storage.keys import Keys
from feditd.stream.identity.accounts import spelling
from feditd.stream.identity.resolver import Identities

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("key", sa.LargeBinary),  # null once erased
    sa.Column("name", sa.LargeBinary),
    sa.Column("fate", sa.String, index=True),  # "erased" or "merged"; the row stays as a tombstone
    sa.Column("merged_into", sa.BigInteger),
)
seen_accounts = sa.Table(
    "seen_accounts",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True),  # a keyed hash of what is sealed
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
_HAS_KEY = people.c.key.is_not(None)


class SeenAccount(NamedTuple):
    """An account, with the time zones by which its events were dated."""

    account: str
    site_zone: str
    zone: str


_decode_seen = msgspec.msgpack.Decoder(SeenAccount).decode


class People:
    def __init__(self, database: Database, keys: Keys, identities: Identities) -> None:
        self._database = database
        self._keys = keys
        self._identities = identities
        self._wrap = keys.seal("people")
        self._enrolled: set[tuple[int, str]] = set()
        self._recorded: set[tuple[int, SeenAccount]] = set()  # as read at the start, which saves writing them again
        self._seals: dict[int, Seal] = {}

    def enrol(self, names: Mapping[int, str]) -> None:
        self.enrol_accounts(names.items())

    def enrol_accounts(self, accounts: Iterable[tuple[int, str]]) -> None:
        """Record people's accounts, and give a key to each person who has none yet. An erased person stays erased."""
        if not (new := [pair for pair in accounts if pair not in self._enrolled]):
            return
        seen = {
            (person, account): SeenAccount(spelling(account), *self._identities.zones(account))
            for person, account in new
        }
        unrecorded = [pair for pair in new if (pair[0], seen[pair]) not in self._recorded]
        names = dict(reversed(unrecorded))
        self._insert(names, {person: secrets.token_bytes(32) for person in names})
        seals, rows = self.seals(names), {}
        for person, account in unrecorded:
            if person in seals:
                plain = msgspec.msgpack.encode(seen[person, account])
                rows[person, self._identities.digest(plain.hex())] = seals[person].seal(plain)
        self._insert_missing(seen_accounts, [(*key, sealed) for key, sealed in sorted(rows.items())])
        self._enrolled.update(new)

    def enrol_temporary(self, names: Mapping[int, str]) -> None:
        """Enrol subjects that retention deletes. One that returns gets the same key, so no cached seal goes stale."""
        self._insert(names, {subject: self._temporary_key(subject) for subject in names})

    def _temporary_key(self, subject: int) -> bytes:
        return self._keys.secret(f"subject {subject}")

    def _insert(self, names: Mapping[int, str], keys: Mapping[int, bytes]) -> None:
        rows = [(id, self._wrap.seal(key), Seal(key).seal(names[id].encode())) for id, key in sorted(keys.items())]
        self._insert_missing(people, rows)

    def _insert_missing(self, table: sa.Table, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            with self._database.write() as connection:
                insert_columns(connection, table, table.c.keys()[: len(rows[0])], rows, unless_present=True)

    def record_first_accounts(self) -> None:
        """Record the one known account of each person who was enrolled before all accounts were kept."""
        recorded = sa.exists().where(seen_accounts.c.person == people.c.id)
        with self._database.read() as connection:
            rows = connection.execute(sa.select(people).where(_HAS_KEY, ~recorded)).all()
        opened = ((row.id, self._wrap.open(row.key), row.name) for row in rows)
        self.enrol({id: Seal(key).open(name).decode() for id, key, name in opened if key != self._temporary_key(id)})

    def accounts(self, connection: sa.Connection, *which: sa.ColumnElement[bool]) -> dict[int, list[SeenAccount]]:
        """Unseal the accounts of everyone, or of those people `which` selects. The one that names them comes first."""
        query = sa.select(people.c.id, people.c.key, people.c.name, seen_accounts.c.sealed)
        query = query.join(seen_accounts, seen_accounts.c.person == people.c.id).where(_HAS_KEY, *which)
        found: dict[int, list[SeenAccount]] = {}
        for person, key, name, sealed in connection.execute(query.order_by(people.c.id, seen_accounts.c.id)):
            seal, theirs = Seal(self._wrap.open(key)), found.setdefault(person, [])
            seen = _decode_seen(seal.open(sealed))
            self._recorded.add((person, seen))
            theirs.insert(0 if theirs and seen.account == spelling(seal.open(name).decode()) else len(theirs), seen)
        return found

    def erased_or_merged(self) -> dict[int, int | None]:
        """Map everyone who was merged to the person they are now, and everyone erased to `None`."""
        with self._database.read() as connection:
            rows = connection.execute(
                sa.select(people.c.id, people.c.merged_into).where(people.c.fate.in_(["erased", "merged"]))
            )
            erased_or_merged = dict(rows.all())
        for person, merge_target in erased_or_merged.items():
            if merge_target is None:
                self._seals.pop(person, None)
        return erased_or_merged

    def erased_accounts(self, accounts: Iterable[str]) -> dict[str, int]:
        """Return those of `accounts` that are an erased person's, whatever the site file says now, with a tombstone."""
        if not (erased := {person for person, merge_target in self.erased_or_merged().items() if merge_target is None}):
            return {}
        return {account: id for account in accounts for id in self._identities.every_id(account) if id in erased}

    def seals(self, wanted: Collection[int]) -> dict[int, Seal]:
        """Return the seals of those who are known and not erased."""
        self.erased_or_merged()
        for chunk in in_chunks([person for person in wanted if person not in self._seals]):
            with self._database.read() as connection:
                rows = connection.execute(sa.select(people.c.id, people.c.key).where(people.c.id.in_(chunk)))
                self._seals |= {person: Seal(self._wrap.open(key)) for person, key in rows if key}
        return {person: self._seals[person] for person in wanted if person in self._seals}

    def name(self, person: int) -> str | None:
        """Unseal a person's account. The caller decides who may see it."""
        return self.names([person]).get(person)

    def names(self, wanted: Collection[int]) -> dict[int, str]:
        seals = self.seals(wanted)
        with self._database.read() as connection:
            rows = connection.execute(sa.select(people.c.id, people.c.name).where(people.c.id.in_(seals)))
            return {person: seals[person].open(sealed).decode() for person, sealed in rows if sealed}

    def erase(self, connection: sa.Connection, person: int) -> set[int]:
        """Destroy a person's key, and those of everyone merged into them.

        Each of their accounts gets a tombstone, so its later events are ignored under any site file. Return the ids
        that their accounts can have.
        """
        theirs = _with_merged(person)
        accounts = [seen.account for some in self.accounts(connection, theirs).values() for seen in some]
        ids = self.add_tombstones(connection, [*accounts, *self._identities.listed_accounts({person})], person)
        connection.execute(
            sa.delete(seen_accounts).where(seen_accounts.c.person.in_(sa.select(people.c.id).where(theirs)))
        )
        connection.execute(sa.update(people).where(theirs).values(key=None, name=None, fate="erased", merged_into=None))
        return ids

    def add_tombstones(self, connection: sa.Connection, accounts: Iterable[str], *ids: int) -> set[int]:
        """Add tombstones for accounts and `ids`, and return their ids. A stored person is never touched."""
        wanted = {*ids, *(id for account in accounts for id in self._identities.every_id(account))}
        if rows := [{"id": id, "fate": "erased"} for id in sorted(wanted)]:
            connection.execute(insert(connection, people).on_conflict_do_nothing(), rows)
        return wanted

    def merge(self, connection: sa.Connection, person: int, into: int) -> bool:
        """Make two people one, if both are still present. The sequencers then add up their days."""
        present = sa.select(people.c.id).where(people.c.id.in_([person, into]), people.c.fate.is_(None))
        if len(connection.execute(present.order_by("id").with_for_update()).all()) < 2:
            return False
        connection.execute(sa.update(people).where(_with_merged(person)).values(fate="merged", merged_into=into))
        return True

    def separate(self, connection: sa.Connection, person: int, ids: Collection[int]) -> None:
        """Take the accounts that have one of `ids` from a person. Their days and events are not touched."""
        merged = sa.update(people).filter_by(merged_into=person).where(people.c.id.in_(ids))
        connection.execute(merged.values(fate=None, merged_into=None))
        for row in connection.execute(sa.select(people).where(_with_merged(person), _HAS_KEY)).all():
            seal, staying = Seal(self._wrap.open(row.key)), []
            for _, id, sealed in connection.execute(sa.select(seen_accounts).filter_by(person=row.id)).all():
                if self._identities.id_of(account := _decode_seen(seal.open(sealed)).account) in ids:
                    connection.execute(sa.delete(seen_accounts).filter_by(person=row.id, id=id))
                else:
                    staying.append(account)
            if staying and spelling(seal.open(row.name).decode()) not in staying:
                connection.execute(sa.update(people).filter_by(id=row.id).values(name=seal.seal(staying[0].encode())))


def _with_merged(person: int) -> sa.ColumnElement[bool]:
    return (people.c.id == person) | (people.c.merged_into == person)
