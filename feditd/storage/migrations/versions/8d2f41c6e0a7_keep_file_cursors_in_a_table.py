"""Keep the cursors of followed files in a table of their own"""

import json

import sqlalchemy as sa
from alembic import op

revision = "8d2f41c6e0a7"
down_revision = "5f1c7e0a94d2"


def upgrade() -> None:
    cursors = op.create_table(
        "file_cursors",
        sa.Column("origin", sa.String(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
        sa.Column("lines", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("origin", name=op.f("pk_file_cursors")),
    )
    settings = sa.table("settings", sa.column("name", sa.String), sa.column("value", sa.LargeBinary))
    is_cursor = settings.c.name.startswith("file:")
    stored = op.get_bind().execute(sa.select(settings).where(is_cursor))
    op.bulk_insert(cursors, [{"origin": name, **json.loads(value)} for name, value in stored])
    op.execute(sa.delete(settings).where(is_cursor))
