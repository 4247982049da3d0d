"""The registry: every model of a site, which one is active, and what the gate said of each. Does not import torch.

A candidate goes from `waiting` to `shadow` or `refused`, and from `shadow` to `active` or `refused`.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.scores import rescore_scored_by
from feditd.detector.model import Layer, Model
from feditd.errors import InputError
from feditd.storage import audit
from feditd.storage.database import Database, Serial, insert, metadata, read_setting, settings, upsert

State = Literal["stored", "waiting", "shadow", "active", "retired", "refused", "rolled back"]

TRAINING_REQUESTED = "training requested"
_ACTIVE = "active model"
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
    """What a candidate made of days that came after it, beside the active model. None of its flags is a finding."""

    after: int  # the site's latest date when it began
    dates: int = 0
    days: int = 0
    flagged_by_current: int = 0
    flagged_by_candidate: int = 0
    flagged_by_both: int = 0


class Entry(BaseModel):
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


class Registry:
    """Each method is one transaction. Any number of processes may call them at once."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self.database = database
        self.clock = clock

    def entries(self) -> list[Entry]:
        """Return every model, the newest first."""
        columns = [column for column in models.c if column.name not in ("card", "weights")]
        with self.database.read() as connection:
            rows = connection.execute(sa.select(*columns).order_by(models.c.id.desc())).all()
        active = next((row.version for row in rows if row.state == "active"), None)
        return [
            Entry.model_validate(
                dict(row._mapping)
                | {"created_at": _time(row.created_at), "promotable": (row.state, row.rival) == ("shadow", active)}
            )
            for row in rows
        ]

    def entry(self, version: str) -> Entry:
        for entry in self.entries():
            if entry.version == version:
                return entry
        raise _unknown(version)

    def history(self) -> list[Change]:
        """Return each change of the active model, the newest first."""
        with self.database.read() as connection:
            rows = connection.execute(sa.select(model_changes).order_by(model_changes.c.id.desc()))
            return [Change.model_validate(dict(row._mapping) | {"at": _time(row.at)}) for row in rows]

    def active_version(self) -> str | None:
        with self.database.read() as connection:
            return active_version(connection)

    def load(self, version: str) -> Model:
        """Raises `InputError` for a model that is unknown, or not the one that was stored."""
        with self.database.read() as connection:
            return _load(connection, version)

    def latest(self, layer: Layer) -> Model | None:
        return next((self.load(entry.version) for entry in self.entries() if entry.layer == layer), None)

    def adopt(self, model: Model) -> bool:
        """Take the model that the service was started with. Return whether it has become a candidate.

        It is active at once if the site has no model that can be read. Otherwise it is offered to the gate, once.
        """
        with self._changing() as (connection, active):
            if active is None or not _can_fall_back(connection, active):
                self._insert(connection, model, "start-up")
                connection.execute(
                    sa.update(models).filter_by(state="active").values(state="refused", note="unreadable")
                )
                whole = dict(zip(("card", "weights"), model.to_bytes(), strict=True))
                connection.execute(
                    sa.update(models).filter_by(version=model.version).values(**whole, note=None, rival=None)
                )
                self._activate(connection, model.version, action="adopted", actor="start-up")
                return False
            outgrown = model.card.layer == "starter" and _row(connection, active).layer != "starter"
            return not outgrown and self._insert(connection, model, "start-up", "waiting")

    def store(self, model: Model, origin: str) -> None:
        """Keep a model without offering it to the gate."""
        with self._changing() as (connection, _):
            self._insert(connection, model, origin)

    def submit(self, model: Model, origin: str, base: str | None = None) -> bool:
        """Offer a model to the gate. Return false if it is active or a candidate already."""
        with self._changing() as (connection, _):
            self._insert(connection, model, origin, base=base)
            idle = models.c.state.not_in(["active", "waiting", "shadow"])
            again = sa.update(models).filter_by(version=model.version).where(idle)
            return bool(
                connection.execute(again.values(state="waiting", verdict=None, shadow=None, note=None)).rowcount
            )

    def record_verdict(self, version: str, rival: str, verdict: dict[str, Any], shadow: Shadow) -> None:
        """Put a candidate in shadow, or refuse it, as the gate decided. One that is no longer a candidate stays."""
        state = "shadow" if verdict["passed"] else "refused"
        with self._changing() as (connection, _):
            _update_candidate(
                connection, version, state=state, rival=rival, verdict=verdict, shadow=shadow.model_dump()
            )
            # The oldest keeps its place, or a steady flow of candidates would never let one finish.
            in_shadow = connection.scalars(sa.select(models.c.version).filter_by(state="shadow").order_by("id")).all()
            for overtaken in in_shadow[1:-1]:
                _update_candidate(connection, overtaken, state="refused", note="a newer candidate took its place")

    def refuse(self, version: str, note: str) -> None:
        with self._changing() as (connection, _):
            _update_candidate(connection, version, state="refused", note=note)

    def promote(self, version: str, actor: str) -> None:
        """Raises `InputError` unless the model is whole and the gate passed it over the active one."""
        with self._changing() as (connection, active):
            row = _row(connection, version)
            if row.state != "shadow":
                raise InputError(
                    f"model {version} is {row.state}; only one that the gate has put in shadow is promoted"
                )
            if row.rival != active:
                raise InputError(f"the gate has yet to compare model {version} with the active one")
            _load(connection, version)
            connection.execute(sa.update(models).filter_by(version=active).values(state="retired"))
            older = sa.update(models).filter_by(state="shadow").where(models.c.id < row.id)
            connection.execute(older.values(state="refused", note="a newer candidate took its place"))
            self._activate(connection, version, action="promoted", actor=actor)

    def rollback(self, actor: str) -> str:
        """Go back to the model that the active one replaced, and return its version.

        The days that the active one scored are scored again, and candidates that were to follow it are refused.
        """
        with self._changing() as (connection, active):
            earlier = _row(connection, active).rival if active else None
            if active is None or earlier is None or _row(connection, earlier).state != "retired":
                raise InputError("there is no earlier model to go back to")
            _load(connection, earlier)
            connection.execute(sa.update(models).filter_by(version=active).values(state="rolled back"))
            followers = sa.update(models).filter_by(state="shadow")
            connection.execute(followers.values(state="refused", note=f"model {active} was rolled back"))
            self._activate(connection, earlier, action="rolled back", actor=actor, about=active)
            rescore_scored_by(connection, active)
            return str(earlier)

    def request_training(self) -> None:
        """Have the trainer train as soon as it can, however few the new labels."""
        with self.database.write() as connection:
            upsert(connection, settings, [{"name": TRAINING_REQUESTED, "value": secrets.token_bytes(8)}])

    @contextmanager
    def _changing(self) -> Iterator[tuple[sa.Connection, str | None]]:
        with self.database.write() as connection:
            connection.execute(insert(connection, settings).on_conflict_do_nothing(), {"name": _ACTIVE, "value": b""})
            active = connection.scalar(sa.select(settings.c.value).filter_by(name=_ACTIVE).with_for_update())
            yield connection, active.decode() if active else None

    def _insert(
        self, connection: sa.Connection, model: Model, origin: str, state: State = "stored", base: str | None = None
    ) -> bool:
        card, weights = model.to_bytes()
        Model.from_bytes(card, weights)  # nothing is stored that could not be read back
        row = model.card.model_dump(include={"layer", "trained_on", "threshold"})
        row |= {"version": model.version, "state": state, "origin": origin, "created_at": self.clock()}
        statement = (
            insert(connection, models).values(**row, base=base, card=card, weights=weights).on_conflict_do_nothing()
        )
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

    def _activate(self, connection: sa.Connection, version: str, action: str, actor: str, about: str = "") -> None:
        connection.execute(sa.update(models).filter_by(version=version).values(state="active"))
        upsert(connection, settings, [{"name": _ACTIVE, "value": version.encode()}])
        change = {"version": about or version, "action": action, "actor": actor, "at": self.clock()}
        connection.execute(sa.insert(model_changes), change)
        event = f"model.{action.replace(' ', '_')}"
        audit.record(connection, self.clock(), actor, event, about or version, active=version)


