"""Number the holds, and record who ended a request"""

import sqlalchemy as sa
from alembic import op

revision = "5c1e7d40a9b2"
down_revision = "5c1e7a90d3f4"


def upgrade() -> None:
    op.add_column("requests", sa.Column("ended_by", sa.String(), nullable=True))
    placed = op.get_bind().exec_driver_sql(
        "SELECT holds.*, merged_into AS merge_target FROM holds LEFT JOIN people ON people.id = holds.person"
        " ORDER BY placed_at, merged_into IS NOT NULL"
    )
    # A merge used to copy a hold to the other person. The two are one hold, and the original comes later, so it stays.
    rows = {(row.merge_target or row.person, row.reason, row.placed_at): row._asdict() for row in placed}
    op.drop_table("holds")
    holds = op.create_table(
        "holds",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("reason", sa.LargeBinary(), nullable=False),
        sa.Column("placed_by", sa.String(), nullable=False),
        sa.Column("placed_at", sa.Double(), nullable=False),
        sa.Column("merge_target", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_holds")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_holds_person"), "holds", ["person"])
    op.bulk_insert(holds, list(rows.values()))
