"""Legal holds: nothing of a person under one expires, and they cannot be erased."""

import sqlalchemy as sa

from feditd.storage.database import insert, metadata

holds = sa.Table(
    "holds",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("reason", sa.LargeBinary, nullable=False),  # sealed with the site's key, so that it can pass to an heir
    sa.Column("placed_by", sa.String, nullable=False),
    sa.Column("placed_at", sa.Double, nullable=False),
)

HELD = sa.select(holds.c.person)


def pass_holds_on(connection: sa.Connection, person: int, heir: int) -> None:
    """Have a merged person's holds cover their heir. They stay on the old person too, whose notes they cover."""
    for row in connection.execute(sa.select(holds).filter_by(person=person)).mappings().all():
        connection.execute(insert(connection, holds).on_conflict_do_nothing(), {**row, "person": heir})
