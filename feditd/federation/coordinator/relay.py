"""The middle tier: a relay adds up a group of sites and joins as one. It holds no group key and keeps no state."""

from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.protocol.links import Link, Member, ask
from feditd.federation.protocol.messages import Call, Census, Reply, Train, Update
from feditd.federation.protocol.terms import Charter

_SHARE_OF_DEADLINE = 0.8  # the rest is for adding up and sending


class Relay:
    def __init__(self, charter: Charter, link: Link) -> None:
        self._aggregation = Aggregation(charter)
        self._link = link
        self._keys: dict[str, str] = {}

    def answer(self, call: Call) -> list[Reply]:
        if isinstance(call.request, Census):
            self._keys = {site: key for site, key in call.request.members.items() if site in call.sites}
            self._link.admit(self._keys)
        members = {site: Member(key) for site, key in self._keys.items() if site in call.sites}
        replies = ask(self._link, members, call.request, members, call.deadline_s * _SHARE_OF_DEADLINE)
        if not isinstance(call.request, Train):
            return replies
        updates, refusals = self._aggregation.check_updates(call.request, replies, self._keys)
        if not updates:
            return [*refusals]
        total = self._aggregation.add(call.request, updates)
        return [*refusals, Update(updates[0].site, total.receipts, total.payload)]
