"""Keep with each score what rules saw of its day"""

import sqlalchemy as sa
from alembic import op

revision = "9f3c62d8a417"
down_revision = "8341cffb6f4e"


def upgrade() -> None:
    op.add_column("scores", sa.Column("measures", sa.LargeBinary(), nullable=True))
