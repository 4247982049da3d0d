"""The feed role: a thread for each destination, so that one that is down or slow delays no other.

A receiver's failure shows in the metrics and the log, never in readiness: events must still be taken in.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec.json import encode

from feditd.alerts.feeds.delivery import FeedDelivery
from feditd.alerts.feeds.destinations import Receiver, open_receiver
from feditd.alerts.feeds.http import BusyError
from feditd.alerts.feeds.notices import Dispatch, forget_messages
from feditd.alerts.feeds.ocsf import detection_finding
from feditd.alerts.feeds.outbox import backlog, is_waiting
from feditd.alerts.feeds.recipients import prune_told
from feditd.config.feeds import KAFKA_FEED
from feditd.errors import FeditdError, InputError
from feditd.retry import Backoff
from feditd.service.monitoring import metrics
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Heartbeat, Role, repeat

log = logging.getLogger(__name__)

_LEASE_S = 25
_IDLE_S = 0.1
_PRUNE_EVERY_S = 600
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_ASKED_S = 0.5, 60, 900


def feed_role(runtime: Runtime) -> Role:
    """Raises `InputError` at once for a feed whose secret or certificate cannot be used."""
    for name in runtime.destinations:
        with open_delivery(runtime, name):
            pass
    return partial(_run, runtime)


@contextmanager
def open_delivery(runtime: Runtime, name: str) -> Iterator[FeedDelivery]:
    with ExitStack() as stack:
        if name == KAFKA_FEED:
            receiver = Receiver(partial(_produce, runtime), at_once=500)
        else:
            try:
                receiver = stack.enter_context(open_receiver(runtime.site.feeds[name], runtime.clock))
            except InputError as error:
                raise InputError(f"feeds.{name}: {error}") from None
        yield FeedDelivery(name, receiver, runtime.site, runtime.database, runtime.people, runtime.clock)


def _produce(runtime: Runtime, dispatches: Sequence[Dispatch]) -> None:
    if broker := runtime.broker:
        broker.send(broker.findings, [(None, d.notice.id.encode(), encode(detection_finding(d))) for d in dispatches])


def _run(runtime: Runtime, heartbeat: Heartbeat) -> None:
    if runtime.broker:
        runtime.broker.create_topics(len(runtime.shards))
    stopping = threading.Event()
    with ExitStack() as stack:
        feed_deliveries = {name: stack.enter_context(open_delivery(runtime, name)) for name in runtime.destinations}
        for name, feed_delivery in feed_deliveries.items():
            work = partial(_keep_delivering, runtime, name, feed_delivery, stopping)
            thread = threading.Thread(target=work, name=f"feed {name}", daemon=True)
            thread.start()
            stack.callback(thread.join)
        stack.callback(stopping.set)
        prune_at = 0.0

        def step() -> None:
            nonlocal prune_at
            _measure(runtime)
            if time.monotonic() >= prune_at:
                _prune(runtime)
                prune_at = time.monotonic() + _PRUNE_EVERY_S

        repeat(heartbeat, step, 2)


def _keep_delivering(runtime: Runtime, name: str, feed_delivery: FeedDelivery, stopping: threading.Event) -> None:
    leases = runtime.leases()
    backoff, fault = Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S), None
    while not stopping.is_set():
        try:
            if not (is_waiting(runtime.database, name) and leases.acquire(f"feed {name}", _LEASE_S)):
                stopping.wait(_IDLE_S)
                continue
            delivered, refused = feed_delivery.delivery.step()
        except Exception as error:
            expected = isinstance(error, FeditdError)
            if (said := str(error) if expected else type(error).__name__) != fault:
                log.error("feed %s failed and will try again: %s", name, said, exc_info=not expected)
            metrics.FEED_ATTEMPTS.labels(name, "failed").inc()
            asked_s = min(error.wait_s, _LONGEST_ASKED_S) if isinstance(error, BusyError) else 0
            stopping.wait(max(backoff.next_pause_s(), asked_s))
            fault = said
            continue
        if fault:
            log.info("feed %s works again", name)
        if refused:
            log.error("feed %s refused a message; `feditd feed status` says why", name)
        metrics.FEED_ATTEMPTS.labels(name, "delivered").inc(delivered)
        metrics.FEED_ATTEMPTS.labels(name, "refused").inc(refused)
        backoff.reset()
        fault = None


def _prune(runtime: Runtime) -> None:
    """Delete erased people's messages again, since a scorer may have queued one during the erasure."""
    erased = [person for person, merge_target in runtime.people.erased_or_merged().items() if merge_target is None]
    with runtime.database.write() as connection:
        forget_messages(connection, erased)
        prune_told(connection)


def _measure(runtime: Runtime) -> None:
    with runtime.database.read() as connection:
        found = {row.destination: row for row in backlog(connection)}
    for name in runtime.destinations:
        row = found.get(name)
        metrics.FEED_WAITING.labels(name).set(row.waiting if row else 0)
        metrics.FEED_REFUSED.labels(name).set(row.refused if row else 0)
        metrics.FEED_DELAY.labels(name).set(time.time() - row.oldest_at if row and row.oldest_at else 0)
