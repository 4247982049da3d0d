"""What a service can learn in a federation, and what it does with each global model. This imports torch."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from feditd.alerts.labels import current_labels
from feditd.detector.examples import Examples
from feditd.detector.model import Model, Weights
from feditd.detector.network import Network
from feditd.errors import InputError
from feditd.federation.client import Outline, Task
from feditd.federation.days import DayTask, Learner
from feditd.federation.seat import Offered
from feditd.federation.terms import Terms
from feditd.learning.gathering import gather_site
from feditd.service.runtime import Runtime
from feditd.site import Site

# What a candidate's state says of the global model that it came from. The first that any candidate is in counts.
_ADOPTIONS = {
    "active": "adopted",
    "retired": "adopted",
    "shadow": "pending",
    "waiting": "pending",
    "rolled back": "rolled back",
    "refused": "refused",
}


class Part(Protocol):
    """A site's part in a task."""

    @property
    def task(self) -> Task: ...

    def offer(self, weights: Weights, number: int) -> Offered:
        """Hand a round's global model to the site's gate. Doing so twice does no harm."""

    def adoptions(self, models: list[str]) -> dict[str, str]:
        """What has become of global models since they were offered."""


class Kind(NamedTuple):
    terms: Terms  # the usual ones
    outline: Callable[[Site], Outline]
    part: Callable[[Runtime], Part]


class _Days:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.task = DayTask(_starter(runtime.site), self._count_labels, self._gather)

    def offer(self, weights: Weights, number: int) -> Offered:
        """The trainer personalises the latest global model, threshold and all, before anything is scored with it."""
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
            return int((current_labels(connection)["verdict"] != "unsure").sum())

    def _gather(self) -> Examples:
        return gather_site(self._runtime.shards, self._runtime.clock())


def _starter(site: Site) -> Learner:
    return Learner(Network.of(Model.load(), site.model))


_KINDS = {"days": Kind(Terms(), _starter, _Days)}


def choose_task(name: str) -> Kind:
    if name not in _KINDS:
        raise InputError(f"unknown task {name!r}; choose from {', '.join(_KINDS)}")
    return _KINDS[name]
