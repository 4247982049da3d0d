"""Date each archived day, and keep every account that a person was seen with"""

import time

import sqlalchemy as sa
from alembic import op

revision = "1c0a5e7d2b44"
down_revision = "ba309d9bf30b"


def upgrade() -> None:
    op.create_table(
        "seen_accounts",
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("person", "id", name=op.f("pk_seen_accounts")),
    )
    _date_days()


def _date_days() -> None:
    """Only a date's first arrival is known. Where that was before the date began, its days count from its end."""
    now = time.time()
    op.add_column("days", sa.Column("stored_at", sa.Double(), nullable=False, server_default=str(now)))
    op.execute(
        sa.text(
            "UPDATE days SET stored_at = CASE WHEN at < (days.day + 1) * 86400.0 AND (days.day + 1) * 86400.0 < :now"
            " THEN (days.day + 1) * 86400.0 WHEN at < days.day * 86400.0 THEN :now ELSE at END"
            " FROM arrivals WHERE arrivals.day = days.day"
        ).bindparams(now=now)
    )
    op.create_index(op.f("ix_days_day_stored_at"), "days", ["day", "stored_at"])
    op.drop_table("arrivals")
