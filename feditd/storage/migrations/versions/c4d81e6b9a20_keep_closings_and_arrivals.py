"""Keep closings and arrivals"""

import sqlalchemy as sa
from alembic import op

revision = "c4d81e6b9a20"
down_revision = "e3a91b6c7f20"


def upgrade() -> None:
    op.add_column("incidents", sa.Column("reopened_at", sa.Double()))
    op.add_column("incidents", sa.Column("evidence_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("rescores", sa.Column("relabelled", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("outbox", sa.Column("failed_at", sa.Double()))
    op.create_table(
        "arrivals",
        sa.Column("product", sa.String(), primary_key=True),
        sa.Column("shipper", sa.String(), primary_key=True),
        sa.Column("last_at", sa.Double(), nullable=False),
    )
    closings = op.create_table(
        "closings",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("incident", sa.BigInteger(), nullable=False),
        sa.Column("person", sa.BigInteger(), nullable=False),
        sa.Column("resolution", sa.String(), nullable=False),
        sa.Column("severity", sa.String(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("closed_at", sa.Double(), nullable=False),
    )
    op.create_index("ix_closings_person", "closings", ["person"])
    op.create_index("ix_closings_closed_at", "closings", ["closed_at"])

    connection, metadata = op.get_bind(), sa.MetaData()
    incidents, history, models = (
        sa.Table(name, metadata, autoload_with=connection) for name in ("incidents", "history", "models")
    )
    connection.execute(sa.update(incidents).values(evidence_at=incidents.c.updated_at))
    _read_closings(connection, incidents, history, closings)
    for row in connection.execute(sa.select(models.c.id, models.c.verdict)).all():
        if row.verdict:
            checks = [check | {"lower_is_better": check["name"] == "flag rate"} for check in row.verdict["checks"]]
            connection.execute(sa.update(models).filter_by(id=row.id).values(verdict=row.verdict | {"checks": checks}))


def _read_closings(connection: sa.Connection, incidents: sa.Table, history: sa.Table, closings: sa.Table) -> None:
    """The history has each closing and reopening, but not the severity at the time."""
    entries = sa.select(history.c.at, history.c.what, *incidents.c["id", "person", "severity", "opened_at"])
    entries = entries.join(incidents, incidents.c.id == history.c.incident).order_by(history.c.id)
    wanted = history.c.what.startswith("closed ") | history.c.what.startswith("reopened ")
    resolutions = {"closed it as ": None, "closed it:": "merged", "closed the incident:": "faded"}
    reopened: dict[int, float] = {}
    rows = []
    for at, what, number, person, severity, opened_at in connection.execute(entries.where(wanted)).all():
        if what.startswith("reopened"):
            reopened[number] = at
        for start, resolution in resolutions.items():
            if what.startswith(start):
                row = {"incident": number, "person": person, "resolution": resolution or what.removeprefix(start)}
                rows.append(row | {"severity": severity, "opened_at": reopened.get(number, opened_at), "closed_at": at})
    if rows:
        connection.execute(sa.insert(closings), rows)
    for number, at in reopened.items():
        connection.execute(sa.update(incidents).filter_by(id=number).values(reopened_at=at))
