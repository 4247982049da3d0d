"""Runs each role in a thread. A role that fails is restarted, and reported as faulty until it works again."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from polars.exceptions import PanicException

from feditd.errors import FeditdError
from feditd.retry import Backoff
from feditd.service.monitoring import metrics

log = logging.getLogger(__name__)

_STALLED_AFTER_S = 120
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5
_PROBE_EVERY_S, _PROBE_STALLED_AFTER_S = 2, 15


class Heartbeat:
    """Passed to each role, which reports its health through it and watches its `stopping` event."""

    def __init__(self, role: str, stopping: threading.Event, stalled_after_s: float = _STALLED_AFTER_S) -> None:
        self.role = role
        self.stopping = stopping
        self._stalled_after_s = stalled_after_s
        self._fault: str | None = "starting"
        self._last_beat = time.monotonic()
        metrics.ROLE_FAILURES.labels(role)  # from zero, or Prometheus would miss the first failure

    def beat(self) -> None:
        if self._fault not in (None, "starting"):
            log.info("%s works again", self.role)
        self._fault, self._last_beat = None, time.monotonic()

    def fail(self, error: BaseException) -> None:
        expected = isinstance(error, FeditdError)
        fault = str(error) if expected else type(error).__name__
        if fault != self._fault:
            log.error("%s failed and will try again: %s", self.role, fault, exc_info=None if expected else error)
        self._fault = fault
        metrics.ROLE_FAILURES.labels(self.role).inc()

    @property
    def fault(self) -> str | None:
        stalled = time.monotonic() - self._last_beat > self._stalled_after_s
        return self._fault or ("stalled" if stalled else None)


# Runs until `heartbeat.stopping` is set, and calls `heartbeat.beat` regularly.
Role = Callable[[Heartbeat], None]


def repeat(heartbeat: Heartbeat, step: Callable[[], object], pause_s: float) -> None:
    """Call `step` until it is time to stop, pausing whenever it found nothing to do."""
    while not heartbeat.stopping.is_set():
        worked = step()
        heartbeat.beat()
        if not worked:
            heartbeat.stopping.wait(pause_s)


def run_jobs(jobs: Iterable[Callable[[], object]]) -> list[object]:
    """Run every job, even if some fail. Return their results, or raise the first failure once all have run."""
    results, failures = [], []
    for job in jobs:
        try:
            results.append(job())
        except (Exception, PanicException) as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return results


def idle(heartbeat: Heartbeat) -> None:
    """A role with no background work, such as the API."""
    repeat(heartbeat, lambda: None, _STALLED_AFTER_S / 4)


class Supervisor:
    def __init__(self, roles: Mapping[str, Role], probe_database: Callable[[], None] = lambda: None) -> None:
        """No role counts as working while `probe_database` raises or hangs.

        A query has no time limit, and a role may be busy for minutes, so its heartbeat would show an outage late.
        """
        self._stopping = threading.Event()
        self._heartbeats = [Heartbeat(name, self._stopping) for name in roles]
        self._database = Heartbeat("database", self._stopping, _PROBE_STALLED_AFTER_S)
        work = [
            *zip(roles.values(), self._heartbeats, strict=True),
            (lambda heartbeat: repeat(heartbeat, probe_database, _PROBE_EVERY_S), self._database),
        ]
        self._threads = [
            threading.Thread(target=self._keep_running, args=(role, heartbeat), name=heartbeat.role, daemon=True)
            for role, heartbeat in work
        ]
        for name in roles:
            metrics.ROLE_UP.labels(name).set_function(partial(self._works, name))

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def faults(self) -> dict[str, str]:
        shared = "the database does not answer" if (said := self._database.fault) == "stalled" else said
        return {heartbeat.role: fault for heartbeat in self._heartbeats if (fault := heartbeat.fault or shared)}

    def stop(self, timeout_s: float = 20) -> None:
        """Whatever a role has not finished by then is done again after the next start."""
        self._stopping.set()
        deadline = time.monotonic() + timeout_s
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _works(self, role: str) -> bool:
        return role not in self.faults()

    def _keep_running(self, role: Role, heartbeat: Heartbeat) -> None:
        backoff = Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        while not self._stopping.is_set():
            try:
                role(heartbeat)
            except BaseException as error:  # a panic in Polars and a task cancelled in aiokafka are no `Exception`
                if heartbeat.fault is None:
                    backoff.reset()
                heartbeat.fail(error)
                self._stopping.wait(backoff.next_pause_s())
