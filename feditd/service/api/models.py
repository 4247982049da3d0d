"""The site's models: which is active, what the gate said of each candidate, and whether scores drift."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel

from feditd.learning.catalogue import Change, Entry
from feditd.learning.drift import Drift, measure_drift
from feditd.learning.schedule import last_training, request_training
from feditd.service.access import Desk, needs
from feditd.service.api.fields import Name
from feditd.storage.rounds import Overview, read_overviews

router = APIRouter(prefix="/models", tags=["models"])

Viewer = Annotated[Desk, needs("models:read")]
Steward = Annotated[Desk, needs("models:write")]


class Models(BaseModel):
    models: list[Entry]
    changes: list[Change]
    last_training: str | None
    drift: Drift | None  # none until there are enough scores


@router.get("")
def list_models(desk: Viewer) -> Models:
    with desk.runtime.database.read() as connection:
        drift = measure_drift(connection, int(desk.now // 86_400) + 1)
        training = last_training(connection).outcome
    registry = desk.runtime.registry
    return Models(models=registry.entries(), changes=registry.history(), last_training=training, drift=drift)


@router.get("/federation")
def get_federation(desk: Viewer) -> list[Overview]:
    """This site's part in the rounds of each federation that it has joined."""
    with desk.runtime.database.read() as connection:
        return read_overviews(connection)


@router.post("/{version}/promote", status_code=204)
def promote(desk: Steward, version: Name) -> None:
    """Only a candidate that the gate has passed over the active model."""
    desk.runtime.registry.promote(version, desk.caller.name)


@router.post("/rollback", status_code=204)
def roll_back(desk: Steward) -> None:
    """Go back to the model that the active one replaced."""
    desk.runtime.registry.rollback(desk.caller.name)


@router.post("/train", status_code=202)
def train(desk: Steward) -> None:
    """Have the trainer make a candidate now, however few the new labels."""
    with desk.runtime.database.write() as connection:
        request_training(connection, desk.caller.name, desk.now)
