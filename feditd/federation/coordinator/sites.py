"""The coordinator's view of its sites: who they are, and how they are asked."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from feditd.federation.coordinator.state import Schedule
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Link, Member, ask
from feditd.federation.protocol.messages import Reply, Request

Kind = TypeVar("Kind", bound=Reply)

_QUICK_DEADLINE_S = 60


@dataclass
class Sites:
    link: Link
    schedule: Schedule
    read_members: Callable[[], Mapping[str, Member]]
    random: random.Random
    members: Mapping[str, Member] = field(default_factory=dict)

    def admit(self) -> None:
        self.members = self.read_members()
        self.link.admit({name: member.key for name, member in self.members.items() if not member.via})

    @property
    def keys(self) -> dict[str, str]:
        """Of the members that are sites, and not relays."""
        return {name: member.key for name, member in self.members.items() if not member.address}

    def ask(self, request: Request, sites: Collection[str]) -> list[Reply]:
        deadline_s = self.schedule.deadline_s
        if isinstance(request, messages.Census | messages.SiteNotice | messages.Ended):
            deadline_s = min(deadline_s, _QUICK_DEADLINE_S)
        return ask(self.link, self.members, request, sites, deadline_s)

    def answers(self, request: Request, sites: Collection[str], kind: type[Kind]) -> dict[str, Kind]:
        return {reply.site: reply for reply in self.ask(request, sites) if isinstance(reply, kind)}

    def shuffled(self, sites: Collection[str]) -> list[str]:
        return self.random.sample(sorted(sites), len(sites))
