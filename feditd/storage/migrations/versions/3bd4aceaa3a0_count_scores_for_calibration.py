"""Count scores for calibration"""

import sqlalchemy as sa
from alembic import op

revision = "3bd4aceaa3a0"
down_revision = "9f3c62d8a417"


def upgrade() -> None:
    op.create_table(
        "changed_dates",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_changed_dates")),
    )
    op.create_table(
        "score_counts",
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("counts", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("day", "model", name=op.f("pk_score_counts")),
    )
    with op.batch_alter_table("scores") as batch_op:
        batch_op.add_column(sa.Column("bin", sa.SmallInteger(), nullable=True))
