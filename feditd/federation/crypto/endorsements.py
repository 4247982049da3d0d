"""Sites sign the models that they hold, so that no one member can pass one off, even with the coordinator."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from feditd.federation.crypto.site_keys import SiteKey, is_signed
from feditd.federation.protocol.messages import Endorsement, ModelCheckpoint, ProtocolError, StarterCopy
from feditd.federation.protocol.terms import Charter

WITNESSES = 2  # one more than the members that may work with the coordinator
_MOST_KEPT = 5


def endorse(checkpoint: ModelCheckpoint, name: str, key: SiteKey, charter: Charter) -> bytes:
    return key.sign(_statement(checkpoint, name, b""), charter.digest).signature


def with_endorsements(
    checkpoint: ModelCheckpoint, signatures: Mapping[str, bytes], keys: Mapping[str, str], charter: Charter
) -> ModelCheckpoint:
    """Return the checkpoint with a few of these signatures, all of them valid, in place of its own."""
    valid: dict[str, bytes] = {}
    for site, signature in signatures.items():
        if len(valid) < _MOST_KEPT and is_signed(_statement(checkpoint, site, signature), keys, charter.digest):
            valid[site] = signature
    return replace(checkpoint, endorsements=valid)


def is_endorsed(checkpoint: ModelCheckpoint, keys: Mapping[str, str], charter: Charter) -> bool:
    """Keys are counted and not names, since a site file may list one key under two."""
    signers = with_endorsements(checkpoint, checkpoint.endorsements, keys, charter).endorsements
    return len({keys[site] for site in signers}) >= WITNESSES


def witnessed_starter(copies: Sequence[StarterCopy], keys: Mapping[str, str], charter: Charter) -> bytes:
    signers = defaultdict(set)
    for copy in copies:
        if is_signed(copy, keys, charter.digest):
            signers[copy.content].add(keys[copy.site])
            if len(signers[copy.content]) >= WITNESSES:
                return copy.content
    raise ProtocolError("the starter is not signed by two sites in federation.peers")


def _statement(checkpoint: ModelCheckpoint, site: str, signature: bytes) -> Endorsement:
    return Endorsement(site, checkpoint.heading, signature)
