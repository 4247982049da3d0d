"""Record lost frames"""

import sqlalchemy as sa
from alembic import op

revision = "5f1c7e0a94d2"
down_revision = "5e7a51de0c12"


def upgrade() -> None:
    op.create_table(
        "frame_losses",
        sa.Column("topic_id", sa.String(), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("first_offset", sa.BigInteger(), nullable=False),
        sa.Column("frames", sa.BigInteger(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("topic_id", "shard", "first_offset", name=op.f("pk_frame_losses")),
    )
