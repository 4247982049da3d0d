"""A site's record of each federated round: what it sent, and the outcome."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, computed_field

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
    sa.Column("adoption_reason", sa.String, nullable=False, server_default=""),
    sa.Column("gain", sa.JSON(none_as_null=True)),
)

GAIN_FLAG_RATE = 0.005
_UNDER_WAY = ("sent", "opened")


class Adoption(NamedTuple):
    state: str  # pending, needs history, adopted, refused, rolled back or skipped
    reason: str


class Caught(BaseModel):
    planted_cases: int
    malicious_days: int


class Gain(BaseModel):
    """What three models catch among the site's held-out people, when each flags `GAIN_FLAG_RATE` of the other days."""

    days: int
    of: Caught  # all that there was to catch
    received: Caught
    active: Caught  # the model that was scoring when this one arrived
    starter: Caught

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        def tell(kind: str, words: str) -> str:
            total, received, active, starter = (
                getattr(caught, kind) for caught in (self.of, self.received, self.active, self.starter)
            )
            return f"{received:,} of {total:,} {words} (the model then in use {active:,}, the starter {starter:,})"

        found = [tell("planted_cases", "planted cases")]
        found += [tell("malicious_days", "days labelled malicious")] if self.of.malicious_days else []
        return f"On {self.days:,} held-out days, at {GAIN_FLAG_RATE:.1%} flagged, it catches {' and '.join(found)}."


class Round(BaseModel):
    round: int
    at: datetime
    mode: str
    outcome: str  # sent, opened, agreed, failed, missed, rejected, or unknown if the site never heard the end
    detail: str
    bytes_sent: int
    bytes_received: int
    sites: int | None  # that contributed
    weight: int | None  # of this site's update, in hundredths of the cap
    epsilon: float | None  # spent up to and including this round
    model: str | None  # the global model's version
    adoption: str  # the state of `Adoption`; empty if the round gave no model
    adoption_reason: str
    gain: Gain | None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        """The outcome and its cause."""
        cause = f": {self.detail.rstrip('.')}" if self.detail else ""
        match self.outcome:
            case "sent":
                return "This site sent its update, and waits for the others."
            case "opened":
                return "The updates are added up, and this site waits for the sites to agree on the model."
            case "agreed":
                whose = f" from {self.sites} sites' updates" if self.sites else ""
                own = "sent one" if self.weight else "only received it"
                return f"A model was agreed{whose}{cause}." if cause else f"A model was agreed{whose}. This site {own}."
            case "missed":
                return "A model was agreed while this site was away, and a later one has replaced it."
            case "failed":
                return f"The round failed, and the last model stays{cause}."
            case "rejected":
                return f"This site refused to go on{cause}."
        return "This site did not hear how the round ended, and a later one has begun."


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
        found = {"rounds": _ended([dict(row._mapping) for row in listed])}
        spent = connection.scalar(own.with_only_columns(sa.func.max(rounds.c.epsilon)))
        overviews.append(Overview.model_validate(dict(joined._mapping) | found | {"epsilon": spent}))
    return overviews


def _ended(listed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Only the last round of the present federation can still be under way."""
    last = max(
        ((row["federation"], row["round"]) for row in listed if row["federation"] == listed[0]["federation"]),
        default=None,
    )
    return [
        row | {"outcome": "unknown"}
        if row["outcome"] in _UNDER_WAY and (row["federation"], row["round"]) != last
        else row
        for row in listed
    ]


def record_gain(connection: sa.Connection, model: str, gain: Gain) -> None:
    """Only the first measure is kept: later, the model in use may be this very one."""
    unmeasured = sa.update(rounds).where(rounds.c.model == model, rounds.c.gain.is_(None))
    connection.execute(unmeasured.values(gain=gain.model_dump(exclude={"summary"})))
