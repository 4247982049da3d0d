"""What a coordinator that was restored from an older copy learns from its sites. It takes no one site's word."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from feditd.federation.coordinator.sites import Sites
from feditd.federation.coordinator.state import CoordinatorState
from feditd.federation.crypto.endorsements import WITNESSES, is_endorsed, with_endorsements
from feditd.federation.protocol import messages
from feditd.federation.protocol.messages import Hello, ModelCheckpoint
from feditd.federation.protocol.terms import Charter


def newer_checkpoint(
    state: CoordinatorState, hellos: Mapping[str, Hello], sites: Sites, charter: Charter
) -> ModelCheckpoint | None:
    """Return the most advanced of the sites' models that is ahead of the coordinator's, and endorsed."""
    claims = defaultdict(list)
    for site, hello in hellos.items():
        if (hello.depth, hello.round) > state.model.progress:
            claims[(hello.depth, hello.round), hello.model].append(site)
    for (progress, _), holders in sorted(claims.items(), reverse=True):
        if (checkpoint := recall(holders, sites, charter)) and checkpoint.progress == progress:
            return checkpoint
    return None


def recall(holders: Collection[str], sites: Sites, charter: Charter) -> ModelCheckpoint | None:
    """Ask sites for their model, one after another, until present members have endorsed one."""
    signatures: dict[bytes, dict[str, bytes]] = defaultdict(dict)
    for site in sites.shuffled(holders):
        for reply in sites.answers(messages.Recall(), [site], messages.Recalled).values():
            offered = with_endorsements(reply.checkpoint, reply.checkpoint.endorsements, sites.keys, charter)
            if hashlib.sha256(offered.sealed).digest() == offered.digest:
                known = signatures[messages.encode(offered.heading)]
                known |= offered.endorsements
                if is_endorsed(merged := replace(offered, endorsements=known), sites.keys, charter):
                    return merged
    return None


def has_unknown_key(state: CoordinatorState, hello: Hello) -> bool:
    other = bool(state.grant and hello.key and hello.key != state.grant.commitment)
    return hello.epoch > state.epoch or (hello.epoch == state.epoch and other)


def newer_key_holders(state: CoordinatorState, hellos: Mapping[str, Hello]) -> list[Hello]:
    """Return the sites that hold one group key that the coordinator does not know, if they are half of all it knows."""
    claims = defaultdict(list)
    for hello in hellos.values():
        if hello.key and has_unknown_key(state, hello):
            claims[hello.epoch, hello.key, tuple(hello.holders)].append(hello)
    most: list[Hello] = max(claims.values(), key=len, default=[])
    return most if len(most) >= max(WITNESSES, len(state.sites) / 2) else []


def next_round(state: CoordinatorState, hellos: Mapping[str, Hello]) -> int:
    """Return a number above the coordinator's own, and above any that two sites have used."""
    used = sorted((hello.contributed for hello in hellos.values()), reverse=True)[WITNESSES - 1 : WITNESSES]
    return max([state.model.round, *used, *(outcome.round for outcome in state.rounds[-1:])]) + 1
