"""Erasing a person. The list of erased people is kept outside the database, so that a restore can erase them again."""

from collections.abc import Collection
from pathlib import Path

import sqlalchemy as sa

from feditd.alerts.privacy.holds import holds
from feditd.alerts.privacy.retention import forget_people
from feditd.errors import InputError
from feditd.service.runtime import Runtime
from feditd.storage import audit
from feditd.stream.identity.people import people
from feditd.stream.identity.pseudonyms import parse_pseudonym, pseudonym

_HEADING = "# People erased from a feditd site, and their other accounts"


def erase_person(runtime: Runtime, connection: sa.Connection, person: int, actor: str, reference: str) -> None:
    """The caller checks for holds, and calls `forget_erased_rejects` once this is committed."""
    theirs = _with_merged(connection, person)
    others = {*theirs, *runtime.people.erase(connection, person)} - {person}
    forget_people(connection, theirs)
    # From now on, only this entry tells a search of the audit log which pseudonyms were one person.
    same = {"same_as": [pseudonym(other) for other in sorted(others)]} if others else {}
    audit.record(connection, runtime.clock(), actor, "person.erased", pseudonym(person), reference=reference, **same)


def list_erasures(runtime: Runtime) -> str:
    erased = sorted(
        person for person, merge_target in runtime.people.erased_or_merged().items() if merge_target is None
    )
    return "\n".join([_HEADING, *map(pseudonym, erased)])


def read_erasures(path: Path) -> set[int]:
    try:
        lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", path) from None
    # An export that failed leaves an empty file, which must not be read as "nobody was erased".
    if not any(lines):
        raise InputError("is empty, which `feditd erasures` never writes", path)
    erased = set()
    for number, line in enumerate(lines, 1):
        if line and not line.startswith("#"):
            try:
                erased.add(parse_pseudonym(line))
            except InputError:
                raise InputError("is not a pseudonym such as P-0123456789abcdef", path, number) from None
    return erased


def erase_again(runtime: Runtime, connection: sa.Connection, erased: Collection[int]) -> int:
    """Erase people that a restore brought back, and return how many. Their restored holds are obsolete, and deleted."""
    stored = set(connection.scalars(sa.select(people.c.id).where(people.c.key.is_not(None))))
    for person in sorted(remaining := stored.intersection(erased)):
        connection.execute(sa.delete(holds).where(holds.c.person.in_(_with_merged(connection, person))))
        erase_person(runtime, connection, person, "cli", "restore")
    runtime.people.add_tombstones(connection, (), *erased)
    return len(remaining)


def _with_merged(connection: sa.Connection, person: int) -> list[int]:
    return [person, *connection.scalars(sa.select(people.c.id).filter_by(merged_into=person))]