def active_version(connection: sa.Connection, *, hold: bool = False) -> str | None:
    """With `hold`, it stays the active one until this transaction ends."""
    if hold:
        connection.execute(sa.select(settings.c.name).filter_by(name=_ACTIVE).with_for_update(read=True))
    return (read_setting(connection, _ACTIVE) or b"").decode() or None


def _update_candidate(connection: sa.Connection, version: str, **values: object) -> None:
    candidate = models.c.state.in_(["waiting", "shadow"])
    connection.execute(sa.update(models).filter_by(version=version).where(candidate).values(**values))


def _row(connection: sa.Connection, version: str) -> sa.Row[Any]:
    if (row := connection.execute(sa.select(models).filter_by(version=version)).first()) is None:
        raise _unknown(version)
    return row


def _load(connection: sa.Connection, version: str) -> Model:
    row = _row(connection, version)
    try:
        model = Model.from_bytes(row.card, row.weights)
    except InputError as error:
        raise InputError(error.cause, f"model {version}") from None
    if model.version != version:
        raise InputError("is damaged: it no longer has its checksum", f"model {version}")
    return model


def _can_fall_back(connection: sa.Connection, active: str) -> bool:
    """Whether the active model can be read, or else the one that a rollback would bring back."""
    for version in filter(None, (active, _row(connection, active).rival)):
        with suppress(InputError):
            _load(connection, version)
            return True
    return False


def _unknown(version: str) -> InputError:
    return InputError(f"there is no model {version[:40]!r}")


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
