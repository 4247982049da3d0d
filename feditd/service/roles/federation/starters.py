"""A federation keeps the starter that it began with, whichever a release ships, and extends it to new vocabularies."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from feditd.detector.model.migration import extend_weights
from feditd.detector.model.model import Model, Weights
from feditd.detector.model.network import Network
from feditd.errors import InputError
from feditd.federation.aggregation.updates import flatten
from feditd.federation.protocol.messages import ProtocolError
from feditd.federation.site.outline import describe_outline
from feditd.federation.site.task import DayTask
from feditd.service.runtime import Runtime
from feditd.stream.vocabulary.behaviours import VOCABULARY_VERSION


class Starters:
    """The `Upgrades` of the task of days. It begins with this release's starter."""

    def __init__(self, runtime: Runtime, task_from: Callable[[Network], DayTask]) -> None:
        self._wanted: Mapping[str, str] = {}
        self._runtime = runtime
        self._task_from = task_from
        self._starter = Model.load()
        self._tasks = {0: task_from(Network.of(self._starter, runtime.site.model))}

    def look_for(self, identity: Mapping[str, str]) -> None:
        """Use the starter of a charter's identity, if this release ships it or the registry has kept it."""
        self._wanted = identity
        if describe_outline(self._tasks[0]) != identity:
            any(map(self._try, self._known_starters()))

    def sizes(self) -> dict[int, int]:
        later = range(self._starter.card.vocabulary_version + 1, VOCABULARY_VERSION + 1)
        return {vocabulary: len(flatten(self.extend(self._tasks[0].start(), 0, vocabulary))) for vocabulary in later}

    def task_in(self, vocabulary: int) -> DayTask:
        if vocabulary not in self._tasks:
            network = Network(self._starter.card.spec, self._runtime.site.model, vocabulary=vocabulary)
            network.start_from(self._starter)
            self._tasks[vocabulary] = self._task_from(network)
        return self._tasks[vocabulary]

    def extend(self, weights: Weights, vocabulary: int, target: int) -> Weights:
        return extend_weights(weights, vocabulary or self._starter.card.vocabulary_version, target)

    def starter(self) -> bytes:
        """Only numbers: a model's card names a backbone, which no other site may choose for this one."""
        return safetensors.numpy.save(self._starter.weights)

    def can_take_starter(self) -> bool:
        ours, theirs = self._tasks[0].identity, self._wanted
        known = theirs.get("vocabulary") in [str(version + 1) for version in range(VOCABULARY_VERSION)]
        return known and all(ours[part] == theirs.get(part) for part in ("backbone", "method"))

    def take_starter(self, content: bytes) -> DayTask:
        try:
            weights = safetensors.numpy.load(content)
        except (SafetensorError, KeyError):  # the latter for a type that NumPy lacks
            weights = {}
        if self.can_take_starter() and all(w.dtype == np.float32 and np.isfinite(w).all() for w in weights.values()):
            vocabulary = int(self._wanted["vocabulary"])
            if self._try(Model(self._starter.card.model_copy(update={"vocabulary_version": vocabulary}), weights)):
                return self._tasks[0]
        raise ProtocolError("the starter that was handed over is not the federation's")

    def _known_starters(self) -> Iterator[Model]:
        yield Model.load()
        registry = self._runtime.registry
        yield from (registry.load(entry.version) for entry in registry.entries() if entry.layer == "starter")

    def _try(self, starter: Model) -> bool:
        """Use the starter if it is the charter's."""
        try:
            task = self._task_from(Network.of(starter, self._runtime.site.model))
        except InputError:
            return False
        if fits := describe_outline(task) == self._wanted:
            self._starter, self._tasks = starter, {0: task}
        return fits
