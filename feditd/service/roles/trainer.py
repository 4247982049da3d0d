"""The trainer role. Its work is done in a child process of low priority, so that the scorer never waits for it."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from functools import partial

from feditd.config import Site
from feditd.errors import FeditdError, UnavailableError
from feditd.learning.drift import measure_drift
from feditd.learning.jobs import TRAINER_LEASE, next_job
from feditd.retry import Backoff
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime, Stores
from feditd.service.supervisor import Heartbeat, Role, repeat, run_jobs
from feditd.stream.identity.teams import Teams
from feditd.stream.state.shard import latest_date

log = logging.getLogger(__name__)

_LEASE_S = 60
_POLL_EVERY_S, _RENEW_EVERY_S, _DRIFT_EVERY_S = 2, 15, 600
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 30, 3600


def trainer_role(runtime: Runtime) -> Role:
    overseer = _TrainerLoop(runtime)
    return lambda heartbeat: repeat(heartbeat, partial(overseer.step, heartbeat), _POLL_EVERY_S)


class _TrainerLoop:
    """A job that fails is tried again later, and never makes the service unready: scoring goes on without it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._leases = runtime.leases()
        self._drift_due = self._retry_at = 0.0
        self._backoff = Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)

    def step(self, heartbeat: Heartbeat) -> None:
        runtime = self._runtime
        try:
            today = latest_date(runtime.shards, runtime.clock())
        except UnavailableError:  # the sequencer role already reports an unavailable store
            return
        run_jobs([partial(self._measure_drift, today), partial(self._do_next_job, heartbeat, today)])

    def _do_next_job(self, heartbeat: Heartbeat, today: int) -> None:
        runtime = self._runtime
        job = next_job(runtime.registry, runtime.site.learning, today)
        if job is None or time.monotonic() < self._retry_at or not self._leases.acquire(TRAINER_LEASE, _LEASE_S):
            return
        status = self._run_child(heartbeat)
        if status == 0:
            self._backoff.reset()
        elif not heartbeat.stopping.is_set():
            pause_s = self._backoff.next_pause_s()
            log.error("the trainer ended with status %s, and will try again in %d s", status, pause_s)
            self._retry_at = time.monotonic() + pause_s
        metrics.TRAINER_JOBS.labels(job.kind, "done" if status == 0 else "failed").inc()

    def _run_child(self, heartbeat: Heartbeat) -> int | None:
        # Not forked: this process has threads, and open connections.
        arguments = self._runtime.site, self._runtime.stores, log.getEffectiveLevel()
        child = multiprocessing.get_context("spawn").Process(target=_work, args=arguments, daemon=True)
        child.start()
        try:
            renewed = time.monotonic()
            while child.is_alive() and not heartbeat.stopping.is_set():
                heartbeat.beat()
                child.join(0.5)
                if time.monotonic() - renewed > _RENEW_EVERY_S:
                    if not self._leases.acquire(TRAINER_LEASE, _LEASE_S):
                        break
                    renewed = time.monotonic()
        finally:
            child.kill()
            child.join()
        return child.exitcode

    def _measure_drift(self, today: int) -> None:
        if time.monotonic() < self._drift_due:
            return
        with self._runtime.database.read() as connection:
            drift = measure_drift(connection, today)
        metrics.DRIFT.set(drift.psi if drift else float("nan"))
        metrics.DRIFTED.set(bool(drift and drift.drifted))
        self._drift_due = time.monotonic() + _DRIFT_EVERY_S


def _work(site: Site, stores: Stores, log_level: int) -> None:
    """In the child: do every job that is due."""
    os.nice(5)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent kills the child when it stops
    threading.Thread(target=_end_with_parent, daemon=True).start()

    import torch

    from feditd.learning.trainer import Trainer
    from feditd.service.monitoring.logging import configure_logging
    from feditd.service.web.auth.credentials import hidden_from_anyone

    configure_logging(log_level)
    torch.set_num_threads(1)
    try:
        runtime = Runtime(site, stores)
        # Otherwise the counts of flags and labels on the Models page would tell an analyst of their own case.
        Trainer(runtime.shards, runtime.registry, site, hidden_from_anyone(runtime), Teams(runtime.identities)).work()
    except FeditdError as error:
        log.error("the trainer failed: %s", error)
        raise SystemExit(1) from None


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
