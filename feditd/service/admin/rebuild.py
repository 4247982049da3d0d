"""Asking the sequencers for a rebuild, and following it until every score is made again."""

import time
from collections.abc import Callable, Iterator

import msgspec
import sqlalchemy as sa

from feditd.alerts.findings.scores import rescores
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import UnavailableError
from feditd.service.monitoring.status import snapshots_checked
from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.service.runtime import Runtime
from feditd.storage import audit
from feditd.stream.archive.settings import CountingSettings
from feditd.stream.sequencer.rebuild import rebuild_left, request_rebuild
from feditd.stream.state.archive import handovers
from feditd.stream.state.base import PENDING
from feditd.stream.state.records import decode_pending


def begin_rebuild(runtime: Runtime) -> None:
    """One that is under way goes on from where it is, unless the settings have changed again."""
    with runtime.database.write() as connection:
        settings = CountingSettings.read(connection)
        if settings.changed or rebuild_left(connection, len(runtime.shards)) is None:
            request_rebuild(connection, len(runtime.shards))
            msgspec.structs.replace(settings, changed=()).write(connection)
            audit.record(connection, runtime.clock(), "cli", "rebuild.requested", changed=settings.changed)


def counting(runtime: Runtime, work: Callable[[], None]) -> Iterator[float]:
    """Yield the share of people whose days are done, after each call of `work`, until all are."""
    while True:
        with runtime.database.read() as connection:
            if (left := rebuild_left(connection, len(runtime.shards))) is None:
                return
        yield 1 - left
        work()


def scoring(runtime: Runtime, work: Callable[[], None]) -> Iterator[int]:
    """Yield how many people wait to be scored again, after each call of `work`, until none do."""
    while (waiting := _waiting(runtime)) is not None:
        yield waiting
        work()


def work_here(runtime: Runtime) -> Callable[[], None]:
    """For an embedded service that is stopped: return a function that does a step of its sequencer and its scorer."""
    sequencer = runtime.sequencer(0)
    worker = ScorerWorker(runtime, Scorer(Model.load(), runtime.site.model), runtime.destinations)

    def work() -> None:
        sequencer.tick()
        worker.step()

    return work


def wait_for_service() -> None:
    time.sleep(0.5)


def _waiting(runtime: Runtime) -> int | None:
    """Looks at the stages in the order that work passes through them. Later events do not keep it waiting."""
    with runtime.database.read() as connection:
        handed_over = connection.scalar(sa.select(sa.func.count(handovers.c.person.distinct()))) or 0
    pending = (data for shard in runtime.shards for data in shard.state.read_all(shard.number, PENDING).values())
    rebuilt = sum(decode_pending(data).rebuilt for data in pending)
    try:
        checked = snapshots_checked(runtime)
    except UnavailableError:  # a sequencer is restoring its state
        checked = False
    with runtime.database.read() as connection:
        waiting = handed_over + rebuilt + (connection.scalar(sa.select(sa.func.count()).select_from(rescores)) or 0)
    return None if checked and not waiting else waiting
