"""The site's models: which is active, what the gate said of each candidate, and whether scores drift."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel

from feditd.dates import day_at
from feditd.federation.site.rounds import Overview, read_overviews
from feditd.learning.drift import Drift, measure_drift
from feditd.learning.jobs import last_training, request_training
from feditd.learning.model_store import Change, ModelRecord
from feditd.service.web.api.fields import Name
from feditd.service.web.auth import RequestContext, needs

router = APIRouter(prefix="/models", tags=["models"])

Viewer = Annotated[RequestContext, needs("models:read")]
Steward = Annotated[RequestContext, needs("models:write")]


class Models(BaseModel):
    models: list[ModelRecord]
    changes: list[Change]
    last_training: str | None
    drift: Drift | None  # none until there are enough scores


@router.get("")
def list_models(context: Viewer) -> Models:
    with context.runtime.database.read() as connection:
        drift = measure_drift(connection, day_at(context.now) + 1)
        training = last_training(connection).outcome
    registry = context.runtime.registry
    return Models(models=registry.entries(), changes=registry.history(), last_training=training, drift=drift)


@router.get("/federation")
def get_federation(context: Viewer) -> list[Overview]:
    """This site's part in the rounds of each federation that it has joined."""
    with context.runtime.database.read() as connection:
        return read_overviews(connection)


@router.post("/{version}/promote", status_code=204)
def promote(context: Steward, version: Name) -> None:
    """Only a candidate that the gate has passed over the active model."""
    context.runtime.registry.promote(version, context.caller.name)


@router.post("/rollback", status_code=204)
def roll_back(context: Steward) -> None:
    """Go back to the model that the active one replaced."""
    context.runtime.registry.rollback(context.caller.name)


@router.post("/train", status_code=202)
def train(context: Steward) -> None:
    """Have the trainer make a candidate now, however few the new labels."""
    with context.runtime.database.write() as connection:
        request_training(connection, context.caller.name, context.now)
