"""Keep every event in chunks, of which each day's evidence becomes one"""

import time

import sqlalchemy as sa
from alembic import op

revision = "e3a91b6c7f20"
down_revision = "8d2b6f41c7a3"


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("events", sa.Integer(), nullable=False),
        sa.Column("behaviours", sa.Integer(), nullable=True),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_chunks")),
        sqlite_autoincrement=True,
    )
    op.add_column("handovers", sa.Column("stored_at", sa.Double(), nullable=False, server_default=str(time.time())))
    for table in ("handovers", "rescores"):
        op.add_column(table, sa.Column("rebuilt", sa.Boolean(), nullable=False, server_default=sa.false()))
    for table in ("days", "handovers"):
        op.execute(
            "INSERT INTO chunks (person, day, events, stored_at, format, data)"  # noqa: S608 - no text from outside
            f" SELECT person, day, 1, stored_at, 1, evidence FROM {table} WHERE evidence IS NOT NULL"
        )
        op.drop_column(table, "evidence")
    op.create_index(op.f("ix_chunks_person_day"), "chunks", ["person", "day"])
    op.create_index(op.f("ix_chunks_day_stored_at"), "chunks", ["day", "stored_at"])
    op.add_column("shards", sa.Column("revision", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_table(
        "rebuilds",
        sa.Column("person", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("failed", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("person", name=op.f("pk_rebuilds")),
    )
