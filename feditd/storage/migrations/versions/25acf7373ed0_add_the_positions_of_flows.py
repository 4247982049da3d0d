"""Add the positions of flows"""

import sqlalchemy as sa
from alembic import op

revision = "25acf7373ed0"
down_revision = "057cad76a85f"


def upgrade() -> None:
    op.create_table(
        "flow_positions",
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("origin", name=op.f("pk_flow_positions")),
    )
    with op.batch_alter_table("flow_positions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_flow_positions_at"), ["at"], unique=False)
