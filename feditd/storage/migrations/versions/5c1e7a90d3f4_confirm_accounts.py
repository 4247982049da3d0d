"""Record whose changes to an account need confirming, and whether it has seen cases"""

import json

import sqlalchemy as sa
from alembic import op

revision = "5c1e7a90d3f4"
down_revision = "b7d03f6a91ce"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("changed_by", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("accounts", sa.Column("temporary_password", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("accounts", sa.Column("analyst_since", sa.BigInteger(), nullable=True))

    connection = op.get_bind()
    accounts = sa.Table("accounts", sa.MetaData(), autoload_with=connection)
    analysts = {row.name for row in connection.execute(sa.select(accounts)) if "analyst" in row.roles}
    disabled_by = {}
    changes = (
        "SELECT actor, subject, detail FROM audit WHERE action IN ('account.added', 'account.changed') ORDER BY id"
    )
    for actor, name, text in connection.execute(sa.text(changes)).all():
        detail = json.loads(text)
        if "analyst" in detail.get("roles", ()):
            analysts.add(name)
        if "disabled" in detail:
            disabled_by[name] = actor
    op.execute(sa.update(accounts).where(accounts.c.name.in_(analysts)).values(analyst_since=0))
    # Single sign-on used to disable an account that lacked a group. It now has no role until its next good sign-in.
    lacking = [name for name, actor in disabled_by.items() if actor == "oidc"]
    op.execute(sa.update(accounts).where(accounts.c.name.in_(lacking)).values(disabled=False, roles=[]))
