"""A site's record of each federated round: what it sent, and the outcome."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.storage.database import metadata

# A site is in at most one federation for each task.
memberships = sa.Table(
    "memberships",
    metadata,
    sa.Column("task", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("address", sa.String, nullable=False),
    sa.Column("mode", sa.String, nullable=False),
    sa.Column("noise", sa.Double, nullable=False),
    sa.Column("invitation", sa.String, nullable=False),
    sa.Column("contact_at", sa.Double),
    sa.Column("fault", sa.String, nullable=False),
    sa.Column("notice", sa.String, nullable=False),
)
rounds = sa.Table(
    "rounds",
    metadata,
    sa.Column("federation", sa.String, primary_key=True),
    sa.Column("round", sa.Integer, primary_key=True),
    sa.Column("task", sa.String, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("mode", sa.String, nullable=False),
    sa.Column("outcome", sa.String, nullable=False),
    sa.Column("detail", sa.String, nullable=False),
    sa.Column("bytes_sent", sa.BigInteger, nullable=False),
    sa.Column("bytes_received", sa.BigInteger, nullable=False),
    sa.Column("sites", sa.Integer),
    sa.Column("weight", sa.Integer),
    sa.Column("epsilon", sa.Double),
    sa.Column("model", sa.String),
    sa.Column("adoption", sa.String, nullable=False, default=""),
)


class Round(BaseModel):
    round: int
    at: datetime
    mode: str
    outcome: str  # how far it got: sent, opened, agreed or rejected
    detail: str
    bytes_sent: int
    bytes_received: int
    sites: int | None  # that contributed
    weight: int | None  # of this site's update, in hundredths of the cap
    epsilon: float | None  # spent up to and including this round
    model: str | None  # the global model's version
    adoption: str  # empty, pending, adopted, refused, rolled back or skipped


class Overview(BaseModel):
    task: str
    name: str
    address: str
    mode: str
    noise: float
    contact_at: datetime | None
    fault: str  # why it is not connected
    notice: str  # why the coordinator excludes it, or refused its last update
    epsilon: float | None
    rounds: list[Round]  # the newest first


def read_overviews(connection: sa.Connection, limit: int = 200) -> list[Overview]:
    overviews = []
    for joined in connection.execute(sa.select(memberships).order_by("task")).all():
        own = sa.select(rounds).filter_by(task=joined.task)
        listed = connection.execute(own.order_by(rounds.c.at.desc(), rounds.c.round.desc()).limit(limit))
        found = {"rounds": [dict(row._mapping) for row in listed]}
        spent = connection.scalar(own.with_only_columns(sa.func.max(rounds.c.epsilon)))
        overviews.append(Overview.model_validate(dict(joined._mapping) | found | {"epsilon": spent}))
    return overviews
