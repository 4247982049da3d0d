"""The pull role: takes a page from each source in turn. A vendor's fault shows on Health, and stops nothing else."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from feditd.alerts.feeds.http import BusyError
from feditd.dates import DAY_S
from feditd.errors import FeditdError
from feditd.retry import Backoff
from feditd.service.roles.pull.progress import Page, Progress, Source, pulled_items, pulls
from feditd.service.roles.pull.sources import api_sources, bucket_sources
from feditd.service.runtime import Runtime
from feditd.service.sinks import Sink, receive
from feditd.service.supervisor import Heartbeat, Role, repeat, run_jobs
from feditd.storage.database import upsert

log = logging.getLogger(__name__)

BACKFILL_OLDER_THAN_S = DAY_S  # before a source was first read: such events build baselines, and notify nobody
_LEASE_S = 300
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 5, 300


def pulling_roles(runtime: Runtime, sink: Sink, chosen: Collection[str]) -> dict[str, Role]:
    """Raises `InputError` for a missing secret. Buckets belong to the role `follow`, in a thread of their own."""
    sources = {
        "pull": api_sources(runtime.site) if "pull" in chosen else [],
        "follow s3": bucket_sources(runtime.site) if "follow" in chosen else [],
    }
    return {name: Puller(runtime, sink, some).run for name, some in sources.items() if some}


class Puller:
    def __init__(self, runtime: Runtime, sink: Sink, sources: Sequence[Source]) -> None:
        for source in sources:
            source.check()
        self._readers = [_Reader(runtime, sink, source) for source in sources]

    def run(self, heartbeat: Heartbeat) -> None:
        repeat(heartbeat, lambda: self.step(heartbeat.beat), 1)

    def step(self, beat: Callable[[], None] = lambda: None) -> bool:
        """Return whether any source has more to give at once. Each may wait long, so `beat` is called between them."""

        def advance(reader: _Reader) -> bool:
            has_more = reader.step()
            beat()
            return has_more

        return any(run_jobs(partial(advance, reader) for reader in self._readers))


class _Reader:
    def __init__(self, runtime: Runtime, sink: Sink, source: Source) -> None:
        self._runtime = runtime
        self._sink = sink
        self._source = source
        self._leases = runtime.leases()
        self._backoff = Backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        self._due_at = 0.0
        self._pass: tuple[Progress, Iterator[Page]] | None = None

    def step(self) -> bool:
        """Progress is stored after its events are durable. What a crash repeats is dropped by position or by id."""
        runtime, source = self._runtime, self._source
        if runtime.clock() < self._due_at:
            return False
        # If anything below raises, the next pass begins from what is stored.
        current, self._pass, self._due_at = self._pass, None, runtime.clock() + _FIRST_PAUSE_S
        if not self._leases.acquire(f"pull {source.key}", _LEASE_S):
            return False
        progress, pages = current or self._begin()
        try:
            page = next(pages, None)
        except FeditdError as error:
            log.warning("%s could not be pulled, and will be tried again: %s", source.name, error)
            self._rest(error.wait_s if isinstance(error, BusyError) else self._backoff.next_pause_s(), fault=str(error))
            return False
        if page is None:
            self._backoff.reset()
            self._rest(source.pause_s, fault=None, caught_up_at=progress.now)
            return False
        self._store(page, progress)
        self._pass, self._due_at = (progress, pages), 0
        return True

    def _begin(self) -> tuple[Progress, Iterator[Page]]:
        progress = Progress(self._runtime, self._source.key)
        oldest = progress.now - self._source.kept_s
        if progress.caught_up_at and progress.caught_up_at < oldest:
            with self._runtime.database.write() as connection:
                self._note(connection, missed_from=progress.caught_up_at, missed_until=oldest)
        return progress, self._source.pages(progress)

    def _store(self, page: Page, progress: Progress) -> None:
        runtime, source, events = self._runtime, self._source, page.batch.events
        if len(page.batch):
            live = events["time"] > progress.began_at - BACKFILL_OLDER_THAN_S
            receive(runtime, self._sink, page.batch, source.name, page.origin, live=live, temporary=True)
        with runtime.database.write() as connection:
            self._note(connection, events=pulls.c.events + events.height, cursor=page.cursor or pulls.c.cursor)
            if page.item:
                item = page.item._asdict() | {"source": source.key, "listed_at": progress.now}
                upsert(connection, pulled_items, [item])

    def _rest(self, pause_s: float, **values: Any) -> None:
        self._due_at = self._runtime.clock() + pause_s
        with self._runtime.database.write() as connection:
            self._note(connection, **values)

    def _note(self, connection: sa.Connection, **values: Any) -> None:
        changed = sa.update(pulls).filter_by(source=self._source.key)
        connection.execute(changed.values(tried_at=self._runtime.clock(), **values))
