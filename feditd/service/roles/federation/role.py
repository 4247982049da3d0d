"""The federation role: it answers each of the site's coordinators in the background."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cached_property, partial
from threading import Event
from typing import TYPE_CHECKING

import sqlalchemy as sa

from feditd.errors import FeditdError
from feditd.federation.protocol.invitations import Invitation
from feditd.federation.protocol.links import Answer
from feditd.federation.site.client import Client
from feditd.federation.site.membership import Membership
from feditd.federation.site.outline import Upgrades
from feditd.federation.site.rounds import memberships
from feditd.federation.site.state import ClientState, RoundRecord
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Heartbeat, Role, repeat, run_jobs

if TYPE_CHECKING:
    from feditd.service.roles.federation.tasks import Part

log = logging.getLogger(__name__)

_RECONNECT_S = 3


def membership_of(runtime: Runtime, task: str) -> Membership:
    return Membership(runtime.database, runtime.keys, runtime.clock, task)


def federation_roles(runtime: Runtime) -> dict[str, Role]:
    federations: dict[str, FederationConnection] = {}
    connections: dict[str, Future[None]] = {}
    threads = ThreadPoolExecutor(thread_name_prefix="federation")

    def reconnect(stopping: Event) -> None:
        ended = [connections.pop(task) for task, connection in list(connections.items()) if connection.done()]
        run_jobs([*(connection.result for connection in ended), partial(connect, stopping)])

    def connect(stopping: Event) -> None:
        with runtime.database.read() as connection:
            joined = set(connection.scalars(sa.select(memberships.c.task)))
        for task in joined - connections.keys():
            connections[task] = threads.submit(
                federations.setdefault(task, FederationConnection(runtime, task)).serve, stopping
            )

    def run(heartbeat: Heartbeat) -> None:
        repeat(heartbeat, partial(reconnect, heartbeat.stopping), _RECONNECT_S)
        wait(connections.values())

    return {"federation": run}


class FederationConnection:
    """Any failure here is reported, and never makes the service unready: scoring does not depend on it."""

    def __init__(self, runtime: Runtime, task: str) -> None:
        self._runtime = runtime
        self._task = task
        self._membership = membership_of(runtime, task)
        self._fault: str | None = None

    def serve(self, stopping: Event) -> None:
        """Answer the coordinator until the connection ends. Only a site that has joined imports Flower and torch."""
        if not (invitation := self._membership.invitation()) or invitation.relay:
            return
        from feditd.federation.flower.supernode import AlreadyConnectedError, SuperNode

        def follow() -> None:
            self.follow_adoptions()
            self._report("")

        def beat() -> bool:
            self._attempt(follow)
            return self._membership.invitation() == invitation

        def stay_connected() -> None:
            with suppress(AlreadyConnectedError):  # another replica of this site is connected
                SuperNode(invitation, self._membership.key, stopping).serve(partial(self.connect, invitation), beat)

        try:
            self._attempt(self.follow_adoptions)
            self._attempt(stay_connected)
        finally:
            metrics.CONNECTED.labels(self._task).set(0)

    def connect(self, invitation: Invitation) -> Answer:
        seed = int.from_bytes(self._runtime.keys.secret("federation seed"))
        place = invitation.name, self._membership.key, invitation.charter
        upgrades, settings = self._part.follow(invitation.charter), self._runtime.site.federation
        save_state = partial(self._save_state, invitation, upgrades)
        client = Client(*place, self._part.task, settings, self._membership.load_state(), save_state, seed, upgrades)
        self._report("")
        metrics.CONNECTED.labels(self._task).set(1)
        return client.answer

    def follow_adoptions(self) -> None:
        known = self._membership.open_adoptions()
        self._membership.record_adoptions(dict(self._part.adoptions(list(known)).items() - known.items()))

    @cached_property
    def _part(self) -> "Part":
        from feditd.service.roles.federation.tasks import choose_task

        return choose_task(self._task).part(self._runtime)

    def _save_state(
        self, invitation: Invitation, upgrades: Upgrades | None, state: ClientState, entry: RoundRecord | None
    ) -> None:
        offered = None
        if entry and entry.outcome == "agreed":
            task = upgrades.task_in(state.vocabulary) if upgrades else self._part.task
            offered = self._part.offer(state.weights(task.start()), entry.round, state.vocabulary)
        self._membership.save_state(invitation, state, entry, offered)
        if entry:
            metrics.BYTES_SENT.labels(self._task).inc(entry.bytes_sent)
        if entry and entry.outcome != "opened":
            metrics.ROUNDS.labels(self._task, entry.outcome).inc()
            log.info("federation of %s, round %d: %s", self._task, entry.round, entry.outcome)

    def _attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
        except FeditdError as error:
            self._report(str(error))
        except Exception as error:
            self._report(f"failed with {type(error).__name__}; see the service's log", error)

    def _report(self, fault: str, cause: Exception | None = None) -> None:
        if fault != self._fault:
            level = logging.WARNING if fault else logging.INFO
            log.log(level, "federation of %s: %s", self._task, fault or "connected", exc_info=cause)
        self._fault = fault
        self._membership.report(fault)
