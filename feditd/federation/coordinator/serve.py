"""The coordinator and the relay as long-running processes."""

import logging
import threading
import time
from contextlib import suppress
from itertools import takewhile

from feditd.errors import InputError, UnavailableError
from feditd.federation.coordinator.coordinator import Coordinator
from feditd.federation.coordinator.relay import Relay
from feditd.federation.coordinator.state import Schedule
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.crypto.certificates import tls_identity
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.flower.superlink import SuperLink
from feditd.federation.flower.supernode import SuperNode
from feditd.federation.protocol.invitations import Invitation, RelayEndpoint
from feditd.retry import Backoff

log = logging.getLogger(__name__)

_RECONNECT_S = 3
_POLL_SITES_S = 15
_RETRY_S = 300


def coordinate(store: CoordinatorStore, schedule: Schedule, every_s: float, listen: str) -> None:
    """Hold a round every `every_s`, counted across restarts. In between, serve newcomers and act on revocations."""

    def revoke(name: str) -> None:
        with suppress(InputError):  # an operator has just done so
            store.revoke(name)

    with store.locked(), SuperLink(listen, store.tls_identity()) as link:
        charter = store.federation.charter
        coordinator = Coordinator(charter, schedule, link, store.members, store.state(), store.save, revoke=revoke)
        log.info("coordinating on %s (%s)", listen, charter.terms.mode)
        earlier: set[str] = set()
        while True:
            present = coordinator.poll_sites()
            # Sites come back one by one after a restart; a round waits until a poll finds no new site.
            stable, earlier = present.keys() <= earlier, set(present)
            if stable and coordinator.can_start(present) and time.time() >= _due(coordinator, every_s):
                coordinator.hold_round(present)
            time.sleep(min(every_s, _POLL_SITES_S))


def _due(coordinator: Coordinator, every_s: float) -> float:
    """Return when the next round is due. Failed rounds back off, as each costs computation and maybe privacy budget."""
    if not (rounds := coordinator.state.rounds):
        return 0
    backoff, failed = Backoff(_RETRY_S, every_s), takewhile(lambda outcome: outcome.failure, reversed(rounds))
    return rounds[-1].time + max((backoff.next_pause_s() for _ in failed), default=every_s)


def relay(invitation: Invitation, post: RelayEndpoint, key: SiteKey, listen: str) -> None:
    with SuperLink(listen, tls_identity(key.signing, post.certificate)) as link:
        log.info("relaying from %s to %s", listen, invitation.address)
        answer, fault = Relay(invitation.charter, link).answer, ""
        while True:
            try:
                SuperNode(invitation, key, threading.Event()).serve(lambda: answer)
            except UnavailableError as error:
                if fault != (fault := str(error)):
                    log.warning("%s", fault)
            time.sleep(_RECONNECT_S)
