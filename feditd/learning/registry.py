"""The registry: how a site's model becomes a candidate, the active one, or a former one. Does not import torch.

A candidate goes from `waiting` to `shadow` or `refused`, and from `shadow` to `active` or `refused`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from feditd.alerts.findings.scores import rescore_scored_by
from feditd.detector.model.model import Model
from feditd.errors import ConflictError, InputError
from feditd.learning.model_store import (
    Change,
    ModelRecord,
    Shadow,
    State,
    add_model,
    load_model,
    model_changes,
    model_row,
    models,
    read_changes,
    read_entries,
    unknown_model,
)
from feditd.storage import audit
from feditd.storage.database import Database, insert, read_setting, settings, upsert

_ACTIVE = "active model"
_SUPERSEDED = "a newer candidate took its place"


class Registry:
    """Each method is one transaction. Any number of processes may call them at once."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self.database = database
        self.clock = clock

    def entries(self) -> list[ModelRecord]:
        """Return every model, the newest first."""
        with self.database.read() as connection:
            return read_entries(connection)

    def entry(self, version: str) -> ModelRecord:
        for entry in self.entries():
            if entry.version == version:
                return entry
        raise unknown_model(version)

    def history(self) -> list[Change]:
        """Return each change of the active model, the newest first."""
        with self.database.read() as connection:
            return read_changes(connection)

    def active_version(self) -> str | None:
        with self.database.read() as connection:
            return active_version(connection)

    def load(self, version: str) -> Model:
        """Raises `InputError` for a model that is unknown, or not the one that was stored."""
        with self.database.read() as connection:
            return load_model(connection, version)

    def adopt(self, model: Model) -> bool:
        """Take the model that the service was started with. Return whether it has become a candidate.

        It is active at once if the site has no model that can be read. Otherwise it is offered to the gate, once.
        """
        with self._changing() as (connection, active):
            if active is None or not _can_fall_back(connection, active):
                add_model(connection, model, "start-up", self.clock())
                connection.execute(
                    sa.update(models).filter_by(state="active").values(state="refused", note="unreadable")
                )
                stored = dict(zip(("card", "weights"), model.to_bytes(), strict=True))
                connection.execute(
                    sa.update(models).filter_by(version=model.version).values(**stored, note=None, rival=None)
                )
                self._activate(connection, model.version, action="adopted", actor="start-up")
                return False
            has_own_model = model.card.layer == "starter" and model_row(connection, active).layer != "starter"
            if has_own_model:  # the next training starts from it
                add_model(connection, model, "start-up", self.clock())
                return False
            return add_model(connection, model, "start-up", self.clock(), "waiting")

    def store(self, model: Model, origin: str) -> None:
        """Keep a model without offering it to the gate."""
        with self._changing() as (connection, _):
            add_model(connection, model, origin, self.clock())

    def submit(self, model: Model, origin: str, base: str | None = None) -> bool:
        """Offer a model to the gate. Return false if it is active or a candidate already."""
        with self._changing() as (connection, _):
            add_model(connection, model, origin, self.clock(), base=base)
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
            # The oldest stays in shadow, or a steady supply of candidates would never let one finish.
            in_shadow = connection.scalars(sa.select(models.c.version).filter_by(state="shadow").order_by("id")).all()
            for superseded in in_shadow[1:-1]:
                _update_candidate(connection, superseded, state="refused", note=_SUPERSEDED)

    def refuse(self, version: str, note: str) -> None:
        with self._changing() as (connection, _):
            _update_candidate(connection, version, state="refused", note=note)

    def note_stored(self, version: str, note: str, state: State = "stored") -> None:
        """Say why no candidate could be made from a stored model. One that is `refused` is not tried again."""
        with self._changing() as (connection, _):
            stored = sa.update(models).filter_by(version=version, state="stored")
            connection.execute(stored.values(note=note or None, state=state))

    def promote(self, version: str, actor: str, expected: str | None = None) -> None:
        """Raises `InputError` unless the model is undamaged and the gate passed it over the active one."""
        with self._changing() as (connection, active):
            _require_active(expected, active)
            row = model_row(connection, version)
            if row.state != "shadow":
                raise InputError(
                    f"model {version} is {row.state}; only one that the gate has put in shadow is promoted"
                )
            if row.rival != active:
                raise InputError(f"the gate has yet to compare model {version} with the active one")
            load_model(connection, version)
            connection.execute(sa.update(models).filter_by(version=active).values(state="retired"))
            older = sa.update(models).filter_by(state="shadow").where(models.c.id < row.id)
            connection.execute(older.values(state="refused", note=_SUPERSEDED))
            self._activate(connection, version, action="promoted", actor=actor)

    def rollback(self, actor: str, expected: str | None = None) -> str:
        """Go back to the model that the active one replaced, and return its version.

        The days that the active one scored are scored again, and candidates that were to follow it are refused.
        Raises `ConflictError` if a model is `expected` and another one is active.
        """
        with self._changing() as (connection, active):
            _require_active(expected, active)
            earlier = model_row(connection, active).rival if active else None
            if active is None or earlier is None or model_row(connection, earlier).state != "retired":
                raise InputError("there is no earlier model to go back to")
            load_model(connection, earlier)
            connection.execute(sa.update(models).filter_by(version=active).values(state="rolled back"))
            followers = sa.update(models).filter_by(state="shadow")
            connection.execute(followers.values(state="refused", note=f"model {active} was rolled back"))
            self._activate(connection, earlier, action="rolled back", actor=actor, about=active)
            rescore_scored_by(connection, active)
            return str(earlier)

    @contextmanager
    def _changing(self) -> Iterator[tuple[sa.Connection, str | None]]:
        with self.database.write() as connection:
            connection.execute(insert(connection, settings).on_conflict_do_nothing(), {"name": _ACTIVE, "value": b""})
            active = connection.scalar(sa.select(settings.c.value).filter_by(name=_ACTIVE).with_for_update())
            yield connection, active.decode() if active else None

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


def _require_active(expected: str | None, active: str | None) -> None:
    if expected not in (None, active):
        raise ConflictError(f"the active model is now {active}; look again before you repeat this")


def _update_candidate(connection: sa.Connection, version: str, **values: object) -> None:
    candidate = models.c.state.in_(["waiting", "shadow"])
    connection.execute(sa.update(models).filter_by(version=version).where(candidate).values(**values))


def _can_fall_back(connection: sa.Connection, active: str) -> bool:
    """Whether the active model can be read, or else the one that a rollback would bring back."""
    for version in filter(None, (active, model_row(connection, active).rival)):
        with suppress(InputError):
            load_model(connection, version)
            return True
    return False
