"""Keep the uses of addresses and devices"""

import sqlalchemy as sa
from alembic import op

revision = "8341cffb6f4e"
down_revision = "23a9388717a0"


def upgrade() -> None:
    op.create_table(
        "changed_uses",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changed_uses")),
    )
    op.create_table(
        "use_totals",
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("accounts_failed", sa.BigInteger(), nullable=False),
        sa.Column("accounts_passed", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("raised", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("value", "day", name=op.f("pk_use_totals")),
    )
    op.create_index(op.f("ix_use_totals_day"), "use_totals", ["day"])
    op.create_table(
        "uses",
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("value", sa.BigInteger(), nullable=False),
        sa.Column("failures", sa.BigInteger(), nullable=False),
        sa.Column("sharing", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("person", "day", "value", name=op.f("pk_uses")),
    )
    op.create_index(op.f("ix_uses_day"), "uses", ["day"])
    op.create_index(op.f("ix_uses_value_day"), "uses", ["value", "day"])
