"""Asking the sequencers for a rebuild, and following it until every score is made again."""

import time
from collections.abc import Callable, Iterator

import msgspec
import sqlalchemy as sa

from feditd.alerts.findings.scores import rescores
from feditd.detector.model.model import Model
from feditd.detector.scoring.scorer import Scorer
from feditd.errors import FeditdError, UnavailableError
from feditd.service.monitoring.status import snapshots_checked
from feditd.service.roles.scorer.worker import ScorerWorker
from feditd.service.runtime import Runtime
from feditd.storage import audit
from feditd.stream.archive.settings import CountingSettings
from feditd.stream.state.base import PENDING
from feditd.stream.state.rebuilds import rebuild_failures, rebuild_left, request_rebuild
from feditd.stream.state.records import decode_pending


def begin_rebuild(runtime: Runtime) -> None:
    """One that is under way goes on from where it is, unless the settings have changed again."""
    with runtime.database.write() as connection:
        settings = CountingSettings.read(connection)
        if settings.changed or not rebuild_left(connection):
            request_rebuild(connection)
            msgspec.structs.replace(settings, changed=()).write(connection)
            audit.record(connection, runtime.clock(), "cli", "rebuild.requested", changed=settings.changed)


def counting(runtime: Runtime, work: Callable[[], None]) -> Iterator[int]:
    """Yield how many people wait to be counted again, after each call of `work`, until none do."""
    while True:
        with runtime.database.read() as connection:
            if not (left := rebuild_left(connection)):
                return
        yield left
        work()


def require_success(runtime: Runtime) -> None:
    with runtime.database.read() as connection:
        if failed := rebuild_failures(connection):
            raise FeditdError(
                f"rebuilt all but {failed:,}, whose archived events are damaged and whose days are unchanged"
            )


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
        if not worker.step():
            time.sleep(0.02)

    return work


def wait_for_service() -> None:
    time.sleep(0.5)


def _waiting(runtime: Runtime) -> int | None:
    """Looks at the stages in the order that work passes through them. Later events do not keep it waiting."""
    pending = (data for shard in runtime.shards for data in shard.state.read_all(shard.number, PENDING).values())
    rebuilt = sum(decode_pending(data).rebuilt for data in pending)
    try:
        checked = snapshots_checked(runtime)
    except UnavailableError:  # a sequencer is restoring its state
        checked = False
    with runtime.database.read() as connection:
        waiting = rebuilt + (connection.scalar(sa.select(sa.func.count()).select_from(rescores)) or 0)
    return None if checked and not waiting else waiting
