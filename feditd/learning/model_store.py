"""Every model of a site as it is stored, with the gate's verdict on it and when it was active."""

from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.detector.model.model import Layer, Model
from feditd.errors import InputError
from feditd.storage.database import Serial, insert, metadata

State = Literal["stored", "waiting", "shadow", "active", "retired", "refused", "rolled back"]

_UNUSED_KEPT = 20

models = sa.Table(
    "models",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("version", sa.String, nullable=False, unique=True),
    sa.Column("state", sa.String, nullable=False),
    sa.Column("layer", sa.String, nullable=False),
    sa.Column("origin", sa.String, nullable=False),
    sa.Column("trained_on", sa.String, nullable=False),
    sa.Column("threshold", sa.Double, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("base", sa.String),  # the model that the trainer made it from
    sa.Column("rival", sa.String),  # the active model that the gate compared it with, and that it replaced
    sa.Column("verdict", sa.JSON(none_as_null=True)),
    sa.Column("shadow", sa.JSON(none_as_null=True)),
    sa.Column("note", sa.String),
    sa.Column("card", sa.LargeBinary, nullable=False),
    sa.Column("weights", sa.LargeBinary, nullable=False),
)
model_changes = sa.Table(
    "model_changes",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("version", sa.String, nullable=False),
    sa.Column("action", sa.String, nullable=False),
    sa.Column("actor", sa.String, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)


class Shadow(BaseModel):
    """How a candidate and the active model flagged the days since it entered shadow. Its flags raise no findings."""

    after: int  # the site's latest date when it began
    dates: int = 0
    days: int = 0
    flagged_by_current: int = 0
    flagged_by_candidate: int = 0
    flagged_by_both: int = 0


class ModelRecord(BaseModel):
    version: str
    state: State
    layer: Layer
    origin: str
    trained_on: str
    threshold: float
    created_at: datetime
    base: str | None
    rival: str | None
    verdict: dict[str, Any] | None  # the gate's
    shadow: Shadow | None
    note: str | None
    promotable: bool


class Change(BaseModel):
    version: str
    action: Literal["adopted", "promoted", "rolled back"]
    actor: str
    at: datetime


def read_entries(connection: sa.Connection) -> list[ModelRecord]:
    columns = [column for column in models.c if column.name not in ("card", "weights")]
    rows = connection.execute(sa.select(*columns).order_by(models.c.id.desc())).all()
    active = next((row.version for row in rows if row.state == "active"), None)
    return [
        ModelRecord.model_validate(
            dict(row._mapping)
            | {"created_at": _time(row.created_at), "promotable": (row.state, row.rival) == ("shadow", active)}
        )
        for row in rows
    ]


def read_changes(connection: sa.Connection) -> list[Change]:
    rows = connection.execute(sa.select(model_changes).order_by(model_changes.c.id.desc()))
    return [Change.model_validate(dict(row._mapping) | {"at": _time(row.at)}) for row in rows]


def model_row(connection: sa.Connection, version: str) -> sa.Row[Any]:
    if (row := connection.execute(sa.select(models).filter_by(version=version)).first()) is None:
        raise unknown_model(version)
    return row


def load_model(connection: sa.Connection, version: str) -> Model:
    row = model_row(connection, version)
    try:
        model = Model.from_bytes(row.card, row.weights)
    except InputError as error:
        raise InputError(error.cause, f"model {version}") from None
    if model.version != version:
        raise InputError("is damaged: it no longer has its checksum", f"model {version}")
    return model


def add_model(
    connection: sa.Connection, model: Model, origin: str, now: float, state: State = "stored", base: str | None = None
) -> bool:
    """Return whether the model is new. The oldest models that were never used are deleted."""
    card, weights = model.to_bytes()
    Model.from_bytes(card, weights)  # nothing is stored that could not be read back
    row = model.card.model_dump(include={"layer", "trained_on", "threshold"})
    row |= {"version": model.version, "state": state, "origin": origin, "created_at": now}
    statement = insert(connection, models).values(**row, base=base, card=card, weights=weights).on_conflict_do_nothing()
    added = connection.scalar(statement.returning(models.c.id)) is not None
    for unused in ("stored", "refused"):
        # No finding names a model that was never active. One from start-up stays, or it would be offered again.
        old = sa.select(models.c.id).filter_by(state=unused).where(models.c.origin != "start-up")
        old = old.where(models.c.version.not_in(sa.select(model_changes.c.version)))
        old = old.where(models.c.version.not_in(sa.select(models.c.base).where(models.c.base.is_not(None))))
        connection.execute(
            sa.delete(models).where(models.c.id.in_(old.order_by(models.c.id.desc()).offset(_UNUSED_KEPT)))
        )
    return added


def unknown_model(version: str) -> InputError:
    return InputError(f"there is no model {version[:40]!r}")


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
