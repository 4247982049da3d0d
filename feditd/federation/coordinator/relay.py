"""The middle tier: a relay adds up a group of sites and joins as one. It holds no group key and keeps no state."""

from feditd.federation.aggregation.aggregation import Aggregation
from feditd.federation.protocol.links import Link, Member, ask
from feditd.federation.protocol.messages import Call, Census, MaskUpdate, Reply, Train, Update
from feditd.federation.protocol.terms import Charter

_SHARE_OF_DEADLINE = 0.8  # the rest is for adding up and sending


class Relay:
    def __init__(self, charter: Charter, link: Link) -> None:
        self._charter = charter
        self._link = link
        self._keys: dict[str, str] = {}

    def answer(self, call: Call) -> list[Reply]:
        if isinstance(call.request, Census):
            self._keys = {site: key for site, key in call.request.members.items() if site in call.sites}
            self._link.admit(self._keys)
        members = {site: Member(key) for site, key in self._keys.items() if site in call.sites}
        replies = ask(self._link, members, call.request, members, call.deadline_s * _SHARE_OF_DEADLINE)
        # Under masks the sites answer `Train` with their keys, and send their updates at a later step.
        summed = MaskUpdate if self._charter.terms.encryption == "secagg" else Train
        if not isinstance(request := call.request, MaskUpdate | Train) or type(request) is not summed:
            return replies
        train = request.train if isinstance(request, MaskUpdate) else request
        aggregation = Aggregation(self._charter, train, self._keys)
        updates, refusals = aggregation.check_updates(replies)
        if not updates:
            return [*refusals]
        total = aggregation.add(updates)
        return [*refusals, Update(updates[0].site, total.receipts, total.payload)]
