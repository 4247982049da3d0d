"""The site's models: which is active, what the gate said of each candidate, and whether scores drift."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter
from pydantic import BaseModel

from feditd.dates import day_at
from feditd.errors import ConflictError, UnavailableError
from feditd.federation.site.rounds import Overview, read_overviews
from feditd.learning.drift import Drift, measure_drift
from feditd.learning.jobs import TRAINER_LEASE, last_training, next_job, request_training
from feditd.learning.model_store import Change, ModelRecord
from feditd.service.web.api.fields import Expected, Name
from feditd.service.web.auth import RequestContext, needs
from feditd.storage.leases import is_leased
from feditd.stream.state.shard import latest_date

router = APIRouter(prefix="/models", tags=["models"])

Viewer = Annotated[RequestContext, needs("models:read")]
Steward = Annotated[RequestContext, needs("models:write")]


class TrainerJob(BaseModel):
    kind: str  # "train", "gate", "shadow" or "promote"
    version: str  # the candidate; or, to train, the model to start from
    running: bool  # or else it waits for the trainer role


class Models(BaseModel):
    models: list[ModelRecord]
    changes: list[Change]
    last_training: str | None
    job: TrainerJob | None
    drift: Drift | None  # none until there are enough scores


@router.get("")
def list_models(context: Viewer) -> Models:
    registry, job = context.runtime.registry, _next_job(context)
    with context.runtime.database.read() as connection:
        drift = measure_drift(connection, day_at(context.now) + 1, context.caller.own)
        training = last_training(connection).outcome
    return Models(models=registry.entries(), changes=registry.history(), last_training=training, job=job, drift=drift)


@router.get("/federation")
def get_federation(context: Viewer) -> list[Overview]:
    """This site's part in the rounds of each federation that it has joined."""
    with context.runtime.database.read() as connection:
        return read_overviews(connection)


@router.post("/{version}/promote", status_code=204)
def promote(context: Steward, version: Name, expected: Expected = None) -> None:
    """Only a candidate that the gate has passed over the active model, which is `expected`."""
    context.runtime.registry.promote(version, context.caller.name, expected)


@router.post("/{version}/resubmit", status_code=204)
def resubmit(context: Steward, version: Name) -> None:
    """Offer a model that was rolled back, retired or refused to the gate again."""
    registry = context.runtime.registry
    if not registry.submit(registry.load(version), context.caller.name):
        raise ConflictError(f"model {version} is active or a candidate already")
    with context.runtime.database.write() as connection:
        context.audit(connection, "model.resubmitted", version)


@router.post("/rollback", status_code=204)
def roll_back(context: Steward, expected: Expected = None) -> None:
    """Go back to the model that the active one replaced. `expected` is the active one."""
    context.runtime.registry.rollback(context.caller.name, expected)


@router.post("/train", status_code=202)
def train(context: Steward) -> None:
    """Have the trainer make a candidate now, however few the new labels."""
    with context.runtime.database.write() as connection:
        request_training(connection, context.caller.name, context.now)


def _next_job(context: RequestContext) -> TrainerJob | None:
    runtime = context.runtime
    with suppress(UnavailableError):  # without hot state the trainer does nothing, and a rollback must stay possible
        if job := next_job(runtime.registry, runtime.site.learning, latest_date(runtime.shards, context.now)):
            with runtime.database.read() as connection:
                running = is_leased(connection, TRAINER_LEASE, context.now)
            return TrainerJob(kind=job.kind, version=job.version, running=running)
    return None
