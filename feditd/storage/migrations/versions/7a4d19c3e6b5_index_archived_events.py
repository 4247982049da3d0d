"""Index what archived events touched"""

import sqlalchemy as sa
from alembic import op

revision = "7a4d19c3e6b5"
down_revision = "c4d81e6b9a20"


def upgrade() -> None:
    op.create_table(
        "chunk_index",
        sa.Column("chunk", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("counts", sa.LargeBinary(), nullable=True),
        sa.Column("hashes", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["chunk"], ["chunks.id"], name=op.f("fk_chunk_index_chunk"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("chunk", name=op.f("pk_chunk_index")),
    )
    op.execute("INSERT INTO chunk_index (chunk, person, day) SELECT id, person, day FROM chunks")
    op.create_index(op.f("ix_chunk_index_day"), "chunk_index", ["day"])
    unindexed = sa.text("hashes IS NULL")
    op.create_index(
        "ix_chunk_index_unindexed", "chunk_index", ["chunk"], sqlite_where=unindexed, postgresql_where=unindexed
    )
