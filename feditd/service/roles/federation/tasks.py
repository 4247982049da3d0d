"""What a service can learn in a federation, and what it does with each global model. This imports torch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import polars as pl

from feditd.alerts.findings.labels import current_labels
from feditd.config import Site
from feditd.dates import day_at
from feditd.detector.model.model import Model, Weights
from feditd.detector.model.network import Network
from feditd.detector.scoring.scorer import Scorer
from feditd.detector.training.examples import HELD_OUT, Examples
from feditd.errors import InputError
from feditd.federation.protocol.terms import Charter, Terms
from feditd.federation.site.examples import count_examples, round_examples
from feditd.federation.site.membership import Offered
from feditd.federation.site.outline import Outline, Task, Upgrades
from feditd.federation.site.rounds import Adoption
from feditd.federation.site.task import DayTask, Learner
from feditd.flows.model.features import FEATURE_SETS
from feditd.flows.task import CLIP, FlowParticipant, FlowTask
from feditd.learning.adoption import adoption_of
from feditd.learning.examples import gather_for_round
from feditd.learning.jobs import count_recent_days
from feditd.service.roles.federation.starters import Starters
from feditd.service.runtime import Runtime
from feditd.service.web.auth.credentials import hidden_from_anyone
from feditd.stream.identity.teams import Teams


class Part(Protocol):
    """A site's side of a task: its training, and what it does with global models."""

    @property
    def task(self) -> Task: ...

    def follow(self, charter: Charter) -> Upgrades | None:
        """Make `task` the one that this federation began with, if the site can. Called at each connection."""

    def offer(self, weights: Weights, number: int, vocabulary: int = 0) -> Offered:
        """Hand a round's global model to the site's gate. Doing so twice does no harm."""

    def adoptions(self, models: list[str]) -> dict[str, Adoption]:
        """What has become of global models since they were offered."""


class TaskKind(NamedTuple):
    terms: Terms  # the defaults
    outline: Callable[[Site], Outline]
    part: Callable[[Runtime], Part]


class _Days:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._starters = Starters(runtime, self._task_from)

    @property
    def task(self) -> DayTask:
        return self._starters.task_in(0)

    def follow(self, charter: Charter) -> Upgrades:
        self._starters.look_for(charter.identity)
        return self._starters

    def _task_from(self, network: Network) -> DayTask:
        return DayTask(Learner(network), self._count_examples, self._gather)

    def offer(self, weights: Weights, number: int, vocabulary: int = 0) -> Offered:
        """The trainer personalises the latest global model and sets its threshold before anything is scored with it."""
        network, origin = self._starters.task_in(vocabulary).learner.load(weights), f"round {number}"
        model = network.model("global", Model.load().card.threshold, f"the federation's sites, up to {origin}")
        self._runtime.registry.store(model, origin)
        return Offered(model.version, *self.adoptions([model.version])[model.version])

    def adoptions(self, models: list[str]) -> dict[str, Adoption]:
        entries = self._runtime.registry.entries()
        return {model: adoption_of(model, entries, self._runtime.site.learning) for model in models}

    def _count_examples(self) -> int:
        runtime = self._runtime
        with runtime.database.read() as connection:
            labels = current_labels(connection).filter(pl.col("verdict") != "unsure", ~HELD_OUT).height
            return count_examples(labels, count_recent_days(connection, day_at(runtime.clock())))

    def _gather(self, seed: int) -> Examples:
        """The held-out people are excluded, so that the gate never tests a model on its own training data."""
        runtime, registry = self._runtime, self._runtime.registry
        current = registry.load(version) if (version := registry.active_version()) else Model.load()
        wanted = ~HELD_OUT & ~pl.col("person").is_in(list(hidden_from_anyone(runtime)))
        days, histories = gather_for_round(runtime.shards, runtime.clock(), wanted, seed, Teams(runtime.identities))
        return round_examples(days, histories, Scorer(current, runtime.site.model), seed) if len(days) else days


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
