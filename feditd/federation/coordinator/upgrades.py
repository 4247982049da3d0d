"""When a federation moves to a newer protocol or vocabulary: once every holder of the group key can."""

from collections import Counter

from msgspec.structs import replace

from feditd.federation.coordinator.state import CoordinatorState
from feditd.federation.protocol.messages import PROTOCOL, Hello, Train
from feditd.federation.protocol.terms import Charter


def plan_round(state: CoordinatorState, number: int) -> Train:
    """Return the request to train, in the newest protocol and vocabulary that every holder had when last seen."""
    model, holders = state.model, [state.sites[site] for site in state.holders if site in state.sites]
    train = Train(number, state.epoch, model.digest, state.grant.public if state.grant else b"")
    if not model.depth and any(site.protocol < PROTOCOL for site in holders):
        return train
    offers = Counter(offer for site in holders for offer in site.sizes.items())
    vocabulary = max([model.vocabulary, *(offered for (offered, _), count in offers.items() if count == len(holders))])
    size = next((size for (offered, size), _ in offers.most_common() if offered == vocabulary), 0)
    return replace(train, depth=model.depth + 1, vocabulary=vocabulary, size=size)


def reason_to_refuse(state: CoordinatorState, charter: Charter, hello: Hello) -> str | None:
    for part, ours in charter.identity.items():
        if (theirs := hello.identity.get(part)) != ours:
            if hello.wants_starter:
                return "waiting: two upgraded sites in its federation.peers must connect, to hand it the starter"
            return f"refused: its {part} is {theirs!r}, and the federation's is {ours!r}"
    if hello.charter != charter.digest:
        return "refused: it joined under other terms"
    lacks_vocabulary = state.model.vocabulary and state.model.vocabulary not in hello.sizes
    lacks_protocol = hello.protocol < PROTOCOL and (state.model.depth or charter.terms.encryption == "secagg")
    if lacks_vocabulary or lacks_protocol:
        return "refused: the federation has moved on to a newer release; upgrade feditd"
    return None


def upgrade_remarks(state: CoordinatorState) -> dict[str, str]:
    """Name the holders whose release keeps the federation from moving on."""
    releases = {
        site: (status.protocol, max(status.sizes, default=0))
        for site, status in state.sites.items()
        if site in state.holders
    }
    newest = max(releases.values(), default=None)
    remark = "the federation moves to a newer release once this site has upgraded"
    return {site: remark for site, release in releases.items() if release != newest}
