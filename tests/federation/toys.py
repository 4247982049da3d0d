"""A task with no model behind it, so that the protocol can be tested quickly."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from feditd.config.federation import FederationSettings
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.state import CoordinatorState, Schedule
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Member
from feditd.federation.protocol.terms import Terms
from feditd.federation.simulation.rounds import Simulation
from feditd.federation.site.client import Client
from feditd.federation.site.state import ClientState

SIZE = 300


@dataclass
class Toy:
    """Each round it moves every weight by its own fixed amount."""

    step: np.ndarray
    count: int = 1000
    identity: dict = field(default_factory=lambda: {"backbone": "tiny", "vocabulary": "1"})
    origin: float = 0
    momentum: float = 0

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


def membership(simulation, name, task, memory=None, log=None, upgrades=None, **settings):
    """Start a site, or start it again."""
    key = simulation.keys.setdefault(name, SiteKey(name.encode()))
    simulation.members.setdefault(name, Member(key.public))
    settings = FederationSettings(**{"peers": {n: k.public for n, k in simulation.keys.items()}} | settings)
    remember = (lambda memory, entry: log.append(entry)) if log is not None else lambda *_: None
    stored = msgspec.msgpack.decode(messages.encode(memory or ClientState()), type=ClientState)
    site = Client(name, key, simulation.charter, task, settings, stored, remember, 0, upgrades)
    simulation.link.nodes[name] = site.answer
    return site


def back_up(simulation):
    return msgspec.json.encode(simulation.coordinator.state), dict(simulation.members)


def restore(simulation, backup):
    state, members = msgspec.json.decode(backup[0], type=CoordinatorState), dict(backup[1])
    simulation.members = members
    simulation.coordinator = Coordinator(
        simulation.charter, Schedule(), simulation.link, lambda: members, state, lambda _: None, revoke=members.pop
    )
    return state


def ask(site, request):
    return site.answer(messages.Call(request, [], 1))[0]


def overhear(simulation):
    """Return a list to which every request and reply is added."""
    seen = []
    for name in simulation.link.nodes:
        tamper(simulation, name, request=lambda r: seen.append(r) or r, reply=lambda r: seen.append(r) or r)
    return seen


def tamper(simulation, site, *, request=lambda r: r, reply=lambda r: r):
    """Change what a site is asked, or what it answers."""
    honest = simulation.link.nodes[site]
    simulation.link.nodes[site] = lambda call: [
        reply(r) for r in honest(type(call)(request(call.request), call.sites, call.deadline_s))
    ]
