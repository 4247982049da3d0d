"""Note what a rebuild changed of uses"""

import sqlalchemy as sa
from alembic import op

revision = "d48415f9419c"
down_revision = "6e2f8b1d47c5"


def upgrade() -> None:
    op.add_column("changed_uses", sa.Column("rebuilt", sa.Boolean(), nullable=False, server_default=sa.false()))
