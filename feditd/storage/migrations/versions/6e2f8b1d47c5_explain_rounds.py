"""Keep why a global model is used or not, and what it gained"""

import sqlalchemy as sa
from alembic import op

revision = "6e2f8b1d47c5"
down_revision = ("3bd4aceaa3a0", "d51a7c2e90b3")


def upgrade() -> None:
    op.add_column("rounds", sa.Column("adoption_reason", sa.String(), server_default="", nullable=False))
    op.add_column("rounds", sa.Column("gain", sa.JSON(none_as_null=True), nullable=True))
