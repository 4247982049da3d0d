"""What a service can learn in a federation, and what it does with each global model. This imports torch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import polars as pl

from feditd.alerts.findings.labels import current_labels
from feditd.config import Site
from feditd.detector.model.model import Model, Weights
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import HELD_OUT, Examples
from feditd.detector.training.personalise import training_examples
from feditd.errors import InputError
from feditd.federation.protocol.terms import Terms
from feditd.federation.site.client import Outline, Task, describe_outline
from feditd.federation.site.membership import Membership, Offered
from feditd.federation.site.task import TASK, DayTask, Learner
from feditd.flows.model.features import FEATURE_SETS
from feditd.flows.task import CLIP, FlowParticipant, FlowTask
from feditd.learning.examples import gather_site
from feditd.service.runtime import Runtime
from feditd.stream.identity.teams import Teams

# A candidate's state, and the adoption of the global model that it was trained from. The first match wins.
_ADOPTIONS = {
    "active": "adopted",
    "retired": "adopted",
    "shadow": "pending",
    "waiting": "pending",
    "rolled back": "rolled back",
    "refused": "refused",
}


class Part(Protocol):
    """A site's side of a task: its training, and what it does with global models."""

    @property
    def task(self) -> Task: ...

    def offer(self, weights: Weights, number: int) -> Offered:
        """Hand a round's global model to the site's gate. Doing so twice does no harm."""

    def adoptions(self, models: list[str]) -> dict[str, str]:
        """What has become of global models since they were offered."""


class TaskKind(NamedTuple):
    terms: Terms  # the defaults
    outline: Callable[[Site], Outline]
    part: Callable[[Runtime], Part]


class _Days:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._membership = Membership(runtime.database, runtime.keys, runtime.clock, TASK)
        self._tasks = {Model.load().version: self._task_from(Model.load())}

    @property
    def task(self) -> DayTask:
        """A federation stays on the starter that it began with, which the registry keeps through upgrades."""
        registry, invitation = self._runtime.registry, self._membership.invitation()
        earlier = [entry.version for entry in registry.entries() if entry.layer == "starter"]
        for version in [*self._tasks, *earlier] if invitation else ():
            if version not in self._tasks:
                self._tasks[version] = self._task_from(registry.load(version))
            if invitation and describe_outline(self._tasks[version]) == invitation.charter.identity:
                return self._tasks[version]
        return next(iter(self._tasks.values()))

    def _task_from(self, starter: Model) -> DayTask:
        return DayTask(Learner(Network.of(starter, self._runtime.site.model)), self._count_labels, self._gather)

    def offer(self, weights: Weights, number: int) -> Offered:
        """The trainer personalises the latest global model and sets its threshold before anything is scored with it."""
        network, origin = self.task.learner.load(weights), f"round {number}"
        model = network.model("global", Model.load().card.threshold, f"the federation's sites, up to {origin}")
        self._runtime.registry.store(model, origin)
        return Offered(model.version, "pending")

    def adoptions(self, models: list[str]) -> dict[str, str]:
        entries = self._runtime.registry.entries()
        latest = next((entry.version for entry in entries if entry.layer == "global"), None)
        found = {}
        for model in models:
            states = {entry.state for entry in entries if entry.base == model}
            untried = "pending" if model == latest else "skipped"
            found[model] = next((adoption for state, adoption in _ADOPTIONS.items() if state in states), untried)
        return found

    def _count_labels(self) -> int:
        with self._runtime.database.read() as connection:
            return current_labels(connection).filter(pl.col("verdict") != "unsure", ~HELD_OUT).height

    def _gather(self) -> Examples:
        """The held-out people are excluded, so that the gate never tests a model on its own training data."""
        runtime, registry = self._runtime, self._runtime.registry
        current = registry.load(version) if (version := registry.active_version()) else Model.load()
        site = gather_site(runtime.shards, runtime.clock(), teams=Teams(runtime.identities))
        return training_examples(Scorer(current, runtime.site.model), site.where(~HELD_OUT))


def _flows(runtime: Runtime) -> Part:
    return FlowParticipant(runtime.site, runtime.database, runtime.clock)


def _starter(site: Site) -> Learner:
    return Learner(Network.of(Model.load(), site.model))


_KINDS = {
    "days": TaskKind(Terms(), _starter, _Days),
    "flows": TaskKind(
        Terms(clip=CLIP, cap=50_000, steps=80), lambda site: FlowTask.blank(FEATURE_SETS[site.flows.features]), _flows
    ),
}


def choose_task(name: str) -> TaskKind:
    if name not in _KINDS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(_KINDS)}")
    return _KINDS[name]
