"""A task with no model behind it, so that the protocol can be tested quickly."""

from dataclasses import dataclass, field

import numpy as np

from feditd.federation.protocol.terms import Terms
from feditd.federation.simulation.rounds import Simulation

SIZE = 300


@dataclass
class Toy:
    """Each round it moves every weight by its own fixed amount."""

    step: np.ndarray
    count: int = 1000
    identity: dict = field(default_factory=lambda: {"backbone": "tiny", "vocabulary": "1"})
    origin: float = 0

    def start(self):
        return {"w": np.full(len(self.step), self.origin, np.float32)}

    def examples(self):
        return self.count

    def train(self, weights, terms, seed):
        return {"w": weights["w"] + self.step}


def toy(seed, size=SIZE, **fields):
    return Toy(np.random.default_rng(seed).normal(0.05, 0.02, size).astype(np.float32), **fields)


def federation(sites=4, **terms):
    sites = [toy(seed) for seed in range(sites)] if isinstance(sites, int) else sites
    return Simulation("toy", sites, Terms(**terms))


def tamper(simulation, site, *, request=lambda r: r, reply=lambda r: r):
    """Change what a site is asked, or what it answers."""
    honest = simulation.link.nodes[site]
    simulation.link.nodes[site] = lambda call: [
        reply(r) for r in honest(type(call)(request(call.request), call.sites, call.deadline_s))
    ]
