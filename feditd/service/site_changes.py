"""At each start: applying the site file, which may have changed, to the people who are stored."""

import logging

import polars as pl
import sqlalchemy as sa

from feditd.alerts.incidents.incidents import SYSTEM, incidents
from feditd.alerts.incidents.merged_people import transfer_to_merge_target
from feditd.alerts.privacy.holds import copy_holds
from feditd.config import Site
from feditd.storage import audit
from feditd.storage.database import Database
from feditd.stream.archive.settings import CountingSettings
from feditd.stream.identity.people import People
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.identity.reconcile import reconcile
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.rebuilds import request_rebuild

log = logging.getLogger(__name__)


class SiteChanges:
    def __init__(self, site: Site, database: Database, people: People, identities: Identities) -> None:
        """Have `identities` resolve every account to the person who has its history. Nothing is stored yet."""
        self._site = site
        self._database = database
        self._people = people
        self._identities = identities
        self._erased_or_merged = people.erased_or_merged()
        with database.read() as connection:
            seen, with_incident = people.accounts(connection), set(connection.scalars(sa.select(incidents.c.person)))
            self.before = CountingSettings.read(connection)
        accounts = {person: [one.account for one in theirs] for person, theirs in seen.items()}
        self._accounts = accounts
        self._changes = reconcile(identities, accounts, self._erased_or_merged, with_incident)
        identities.follow(self._changes.owners, self._changes.kept)
        self.after = self.before.following(site, identities, seen, separates=bool(self._changes.leaving))
        former: dict[tuple[str, str], set[int]] = {}
        for account, site_zone, zone in (one for theirs in seen.values() for one in theirs):
            if (site_zone, zone) != identities.zones(account):
                former.setdefault((site_zone, zone), set()).add(identities.person(account))
        # Each pair of time zones that is no longer in use, with the people whose events were dated by it.
        self.former_zones = {pair: pl.Series(list(theirs), dtype=pl.Int64) for pair, theirs in former.items()}

    def store(self, now: float) -> None:
        """Merge and separate people, and note whether a rebuild is due."""
        people, changes = self._people, self._changes
        erased = {person for person, merge_target in self._erased_or_merged.items() if merge_target is None}
        seals = people.seals({person for pair in changes.merges for person in pair})
        new_owners = {person: self._enrol_leaving(person, ids) for person, ids in changes.leaving.items()}
        with self._database.write() as connection:
            people.add_tombstones(connection, self._identities.listed_accounts(erased))
            for person, ids in changes.leaving.items():
                copy_holds(connection, person, new_owners[person])
                people.separate(connection, person, ids)
                request_rebuild(connection, [person])  # which takes those accounts' events along
                audit.record(connection, now, SYSTEM, "person.separated", pseudonym(person))
            for person, target in changes.merges:
                # Another process that starts at the same time may have done it already.
                if people.merge(connection, person, target):
                    transfer_to_merge_target(connection, self._site, person, target, seals, now)
                    audit.record(connection, now, SYSTEM, "person.merged", pseudonym(person), into=pseudonym(target))
            if self.after != self.before:
                self.after.write(connection)
        if self.after.changed:
            log.warning("%s", rebuild_advice(self.after.changed))

    def _enrol_leaving(self, person: int, ids: set[int]) -> set[int]:
        """Record the accounts that leave a person as their new owners', and return those."""
        theirs = (one for one in self._accounts if (self._erased_or_merged.get(one) or one) == person)
        leaving = (
            account for one in theirs for account in self._accounts[one] if self._identities.id_of(account) in ids
        )
        pairs = [(self._identities.person(account), account) for account in leaving]
        self._people.enrol_accounts(pairs)
        return {owner for owner, _ in pairs}


def rebuild_advice(changed: tuple[str, ...]) -> str:
    return f"a rebuild is due, after a change of {' and '.join(changed)}: run `feditd rebuild`"
