"""How a coordinator or a relay sends requests to its sites, over any transport."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Protocol

import msgspec

from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Call, ProtocolError, Refusal, Reply, Request


class Member(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    via: str | None = None  # the relay that a site connects to
    address: str | None = None  # where a relay listens; a site has none


Answer = Callable[[Call], list[Reply]]


class Link(Protocol):
    def admit(self, keys: Mapping[str, str]) -> None:
        """Let the nodes with these names and site keys connect, and no others."""

    def exchange(self, calls: Mapping[str, bytes], deadline_s: float) -> dict[str, bytes]:
        """Send each connected node its call, and return the answers that came in time."""


def ask(
    link: Link, members: Mapping[str, Member], request: Request, sites: Collection[str], deadline_s: float
) -> list[Reply]:
    """Send a request to sites, with one call for each relay. A node's replies for other nodes' sites are dropped."""
    behind: dict[str, list[str]] = defaultdict(list)
    if isinstance(request, messages.Census):  # a relay must also learn that its last site was revoked
        behind |= {name: [] for name, member in members.items() if member.address}
    for site in sites:
        behind[members[site].via or site].append(site)
    calls = {}
    for node, group in behind.items():
        own = request.only_for(group) if isinstance(request, messages.MaskUpdate) else request
        calls[node] = messages.encode(Call(own, group, deadline_s))
    replies: dict[str, Reply] = {}
    for node, content in sorted(link.exchange(calls, deadline_s).items()):
        try:
            replies |= {reply.site: reply for reply in messages.decode_replies(content) if reply.site in behind[node]}
        except ProtocolError as error:
            replies |= {site: Refusal.of(site, error) for site in behind[node]}
    return list(replies.values())


def respond(name: str, answer: Answer, content: bytes) -> bytes:
    try:
        return messages.encode(answer(messages.decode_call(content)))
    except ProtocolError as error:
        return messages.encode([Refusal.of(name, error)])
