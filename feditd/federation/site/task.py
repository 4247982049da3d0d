"""The task of scoring people's days."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from feditd.detector.model.model import Weights
from feditd.detector.model.network import Network
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Penalty, Recipe, fit
from feditd.detector.training.simulated import replay_set
from feditd.federation.protocol.messages import ProtocolError
from feditd.federation.protocol.terms import Terms

TASK = "days"
RECIPE = Recipe(batch=64, noise=0.14)


class Learner:
    """One network, which simulated sites may share. Each call to `train` starts from the weights given."""

    def __init__(self, network: Network, recipe: Recipe = RECIPE, frozen: str | None = "lora_A") -> None:
        """Arrays with `frozen` in their name stay the starter's.

        With LoRA's A shared and fixed, the mean of the sites' B is exactly the mean of their changes to the backbone.
        """
        self.network = network
        self._recipe = recipe
        self._whole = network.weights()
        self._start = {name: part for name, part in self._whole.items() if not frozen or frozen not in name}
        spec = network.spec
        self.identity = {
            "backbone": network.backbone_fingerprint,
            "method": f"{spec.encoding}, {spec.tuning}, rank {spec.rank}",
            # The network's and not this release's, so that a site stays in its federation when behaviours are added.
            "vocabulary": str(network.vocabulary),
        }

    def start(self) -> Weights:
        return self._start

    def load(self, weights: Weights) -> Network:
        self.network.assign(self._whole | weights)
        return self.network

    def train(self, weights: Weights, examples: Examples, terms: Terms, seed: int) -> Weights:
        parts = self.load(weights).trainable()
        fixed = [part for name, part in parts.items() if name not in weights]
        # A site that has seen no attack would otherwise train the model to flag nothing.
        sets = [examples] if examples.malicious.any() else [examples, replay_set()]
        try:
            for part in fixed:
                part.requires_grad_(False)
            penalty = _proximal(self.network, terms.proximal) if terms.proximal else None
            fit(self.network, sets, replace(self._recipe, steps=terms.steps), seed, penalty)
            return self.network.weights()
        finally:
            for part in fixed:
                part.requires_grad_(True)


@dataclass(frozen=True)
class DayTask:
    learner: Learner
    count_labels: Callable[[], int]
    gather: Callable[[], Examples]

    @property
    def identity(self) -> dict[str, str]:
        return self.learner.identity

    def start(self) -> Weights:
        return self.learner.start()

    def examples(self) -> int:
        return self.count_labels()

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights:
        if not len(examples := self.gather()):
            raise ProtocolError("its labelled days are no longer kept")
        return self.learner.train(weights, examples, terms, seed)


def _proximal(network: Network, mu: float) -> Penalty:
    """FedProx: a penalty on the distance from the global model, so that sites diverge less within a round."""
    pairs = [(part, part.detach().clone()) for part in network.trainable().values()]
    return lambda: mu / 2 * torch.stack([(part - anchor).square().sum() for part, anchor in pairs]).sum()
