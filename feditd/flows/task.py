"""The flow model as a federation's task."""

import hashlib
from collections.abc import Callable, Sequence

import polars as pl

from feditd.detector.model.model import Weights
from feditd.federation.protocol.terms import Terms
from feditd.federation.simulation.rounds import Simulation, agree
from feditd.flows.model.examples import FlowExamples
from feditd.flows.model.scaling import SCALING_VERSION
from feditd.flows.model.selection import importances, most_important
from feditd.flows.model.train import ROUNDS, Learner, steps_for

CLIP = 16


class FlowTask:
    """One site's part. Sites whose features or scaling differ are refused by the federation."""

    def __init__(self, examples: FlowExamples, rounds: int = ROUNDS, seed: int = 0) -> None:
        names = hashlib.sha256(",".join(examples.features).encode()).hexdigest()[:12]
        self.identity = {"features": f"{len(examples.features)} ({names})", "scaling": str(SCALING_VERSION)}
        self._learner = Learner(examples, rounds)
        self._count = len(examples)
        self._seed = seed

    @staticmethod
    def blank(features: tuple[str, ...]) -> "FlowTask":
        """The task without any flows, which is all that a coordinator needs for its charter."""
        columns = pl.Schema({"kind": pl.String} | dict.fromkeys(features, pl.Float32))
        return FlowTask(FlowExamples(columns.to_frame(), features))

    def start(self) -> Weights:
        return self._learner.start(self._seed)

    def examples(self) -> int:
        return self._count

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights:
        return self._learner.train_round(weights, terms.steps, seed, terms.proximal)


def federate(
    sites: Sequence[FlowExamples],
    rounds: int = ROUNDS,
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    encrypted: bool = True,
) -> Weights:
    """Train among simulated sites, through the clients, coordinator and aggregation of a real federation."""
    sizes = [len(site) for site in sites]
    terms = Terms(
        encryption="ckks" if encrypted else "none",
        cohort=min(len(sites), 3),
        cap=max(sizes),
        clip=CLIP,
        steps=steps_for(sum(sizes) // len(sites)),
    )
    return Simulation("flows", [FlowTask(site, rounds, seed) for site in sites], terms, seed).run(rounds, progress)


def select_features(sites: Sequence[FlowExamples], count: int, seed: int = 0) -> tuple[str, ...]:
    """Each site grows its own trees. Only the mean of their importances is seen, from one encrypted round."""
    own = [{"importances": importances(site, seed)} for site in sites]
    mean = agree(own, [len(site) for site in sites], bound=1) if len(sites) > 1 else own[0]
    return most_important(sites[0].features, mean["importances"], count)
