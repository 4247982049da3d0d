"""The gauges of a whole site or federation, which are read from its stores when Prometheus asks."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import get_args

import sqlalchemy as sa
from prometheus_client import REGISTRY, CollectorRegistry, start_http_server
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from feditd.alerts.incidents.incidents import closings, incidents
from feditd.alerts.incidents.risk import SEVERITIES
from feditd.dates import DAY_S, to_day
from feditd.errors import FeditdError, InputError
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.crypto.certificates import split_address
from feditd.federation.site.rounds import read_overviews
from feditd.learning.model_store import State
from feditd.service.monitoring import metrics
from feditd.service.monitoring.pulls import read_pulls
from feditd.service.monitoring.set_aside import read_set_aside
from feditd.service.monitoring.sources import read_wrong_clocks
from feditd.service.monitoring.status import read_status
from feditd.service.runtime import Runtime
from feditd.stream.days.wrong_clocks import Direction
from feditd.stream.state.set_aside import STAGES

log = logging.getLogger(__name__)

Readings = list[GaugeMetricFamily]

_FRESH_S, _PATIENCE_S = 5, 4
_CLOSED_WITHIN_S = 30 * DAY_S
_PRESENT_WITHIN_S = 900


class SiteGauges(Collector):
    """A store that fails or hangs costs a scrape only its own gauges, and `feditd_measured` says so."""

    def __init__(self, runtime: Runtime, threads: ThreadPoolExecutor) -> None:
        self._runtime = runtime
        self._threads = threads
        self._lock = threading.Lock()
        self._latest: dict[str, Future[tuple[float, Readings]]] = {}

    def describe(self) -> Readings:
        return []  # or registering would read the stores

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._lock:
            for part, read in (("pipeline", _pipeline), ("database", _database)):
                known = self._latest.get(part)
                if not known or (known.done() and time.monotonic() - known.result()[0] > _FRESH_S):
                    self._latest[part] = self._threads.submit(self._attempt, read)
            latest = dict(self._latest)
        wait(latest.values(), _PATIENCE_S)
        found = {part: reading.result()[1] if reading.done() else [] for part, reading in latest.items()}
        yield metrics.MEASURED.reading({part: bool(readings) for part, readings in found.items()})
        for readings in found.values():
            yield from readings

    def _attempt(self, read: Callable[[Runtime], Readings]) -> tuple[float, Readings]:
        readings = []
        try:
            readings = read(self._runtime)
        except FeditdError:
            pass  # the roles that need the store report it
        except Exception:
            log.exception("the site could not be measured")
        return time.monotonic(), readings


@contextmanager
def measuring(runtime: Runtime) -> Iterator[None]:
    """Add the site's gauges to this process's metrics."""
    with ThreadPoolExecutor(2, "measuring") as threads:
        REGISTRY.register(gauges := SiteGauges(runtime, threads))
        try:
            yield
        finally:
            REGISTRY.unregister(gauges)


def _pipeline(runtime: Runtime) -> Readings:
    status = read_status(runtime)
    waiting = {"intake": status.records_waiting, "sequencer": status.frames_waiting, "scorer": status.people_waiting}
    sources, aside = status.sources.items(), read_set_aside(runtime)
    clocks = {(name, direction): 0 for name in status.sources for direction in get_args(Direction)}
    clocks |= {(clock.source, clock.direction): clock.events for clock in read_wrong_clocks(runtime)}
    return [
        metrics.LAG.reading(waiting),
        metrics.SOURCE_SILENT.reading({name: source.silent for name, source in sources}),
        metrics.SOURCE_HEARD.reading({name: to_day(source.last_heard) * DAY_S for name, source in sources}),
        metrics.FRAME_LOSSES.reading(len(status.frames_lost)),
        metrics.FRAME_RETENTION_FAULT.reading(bool(status.frame_retention_fault)),
        metrics.REBUILD_DUE.reading(bool(status.rebuild_due)),
        metrics.WRONG_CLOCK.reading(clocks),
        metrics.SET_ASIDE.reading({stage: sum(one.count for one in aside if one.stage == stage) for stage in STAGES}),
    ]


def _database(runtime: Runtime) -> Readings:
    c = incidents.c
    waiting = sa.select(c.severity, sa.func.count()).where(c.status == "open", c.rank > 0).group_by(c.severity)
    lately = sa.select(closings.c.resolution, sa.func.count()).group_by("resolution")
    lately = lately.where(closings.c.closed_at >= runtime.clock() - _CLOSED_WITHIN_S)
    with runtime.database.read() as connection:
        severities = Counter(dict(connection.execute(waiting).all()))
        closed = Counter(dict(connection.execute(lately).all()))
        spent = {joined.task: joined.epsilon or 0 for joined in read_overviews(connection, 0)}
    states = Counter(entry.state for entry in runtime.registry.entries())
    decided = closed["confirmed"] + closed["benign"]
    return [
        metrics.INCIDENTS.reading({severity: severities[severity] for severity in SEVERITIES}),
        metrics.CLOSED.reading({name: closed[name] for name in ("confirmed", "benign", "inconclusive")}),
        metrics.PRECISION.reading(closed["confirmed"] / decided if decided else math.nan),
        metrics.MODELS.reading({state: states[state] for state in get_args(State)}),
        metrics.PULL_FAILING.reading({pull.source: pull.state != "pulling" for pull in read_pulls(runtime)}),
        metrics.JOINED.reading({task: task in spent for task in metrics.TASKS}),
        metrics.EPSILON.reading({task: spent.get(task, 0) for task in metrics.TASKS}),
    ]


class CoordinatorGauges(Collector):
    def __init__(self, store: CoordinatorStore) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        state = self._store.state()
        agreed = next((outcome for outcome in reversed(state.rounds) if not outcome.failure), None)
        number = state.checkpoint.round if state.checkpoint else 0
        yield metrics.MEMBERS.reading(len(self._store.members()))
        yield metrics.PRESENT.reading(sum(time.time() - site.seen < _PRESENT_WITHIN_S for site in state.sites.values()))
        yield metrics.LAST_ROUND.reading(number)
        yield metrics.LAST_ROUND_AT.reading(agreed.time if agreed else 0)
        yield metrics.CONTRIBUTORS.reading(len(agreed.contributors) if agreed else 0)
        yield metrics.ROUNDS_SINCE.reading(state.rounds[-1].round - number if state.rounds else 0)


def serve_coordinator_metrics(store: CoordinatorStore, listen: str) -> None:
    """Answer Prometheus in a thread, on a port apart from the one that sites reach."""
    registry = CollectorRegistry()
    registry.register(CoordinatorGauges(store))
    host, port = split_address(listen)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"cannot listen on {listen}: {error.strerror}") from None
