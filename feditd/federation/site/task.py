"""The task of scoring people's days."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from feditd.detector.model.model import Weights
from feditd.detector.model.network import Network
from feditd.detector.training.examples import Examples
from feditd.detector.training.loop import Penalty, Recipe, fit
from feditd.detector.training.simulated import NO_JOB_SEARCH, replay_set
from feditd.federation.protocol.messages import ProtocolError
from feditd.federation.protocol.terms import Terms

TASK = "days"
RECIPE = Recipe(learning_rate=2e-3, noise=0.06)
# Of the site's days, of those with misuse planted, and of simulated ones. The gate tests a model on all three kinds.
SHARES = (0.75, 0.1, 0.15)


class Learner:
    """One network, which simulated sites may share. Each call to `train` starts from the weights given."""

    def __init__(self, network: Network) -> None:
        """LoRA's A matrices stay the starter's.

        With A shared and fixed, the mean of the sites' B is exactly the mean of their changes to the backbone.
        """
        self.network = network
        self._whole = network.weights()
        self._start = {name: part for name, part in self._whole.items() if "lora_A" not in name}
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
        sets, shares = zip(*self._mix(examples), strict=True)
        try:
            for part in fixed:
                part.requires_grad_(False)
            penalty = _proximal(self.network, terms.proximal) if terms.proximal else None
            fit(self.network, sets, replace(RECIPE, steps=terms.steps), seed, penalty, shares=shares)
            return self.network.weights()
        finally:
            for part in fixed:
                part.requires_grad_(True)

    def _mix(self, examples: Examples) -> list[tuple[Examples, float]]:
        """Return the sets to draw from, each with its share."""
        if (
            self.network.spec.encoding != "behaviours"
        ):  # a sequence of events shows no objects, which misuse is planted in
            return [(examples, 1)] if examples.malicious.any() else [(examples, 1), (replay_set(), 1)]
        sets = examples, examples.planted, _simulated()
        return [(days, share) for days, share in zip(sets, SHARES, strict=True) if days]


@dataclass(frozen=True)
class DayTask:
    learner: Learner
    count_examples: Callable[[], int]
    gather: Callable[[int], Examples]  # what `round_examples` makes, given a seed
    momentum: float = 0.6  # sites with unlike insiders agree on only a short step in each round

    @property
    def identity(self) -> dict[str, str]:
        return self.learner.identity

    def start(self) -> Weights:
        return self.learner.start()

    def examples(self) -> int:
        return self.count_examples()

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights:
        if not len(examples := self.gather(seed)):
            raise ProtocolError("its days are no longer kept")
        return self.learner.train(weights, examples, terms, seed)


@functools.cache
def _simulated() -> Examples:
    return replay_set().where(NO_JOB_SEARCH)


def _proximal(network: Network, mu: float) -> Penalty:
    """FedProx: a penalty on the distance from the global model, so that sites diverge less within a round."""
    pairs = [(part, part.detach().clone()) for part in network.trainable().values()]
    return lambda: mu / 2 * torch.stack([(part - anchor).square().sum() for part, anchor in pairs]).sum()
