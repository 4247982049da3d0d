"""A site's task in each version of the federated model that it knows. Vocabulary 0 is the charter's."""

from feditd.detector.model.model import Weights
from feditd.federation.protocol.messages import ProtocolError
from feditd.federation.protocol.terms import Charter
from feditd.federation.site.outline import Task, Upgrades, describe_outline
from feditd.federation.site.state import ClientState


class Versions:
    def __init__(self, charter: Charter, task: Task, upgrades: Upgrades | None) -> None:
        self._charter = charter
        self._upgrades = upgrades
        self._use(task)

    @property
    def wants_starter(self) -> bool:
        return bool(not self._fits and self._upgrades and self._upgrades.can_take_starter())

    def starter(self) -> bytes:
        if not self._upgrades or not self._fits:
            raise ProtocolError("this site has no starter to give")
        return self._upgrades.starter()

    def take_starter(self, content: bytes) -> None:
        if not self._upgrades or not self.wants_starter:
            raise ProtocolError("this site takes no starter")
        self._use(self._upgrades.take_starter(content))

    def task(self, vocabulary: int = 0) -> Task:
        return self._upgrades.task_in(vocabulary) if vocabulary and self._upgrades else self._task

    def weights(self, state: ClientState, vocabulary: int) -> Weights:
        """Return the site's global model, extended to `vocabulary` if that is later than its own."""
        weights = state.weights(self.task(state.vocabulary).start())
        if self._upgrades and vocabulary != state.vocabulary:
            return self._upgrades.extend(weights, state.vocabulary, vocabulary)
        return weights

    def check(self, state: ClientState, depth: int, vocabulary: int) -> None:
        """Raises `ProtocolError` for a protocol or vocabulary that the site has left behind, or does not know."""
        if not self._fits:
            raise ProtocolError("this site's model is not built as the federation's is")
        if not depth and (state.depth or vocabulary or self._charter.terms.encryption == "secagg"):
            raise ProtocolError("this federation does not go back to release 0.1.0's protocol; upgrade the coordinator")
        if vocabulary < state.vocabulary:
            raise ProtocolError(f"this federation does not go back from vocabulary {state.vocabulary}")
        if {vocabulary, state.vocabulary} - {0, *self.sizes}:
            raise ProtocolError("this site's release lacks the federation's vocabulary; upgrade feditd")

    def _use(self, task: Task) -> None:
        self._task, self.identity = task, describe_outline(task)
        self._fits = self.identity == self._charter.identity
        self.sizes = self._upgrades.sizes() if self._upgrades and self._fits else {}
