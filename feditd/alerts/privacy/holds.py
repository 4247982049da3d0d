"""Legal holds: nothing of a person under one expires, and they cannot be erased until each is released."""

from collections.abc import Collection

import sqlalchemy as sa

from feditd.storage.database import Serial, metadata
from feditd.stream.identity.people import people

holds = sa.Table(
    "holds",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.BigInteger, nullable=False, index=True),
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed with the site's key
    sa.Column("placed_by", sa.String, nullable=False),
    sa.Column("placed_at", sa.Double, nullable=False),
    sa.Column("merge_target", sa.BigInteger),  # who got the person's days in a merge
    sqlite_autoincrement=True,  # if ids were reused, releasing a hold twice could release a later one
)


def _held() -> sa.Select[int]:
    # Without the alias, a statement on `people` would correlate these subqueries with its own rows.
    person = people.alias()
    named = sa.union(
        sa.select(holds.c.person), sa.select(holds.c.merge_target).where(holds.c.merge_target.is_not(None))
    ).subquery()
    now = sa.select(sa.func.coalesce(person.c.merged_into, named.c.person).label("person"))
    now = now.outerjoin_from(named, person, person.c.id == named.c.person).correlate(None)
    merged = sa.select(person.c.id).where(person.c.fate == "merged", person.c.merged_into.in_(now))
    return sa.select(now.union(merged).subquery().c.person)


# A hold covers every id of a person from the moment of a merge, whichever of them it was placed on.
HELD = _held()


def is_held(connection: sa.Connection, person: int) -> bool:
    return bool(connection.scalar(sa.select(sa.literal(person, sa.BigInteger).in_(HELD))))


def holds_on(ids: Collection[int]) -> sa.ColumnElement[bool]:
    return holds.c.person.in_(ids) | sa.func.coalesce(holds.c.merge_target, holds.c.person).in_(ids)


def extend_holds(connection: sa.Connection, person: int, merge_target: int) -> None:
    """Have a merged person's holds also cover the merge target, who keeps their days even after a separation."""
    connection.execute(sa.update(holds).filter_by(person=person).values(merge_target=merge_target))


def copy_holds(connection: sa.Connection, person: int, others: Collection[int]) -> None:
    """Give the people who get some of a person's events the holds that cover those, unless they have them."""
    c = holds.c
    theirs = sa.select(c.reason, c.placed_by, c.placed_at).where(holds_on([person]))
    for row in connection.execute(theirs).mappings().all():
        for other in sorted(others):
            if connection.scalar(sa.select(c.id).filter_by(person=other, reason=row["reason"])) is None:
                connection.execute(sa.insert(holds).values(person=other, **row))
