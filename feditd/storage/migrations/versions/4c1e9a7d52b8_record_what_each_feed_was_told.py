"""Record which findings each feed was told of"""

import sqlalchemy as sa
from alembic import op

revision = "4c1e9a7d52b8"
down_revision = "1c0a5e7d2b44"


def upgrade() -> None:
    op.create_table(
        "told",
        sa.Column("finding", sa.String(), nullable=False),
        sa.Column("destination", sa.String(), nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=True),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("severity", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("finding", "destination", name=op.f("pk_told")),
    )
    # Earlier revisions were not kept, so a finding that has had several is taken to have been as grave as it could be.
    op.execute(
        """
        INSERT INTO told (finding, destination, person, revision, severity)
        SELECT id, '', person, 1, CASE
            WHEN revision = 1 OR severity = 'critical' THEN severity
            WHEN CAST(rules AS TEXT) = '[]' THEN 'high'
            ELSE 'critical' END
        FROM findings WHERE NOT backfill AND incident IS NOT NULL
        """
    )
