"""The people whom the service has seen. Each has a key of their own, which seals their name and their evidence."""

import contextlib
import secrets
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from feditd.errors import InputError
from feditd.storage.database import Database, in_chunks, insert, metadata
from feditd.storage.keys import Keys
from feditd.storage.seals import Seal
from feditd.stream.identity import pseudonym

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("key", sa.LargeBinary),  # null once erased
    sa.Column("name", sa.LargeBinary),
    sa.Column("fate", sa.String, index=True),  # "erased" or "merged"; the row stays as a tombstone
    sa.Column("merged_into", sa.BigInteger),
)


class People:
    def __init__(self, database: Database, keys: Keys) -> None:
        self._database = database
        self._keys = keys
        self._wrap = keys.seal("people")
        self._enrolled: set[int] = set()
        self._seals: dict[int, Seal] = {}

    def enrol(self, accounts: Mapping[int, str]) -> None:
        """Give a key to each person who has none yet. An erased person stays erased."""
        self._insert(accounts, {person: secrets.token_bytes(32) for person in accounts.keys() - self._enrolled})
        self._enrolled.update(accounts)

    def enrol_passing(self, names: Mapping[int, str]) -> None:
        """Enrol subjects that retention deletes. One that returns gets the same key, so no cached seal goes stale."""
        self._insert(names, {subject: self._keys.secret(f"subject {subject}") for subject in names})

    def _insert(self, names: Mapping[int, str], keys: Mapping[int, bytes]) -> None:
        rows = [
            {"id": person, "key": self._wrap.seal(key), "name": Seal(key).seal(names[person].encode())}
            for person, key in sorted(keys.items())
        ]
        if rows:
            with self._database.write() as connection:
                connection.execute(insert(connection, people).on_conflict_do_nothing(), rows)

    def departed(self) -> dict[int, int | None]:
        """Map everyone who was merged to the person they are now, and everyone erased to `None`."""
        with self._database.read() as connection:
            rows = connection.execute(
                sa.select(people.c.id, people.c.merged_into).where(people.c.fate.in_(["erased", "merged"]))
            )
            departed = dict(rows.all())
        for person, heir in departed.items():
            if heir is None:
                self._seals.pop(person, None)
        return departed

    def seals(self, wanted: Collection[int]) -> dict[int, Seal]:
        """Return the seals of those who are known and not erased."""
        self.departed()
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

    def erase(self, connection: sa.Connection, person: int) -> None:
        """Destroy a person's key, and those of everyone merged into them. Their later events are ignored."""
        connection.execute(insert(connection, people).values(id=person).on_conflict_do_nothing())
        theirs = (people.c.id == person) | (people.c.merged_into == person)
        connection.execute(sa.update(people).where(theirs).values(key=None, name=None, fate="erased", merged_into=None))

    def merge_aliases(self, aliases: Mapping[int, tuple[int, str]]) -> None:
        """Merge everyone who was seen as a person of their own before the site named them an alias of another."""
        for chunk in in_chunks(list(aliases)):
            with self._database.read() as connection:
                seen = connection.scalars(
                    sa.select(people.c.id).where(people.c.id.in_(chunk), people.c.fate.is_(None))
                ).all()
            self.enrol(dict(aliases[person] for person in seen))
            for person in seen:
                # Another process that starts at the same time may have done it already.
                with contextlib.suppress(InputError), self._database.write() as connection:
                    self.merge(connection, person, aliases[person][0])

    def merge(self, connection: sa.Connection, person: int, into: int) -> None:
        """Make two people one. The sequencers then add the days of `person` to those of `into`."""
        present = sa.select(people.c.id).where(people.c.id.in_([person, into]), people.c.fate.is_(None))
        if len(connection.execute(present.with_for_update()).all()) < 2:
            raise InputError(f"{pseudonym(person)} and {pseudonym(into)} are not two people who are both present")
        theirs = (people.c.id == person) | (people.c.merged_into == person)
        connection.execute(sa.update(people).where(theirs).values(fate="merged", merged_into=into))
