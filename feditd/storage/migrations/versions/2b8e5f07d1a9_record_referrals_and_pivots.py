"""Record referrals and typed pivots"""

import sqlalchemy as sa
from alembic import op

revision = "2b8e5f07d1a9"
down_revision = "7a4d19c3e6b5"


def upgrade() -> None:
    op.add_column("incidents", sa.Column("referred_at", sa.Double(), nullable=True))
    op.create_table(
        "pivot_requests",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("requester", sa.String(), nullable=False),
        sa.Column("field", sa.String(), nullable=False),
        sa.Column("handle", sa.String(), nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=True),
        sa.Column("typed", sa.LargeBinary(), nullable=False),
        sa.Column("requested_at", sa.Double(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pivot_requests")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_pivot_requests_person"), "pivot_requests", ["person"])
    op.create_index(op.f("ix_pivot_requests_expires_at"), "pivot_requests", ["expires_at"])
