"""What the protocol needs of the model that a federation learns."""

import hashlib
import secrets
from typing import Protocol

from feditd.detector.model.model import Weights
from feditd.federation.aggregation.updates import flatten
from feditd.federation.protocol.terms import Charter, Terms


class Outline(Protocol):
    """The structure and initial weights of the federated model."""

    @property
    def identity(self) -> dict[str, str]:
        """Sites that differ in any entry cannot average their models."""

    def start(self) -> Weights:
        """The arrays that are federated, as they are at every site before the first round."""


class Task(Outline, Protocol):
    """The federated model, with one site's data to train it on."""

    @property
    def momentum(self) -> float:
        """The share of the last round's change that the site adds to its update."""

    def examples(self) -> int:
        """The number of training examples. A site with none still receives the model."""

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights: ...


class Upgrades(Protocol):
    """How a task outlives releases. Vocabulary 0 is the charter's."""

    def sizes(self) -> dict[int, int]:
        """The size of an update in each later vocabulary that this release can train."""

    def task_in(self, vocabulary: int) -> Task: ...

    def extend(self, weights: Weights, vocabulary: int, target: int) -> Weights:
        """Return the same model in the shapes of a later vocabulary. Every site must get the same numbers."""

    def starter(self) -> bytes:
        """The federation's starter, with the arrays that no round changes."""

    def can_take_starter(self) -> bool:
        """Whether the starter is all that this site lacks."""

    def take_starter(self, content: bytes) -> Task:
        """Use what `starter` gave at another site. Raises `ProtocolError` unless it is the charter's."""


def create_charter(task: str, outline: Outline, terms: Terms) -> Charter:
    """Return the charter of a new federation."""
    identity, size = describe_outline(outline), len(flatten(outline.start()))
    return Charter(id=secrets.token_hex(8), task=task, identity=identity, size=size, terms=terms)


def describe_outline(outline: Outline) -> dict[str, str]:
    return {**outline.identity, "starter": hashlib.sha256(flatten(outline.start()).tobytes()).hexdigest()[:12]}
