"""Store flow models in a table"""

import sqlalchemy as sa
from alembic import op

revision = "8d2b6f41c7a3"
down_revision = "8d2f41c6e0a7"

_NAMES = {f"flow model {column}": column for column in ("version", "replaces", "card", "weights")}


def upgrade() -> None:
    flow_models = op.create_table(
        "flow_models",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("replaces", sa.String(), nullable=True),
        sa.Column("card", sa.LargeBinary(), nullable=False),
        sa.Column("weights", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_flow_models")),
    )
    settings = sa.table("settings", sa.column("name", sa.String), sa.column("value", sa.LargeBinary))
    of_the_model = settings.c.name.in_(_NAMES)
    if row := {_NAMES[name]: value for name, value in op.get_bind().execute(sa.select(settings).where(of_the_model))}:
        versions = {"version": row["version"].decode(), "replaces": row["replaces"].decode() or None}
        op.bulk_insert(flow_models, [row | versions])
        op.execute(sa.delete(settings).where(of_the_model))
