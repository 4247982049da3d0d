"""The housekeeping role: sends approved responses, keeps watchlists current, and forgets what is due."""

from collections.abc import Callable
from functools import partial

import sqlalchemy as sa

from feditd.alerts.feeds.http import signing_key
from feditd.alerts.findings.rules import Rules
from feditd.alerts.incidents.assessment import reassess
from feditd.alerts.incidents.merged_people import transfer_to_merge_target
from feditd.alerts.incidents.watchlists import DIRECTORY, watched
from feditd.alerts.privacy.retention import apply_retention, forget_people
from feditd.flows.intake import forget_flow_positions
from feditd.service.admin.rejects import forget_erased_rejects, forget_rejected
from feditd.service.monitoring.arrivals import forget_arrivals
from feditd.service.roles.housekeeping.leavers import leavers
from feditd.service.roles.housekeeping.responses import send_responses
from feditd.service.runtime import Runtime
from feditd.service.supervisor import Role, repeat, run_jobs
from feditd.service.web.auth.accounts import credentials
from feditd.storage.database import in_chunks
from feditd.stream.archive.compaction import compact
from feditd.stream.archive.indexing import index_chunks

Job = Callable[[float], None]  # given the time

_SWEEP_EVERY_S = 3600


def housekeeping_roles(runtime: Runtime) -> dict[str, Role]:
    housekeeper = Housekeeper(runtime)
    return {"housekeeping": lambda heartbeat: repeat(heartbeat, housekeeper.step, 1)}


class Housekeeper:
    def __init__(self, runtime: Runtime) -> None:
        """Raises `InputError` for a rule that cannot run."""
        Rules(runtime.site.rules)
        self._runtime = runtime
        self._leases = runtime.leases()
        hourly: list[Job] = [self._forget_erased_or_merged, self._watch_leavers, self._apply_retention]
        hourly += [self._forget_expired, lambda _: index_chunks(runtime.events), partial(compact, runtime.events)]
        self._done_at: dict[Job, float] = dict.fromkeys(hourly, 0.0)

    def step(self) -> object:
        """Return whether there is more to do at once. A job that fails stops no other, and stays due."""
        hourly = (partial(self._run_when_due, job) for job in self._done_at)
        return run_jobs([partial(send_responses, self._runtime), *hourly, self._check_secrets])[0]

    def _run_when_due(self, job: Job) -> None:
        if (now := self._runtime.clock()) - self._done_at[job] >= _SWEEP_EVERY_S:
            if self._leases.acquire("housekeeping", _SWEEP_EVERY_S / 2):
                job(now)
            self._done_at[job] = now

    def _check_secrets(self) -> None:
        for response in self._runtime.site.responses.values():
            signing_key(response.secret.read())  # a missing secret should show before the night that it is needed

    def _apply_retention(self, now: float) -> None:
        apply_retention(self._runtime.database, self._runtime.site.privacy, now)

    def _forget_expired(self, now: float) -> None:
        with self._runtime.database.write() as connection:
            connection.execute(sa.delete(credentials).where(credentials.c.expires_at <= now))
            forget_rejected(connection, self._runtime)
            forget_arrivals(connection, now)
            forget_flow_positions(connection, self._runtime.site, now)

    def _forget_erased_or_merged(self, now: float) -> None:
        """A scorer or an analyst may have been at work while someone was erased or merged."""
        runtime = self._runtime
        erased_or_merged = runtime.people.erased_or_merged()
        merge_targets = {
            person: merge_target for person, merge_target in erased_or_merged.items() if merge_target is not None
        }
        seals = runtime.people.seals({*merge_targets, *merge_targets.values()})
        with runtime.database.write() as connection:
            for erased in in_chunks(list(erased_or_merged.keys() - merge_targets.keys())):
                forget_people(connection, erased)
            for person, merge_target in merge_targets.items():
                transfer_to_merge_target(connection, runtime.site, person, merge_target, seals, now)
        forget_erased_rejects(runtime)

    def _watch_leavers(self, now: float) -> None:
        """List those whom the directory has leaving soon, and take everyone whose time is up off every list."""
        runtime, ends = self._runtime, leavers(self._runtime, now)
        c = watched.c
        with runtime.database.write() as connection:
            changed = set()
            for row in connection.execute(
                sa.select(watched).where((c.expires_at <= now) | (c.added_by == DIRECTORY))
            ).all():
                leaver = row.watchlist == "leavers" and row.person in ends
                if not leaver or (row.added_by == DIRECTORY and row.expires_at != ends[row.person]):
                    connection.execute(sa.delete(watched).filter_by(person=row.person, watchlist=row.watchlist))
                    changed.add(row.person)
            listed = set(connection.scalars(sa.select(c.person).filter_by(watchlist="leavers")))
            for person in ends.keys() - listed:
                connection.execute(sa.insert(watched).values((person, "leavers", DIRECTORY, ends[person])))
                changed.add(person)
            for person in sorted(changed):
                reassess(connection, runtime.site, [person], now)
