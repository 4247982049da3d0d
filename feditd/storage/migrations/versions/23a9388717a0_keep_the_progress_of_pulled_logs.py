"""Keep the progress of pulled logs"""

import sqlalchemy as sa
from alembic import op

revision = "23a9388717a0"
down_revision = "2b8e5f07d1a9"


def upgrade() -> None:
    op.create_table(
        "pulled_items",
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("item", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=True),
        sa.Column("events", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("listed_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("source", "item", name=op.f("pk_pulled_items")),
    )
    op.create_table(
        "pulls",
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("cursor", sa.String(), nullable=True),
        sa.Column("tried_at", sa.Double(), nullable=True),
        sa.Column("caught_up_at", sa.Double(), nullable=True),
        sa.Column("events", sa.BigInteger(), nullable=False),
        sa.Column("fault", sa.String(), nullable=True),
        sa.Column("missed_from", sa.Double(), nullable=True),
        sa.Column("missed_until", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("source", name=op.f("pk_pulls")),
    )
