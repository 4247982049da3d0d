"""Keeping people's history with their accounts when the site file or the directory changes who an account is.

A person's id is a hash of their name, and their name depends on the site file. So at each start, the accounts that
everyone was seen with are resolved again:

- An id that their accounts have now, and that nobody else's have, stands for them. Nothing stored changes.
- If all their accounts have become someone else's, the two people are merged.
- An account leaves them only if it now belongs to someone else, or is listed as a person of its own.
- An account whose name is now that of someone erased stays theirs, since it was not erased itself.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from feditd.stream.identity.resolver import Identities


@dataclass(frozen=True)
class Changes:
    owners: dict[int, int] = field(default_factory=dict)  # the stored person that each id of the site file stands for
    kept: dict[str, int] = field(default_factory=dict)  # the accounts whose id is a tombstone, with their person
    merges: list[tuple[int, int]] = field(default_factory=list)  # the first into the second, in this order
    leaving: dict[int, set[int]] = field(default_factory=dict)  # by person, the ids of the accounts that leave them


def reconcile(
    identities: Identities,
    accounts: Mapping[int, list[str]],
    erased_or_merged: Mapping[int, int | None],
    with_incident: Collection[int],
) -> Changes:
    """`accounts` has each stored person's, their first one first. In a merge, one `with_incident` stays if possible."""
    ids: dict[int, list[int]] = {}
    for person in sorted(accounts, key=lambda person: (person in erased_or_merged, person)):
        ids.setdefault(erased_or_merged.get(person) or person, []).extend(map(identities.id_of, accounts[person]))
    changes = Changes(
        {id: person for person, theirs in ids.items() for id in theirs if erased_or_merged.get(id, id) == person}
    )
    owners, listed, merge_targets = changes.owners, identities.listed_ids, dict[int, int]()

    def present(person: int) -> int:
        return present(merge_targets[person]) if person in merge_targets else person

    for person, theirs in ids.items():
        kept = [id for id in theirs if erased_or_merged.get(id, id) == person] or theirs[:1]
        main = min(kept, key=lambda id: (id not in listed, id != person))
        for id in dict.fromkeys([main, *theirs]):
            if erased_or_merged.get(id, id) is None:
                continue
            if id != main and (id in listed or present(owners.get(id, person)) != present(person)):
                changes.leaving.setdefault(person, set()).add(id)
                if owners.get(id) == person:
                    del owners[id]
            elif (other := present(owners.setdefault(id, person))) != (own := present(person)):
                gone, merge_target = (
                    (other, own) if own in with_incident and other not in with_incident else (own, other)
                )
                changes.merges.append((gone, merge_target))
                merge_targets[gone] = merge_target
    owners.update({id: present(person) for id, person in owners.items()})
    erased = {id for id, merge_target in erased_or_merged.items() if merge_target is None}
    for person, spellings in accounts.items() if erased else ():
        now = present(erased_or_merged.get(person) or person)
        changes.kept.update(
            {account: now for account in spellings if not erased.isdisjoint(identities.every_id(account))}
        )
    return changes
