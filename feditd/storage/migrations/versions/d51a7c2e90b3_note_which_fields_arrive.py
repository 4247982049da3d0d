"""Note which fields of events arrive"""

import sqlalchemy as sa
from alembic import op

revision = "d51a7c2e90b3"
down_revision = "9f3c62d8a417"


def upgrade() -> None:
    op.create_table(
        "arriving_fields",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("last_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_arriving_fields")),
    )
