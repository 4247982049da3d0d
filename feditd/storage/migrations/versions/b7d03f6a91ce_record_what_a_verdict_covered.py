"""Record what a verdict covered"""

import sqlalchemy as sa
from alembic import op

revision = "b7d03f6a91ce"
down_revision = "4c1e9a7d52b8"


def upgrade() -> None:
    op.add_column("findings", sa.Column("details", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("findings", sa.Column("lapsed", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("findings", sa.Column("known", sa.JSON(), nullable=True))
    op.add_column("findings", sa.Column("reviewed", sa.JSON(), nullable=True))

    connection, metadata = op.get_bind(), sa.MetaData()
    findings, incidents = (sa.Table(name, metadata, autoload_with=connection) for name in ("findings", "incidents"))
    c, verdict_at = findings.c, incidents.c.reviewed_at
    judged = sa.select(findings).join(incidents, incidents.c.id == c.incident).where(c.raised_at <= verdict_at)
    connection.execute(sa.update(findings).where(c.id.in_(judged.with_only_columns(c.id))).values(reviewed=c.seen))
    # These changed after their verdict. Only the counts on which they were raised are sure to have been judged.
    for row in connection.execute(judged.where(c.updated_at > verdict_at, incidents.c.status == "closed")).all():
        if seen := {name: first["count"] for name, first in row.raised_on.get("behaviours", {}).items()}:
            known = {
                "seen": seen,
                "details": {},
                "named": [reason["behaviour"] for reason in row.reasons],
                "rules": [f"rule:{rule['name']}" for rule in row.rules],
                "points": {"low": 10, "medium": 25, "high": 45, "critical": 90}[row.severity],
                "by_verdict": True,
            }
            connection.execute(sa.update(findings).filter_by(id=row.id).values(known=known, reviewed=seen))
