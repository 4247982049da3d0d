"""A whole federation in one process: the real clients and coordinator, with calls in place of the network."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from feditd.config.federation import FederationSettings
from feditd.detector.model.model import Weights
from feditd.errors import InputError
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.state import CoordinatorState, Outcome, Schedule
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.protocol.links import Answer, Member, respond
from feditd.federation.protocol.terms import MOST_SITES_IN_A_ROUND, Terms
from feditd.federation.site.client import Client
from feditd.federation.site.outline import Task, create_charter
from feditd.federation.site.state import ClientState


@dataclass
class LocalLink:
    nodes: dict[str, Answer] = field(default_factory=dict)
    admitted: Mapping[str, str] = field(default_factory=dict)
    traffic: int = 0  # bytes, both ways

    def admit(self, keys: Mapping[str, str]) -> None:
        self.admitted = keys

    def exchange(self, calls: Mapping[str, bytes], deadline_s: float) -> dict[str, bytes]:
        connected = [node for node in sorted(calls) if node in self.nodes and node in self.admitted]
        answers = {node: respond(node, self.nodes[node], calls[node]) for node in connected}
        self.traffic += sum(len(calls[node]) + len(answer) for node, answer in answers.items())
        return answers


class Simulation:
    def __init__(
        self, task: str, sites: Sequence[Task], terms: Terms, seed: int = 0, sample: int = MOST_SITES_IN_A_ROUND
    ) -> None:
        """Without noise, the same sites, terms and seed give the same model. No site has a privacy budget."""
        self.charter = create_charter(task, sites[0], terms)
        self.keys = {f"site-{number + 1}": SiteKey(secrets.token_bytes(32)) for number in range(len(sites))}
        self.members = {name: Member(key.public) for name, key in self.keys.items()}
        settings = FederationSettings(peers={name: key.public for name, key in self.keys.items()}, epsilon=1e300)
        self.clients = [
            Client(name, key, self.charter, site, settings, ClientState(), lambda *_: None, seed * len(sites) + number)
            for number, ((name, key), site) in enumerate(zip(self.keys.items(), sites, strict=True))
        ]
        self.link = LocalLink({client.name: client.answer for client in self.clients})
        self.coordinator = Coordinator(
            self.charter, Schedule(sample), self.link, lambda: self.members, CoordinatorState(), lambda _: None, seed
        )

    @property
    def traffic(self) -> int:
        """The bytes of every message so far, in both directions."""
        return self.link.traffic

    def hold_round(self) -> Outcome:
        return self.coordinator.hold_round(self.coordinator.poll_sites())

    def run(self, rounds: int, progress: Callable[[int, int], None] = lambda done, total: None) -> Weights:
        """Hold more rounds and return the global model. Raises `InputError` if one of them fails."""
        for done in range(1, rounds + 1):
            if (outcome := self.hold_round()).failure:
                causes = [f"{site}: {reason}" for site, reason in outcome.refusals.items()]
                raise InputError("; ".join([f"round {outcome.round} failed: {outcome.failure}", *causes[:1]]))
            progress(done, rounds)
        return max(self.clients, key=lambda client: client.state.round).weights


@dataclass
class _Statistics:
    values: Weights
    count: int
    identity: dict[str, str] = field(default_factory=dict)
    momentum: float = 0

    def start(self) -> Weights:
        return {name: np.zeros_like(values, np.float32) for name, values in self.values.items()}

    def examples(self) -> int:
        return self.count

    def train(self, weights: Weights, terms: Terms, seed: int) -> Weights:
        return self.values


def agree(statistics: Sequence[Weights], counts: Sequence[int], bound: float) -> Weights:
    """Return the weighted mean of the sites' statistics, from one encrypted round. None may be longer than `bound`."""
    sites = [_Statistics(values, count) for values, count in zip(statistics, counts, strict=True)]
    return Simulation("statistics", sites, Terms(cohort=2, cap=max(counts), clip=bound)).run(1)
