"""At each start: applying the site file, which may have changed, to the people who are stored."""

from typing import TYPE_CHECKING

import polars as pl
import sqlalchemy as sa

from feditd.alerts.incidents.incidents import SYSTEM, incidents
from feditd.alerts.incidents.merged_people import transfer_to_merge_target
from feditd.storage import audit
from feditd.stream.identity.pseudonyms import pseudonym
from feditd.stream.identity.reconcile import Changes, reconcile

if TYPE_CHECKING:
    from feditd.service.runtime import Runtime


def follow_accounts(runtime: "Runtime", *, store: bool) -> dict[tuple[str, str], pl.Series]:
    """Have every account resolve to the person who has its history. Merges and separations are made only if `store`.

    Return each pair of time zones that is no longer in use, with the people whose events were dated by it.
    """
    identities, people = runtime.identities, runtime.people
    if store:
        people.record_first_accounts()
    erased_or_merged = people.erased_or_merged()
    with runtime.database.read() as connection:
        seen, with_incident = people.accounts(connection), set(connection.scalars(sa.select(incidents.c.person)))
    accounts = {person: [one.account for one in theirs] for person, theirs in seen.items()}
    changes = reconcile(identities, accounts, erased_or_merged, with_incident)
    identities.follow(changes.owners)
    if store:
        _store(runtime, changes, {person for person, merge_target in erased_or_merged.items() if merge_target is None})
    former: dict[tuple[str, str], set[int]] = {}
    for account, *zones in (one for theirs in seen.values() for one in theirs):
        if (pair := (zones[0], zones[1])) != identities.zones(account):
            former.setdefault(pair, set()).add(identities.person(account))
    return {pair: pl.Series(list(theirs), dtype=pl.Int64) for pair, theirs in former.items()}


def _store(runtime: "Runtime", changes: Changes, erased: set[int]) -> None:
    people, now = runtime.people, runtime.clock()
    seals = people.seals({person for pair in changes.merges for person in pair})
    with runtime.database.write() as connection:
        people.add_tombstones(connection, runtime.identities.listed_accounts(erased))
        for person, ids in changes.leaving.items():
            people.separate(connection, person, ids)
            audit.record(connection, now, SYSTEM, "person.separated", pseudonym(person))
        for person, merge_target in changes.merges:
            # Another process that starts at the same time may have done it already.
            if people.merge(connection, person, merge_target):
                transfer_to_merge_target(connection, runtime.site, person, merge_target, seals, now)
                audit.record(connection, now, SYSTEM, "person.merged", pseudonym(person), into=pseudonym(merge_target))
