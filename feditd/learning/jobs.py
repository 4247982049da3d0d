"""What the trainer has to do next. Cheap to ask, and does not import torch."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

import msgspec
import sqlalchemy as sa

from feditd.alerts.findings.labels import labels
from feditd.alerts.findings.scores import scores
from feditd.config.learning import LearningSettings
from feditd.learning.adoption import is_unjudged, newest_global
from feditd.learning.model_store import ModelRecord
from feditd.learning.registry import Registry
from feditd.storage import audit
from feditd.storage.database import read_setting, settings, upsert
from feditd.stream.baselines.peers import HORIZON_DAYS

TRAINER_LEASE = "trainer"  # held while a job runs
_FEWEST_DAYS, _FEWEST_DATES = 1500, 56  # to learn without labels, and for the gate to judge the result
_RELEARN_DAYS = 28
_RECENT_DATES, _MOST_COUNTED = 182, 20_000
_LAST_TRAINING, _REQUESTED = "last training", "training requested"


class TrainingRecord(msgspec.Struct, frozen=True):
    """The newest inputs that a training used. Another training is due only when there are newer ones."""

    at: float = 0
    last_label: int = 0
    request: bytes | None = None
    global_model: str | None = None
    outcome: str = ""
    day: int = 0  # the site's latest date
    days: int = 0  # what `count_recent_days` gave


@dataclass(frozen=True)
class Job:
    kind: Literal["gate", "shadow", "promote", "train"]
    version: str  # the candidate; or, to train, the model to start from
    training: TrainingRecord | None = None

    @property
    def name(self) -> str:
        return f"{self.kind} {self.version}"


def next_job(registry: Registry, rules: LearningSettings, today: int, failed: Collection[str] = ()) -> Job | None:
    """`today` is the site's latest date, which is still incomplete. Jobs whose names are in `failed` are skipped."""
    return next((job for job in _jobs_due(registry, rules, today) if job.name not in failed), None)


def _jobs_due(registry: Registry, rules: LearningSettings, today: int) -> Iterator[Job]:
    entries = registry.entries()
    if not any(entry.state == "active" for entry in entries):
        return
    for entry in reversed(entries):
        if entry.state == "waiting" or (entry.state == "shadow" and not entry.promotable):
            yield Job("gate", entry.version)
        elif entry.state == "shadow" and entry.shadow:
            if entry.shadow.dates >= rules.shadow_days and rules.promote == "automatic":
                yield Job("promote", entry.version)
            elif entry.shadow.dates < min(today - 1 - entry.shadow.after, rules.shadow_days):
                yield Job("shadow", entry.version)
    if training := _training_due(registry, rules, entries, today):
        yield training


def request_training(connection: sa.Connection, actor: str, now: float) -> None:
    """Have the trainer train as soon as it can, however few the new labels."""
    upsert(connection, settings, [{"name": _REQUESTED, "value": secrets.token_bytes(8)}])
    audit.record(connection, now, actor, "model.training_requested")


def last_training(connection: sa.Connection) -> TrainingRecord:
    stored = read_setting(connection, _LAST_TRAINING)
    return msgspec.json.decode(stored, type=TrainingRecord) if stored else TrainingRecord()


def record_training(connection: sa.Connection, training: TrainingRecord, outcome: str, *, passed: bool) -> None:
    """`passed` is whether it made a model that passed the gate."""
    last, done = last_training(connection), msgspec.structs.replace(training, outcome=outcome)
    if not passed and training.global_model != last.global_model:
        # The site's own training stays due, or a run of global models that fail would keep putting it off.
        done = msgspec.structs.replace(done, at=last.at, last_label=last.last_label, day=last.day)
    upsert(connection, settings, [{"name": _LAST_TRAINING, "value": msgspec.json.encode(done)}])


def _training_due(registry: Registry, rules: LearningSettings, entries: list[ModelRecord], today: int) -> Job | None:
    with registry.database.read() as connection:
        last, request = last_training(connection), read_setting(connection, _REQUESTED)
        decided = (labels.c.state == "current") & (labels.c.verdict != "unsure") & (labels.c.id > last.last_label)
        # A model must also unlearn a label that was taken back.
        undone = (labels.c.id <= last.last_label) & (labels.c.undone_at > last.at)
        changed_labels = connection.scalar(sa.select(sa.func.count()).where(decided | undone)) or 0
        newest = connection.scalar(sa.select(sa.func.max(labels.c.id))) or 0
        grown = today - last.day >= _RELEARN_DAYS and _has_history(connection, today)
        shared = newest_global(entries)
        unjudged = shared is not None and is_unjudged(shared, entries)
        days = count_recent_days(connection, today) if unjudged else 0
    now = registry.clock()
    pause_over = now - last.at >= rules.pause_hours * 3600
    arrived = shared is not None and shared.version != last.global_model
    # A global model that came before the site had enough days for the gate is tried again as they come in.
    more_days = days > last.days and (pause_over or days >= 2 * last.days)
    if request == last.request and not (
        rules.train and (arrived or more_days or (pause_over and (grown or changed_labels >= rules.new_labels)))
    ):
        return None
    untried = shared.version if shared and (arrived or unjudged) else None
    # Every training starts afresh from a model that the trainer did not make. So mistakes do not build up, a label
    # that was undone leaves no trace, and the held-out people have never been trained on.
    leading = next(entry for entry in entries if entry.state in ("shadow", "active"))
    training = TrainingRecord(now, newest, request, untried or last.global_model, day=today, days=days)
    start = untried or leading.base or leading.version
    starters = [entry.version for entry in entries if entry.layer == "starter"]
    return Job("train", starters[0] if start in starters else start, training)


def count_recent_days(connection: sa.Connection, today: int) -> int:
    """Count, up to a limit, the days whose people had a baseline, in the last half year of scores up to `today`."""
    latest = connection.scalar(sa.select(sa.func.max(scores.c.day)).where(scores.c.day <= today)) or 0
    recent = sa.select(scores.c.day).where(scores.c.day.between(latest - _RECENT_DATES + 1, latest), ~scores.c.learning)
    return connection.scalar(sa.select(sa.func.count()).select_from(recent.limit(_MOST_COUNTED).subquery())) or 0


def _has_history(connection: sa.Connection, today: int) -> bool:
    lately = sa.select(scores.c.day).where(scores.c.day.between(today - HORIZON_DAYS, today))
    if connection.scalar(lately.offset(_FEWEST_DAYS).limit(1)) is None:
        return False
    return bool(today - connection.execute(lately.order_by(scores.c.day).limit(1)).scalar_one() >= _FEWEST_DATES)
