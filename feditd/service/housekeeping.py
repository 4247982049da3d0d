"""The housekeeping role: sends approved responses, keeps watchlists current, and forgets what is due."""

from datetime import date

import sqlalchemy as sa

from feditd.alerts.exceptions import exceptions
from feditd.alerts.feeds.signing import signing_key
from feditd.alerts.holds import pass_holds_on
from feditd.alerts.incidents import SYSTEM, add_history, close, incidents
from feditd.alerts.merging import reassess
from feditd.alerts.retention import apply_retention, forget_people
from feditd.alerts.rules import Rules
from feditd.alerts.watchlists import watched
from feditd.service.access.accounts import credentials
from feditd.service.rejects import forget_rejected
from feditd.service.responding import send_responses
from feditd.service.roles import Role, repeat
from feditd.service.runtime import Runtime
from feditd.storage.database import in_chunks, insert
from feditd.stream.days import to_date, to_day
from feditd.stream.identity import pseudonym

_SWEEP_EVERY_S = 3600
_WATCHED_AFTER_LEAVING_DAYS = 30
_DIRECTORY = "directory"


def housekeeping_roles(runtime: Runtime) -> dict[str, Role]:
    housekeeper = Housekeeper(runtime)
    return {"housekeeping": lambda pulse: repeat(pulse, housekeeper.step, 1)}


class Housekeeper:
    def __init__(self, runtime: Runtime) -> None:
        """Raises `InputError` for a rule that cannot run."""
        Rules(runtime.site.rules)
        self._runtime = runtime
        self._leases = runtime.leases()
        self._swept_at = 0.0

    def step(self) -> int:
        runtime, now = self._runtime, self._runtime.clock()
        sent = send_responses(runtime)
        if now - self._swept_at >= _SWEEP_EVERY_S:
            if self._leases.acquire("housekeeping", _SWEEP_EVERY_S / 2):
                self._settle_departed(now)
                self._watch_leavers(now)
                apply_retention(runtime.database, runtime.site.privacy, now)
                with runtime.database.write() as connection:
                    connection.execute(sa.delete(credentials).where(credentials.c.expires_at <= now))
                    forget_rejected(connection, runtime)
            self._swept_at = now
        for response in runtime.site.responses.values():
            signing_key(response.secret.read())  # a missing secret should show before the night that it is needed
        return sent

    def _settle_departed(self, now: float) -> None:
        """A scorer may have been at work while someone was erased. A merged person's hold and lists pass on."""
        departed, site = self._runtime.people.departed(), self._runtime.site
        heirs = {person: heir for person, heir in departed.items() if heir is not None}
        with self._runtime.database.write() as connection:
            for erased in in_chunks(list(departed.keys() - heirs.keys())):
                forget_people(connection, erased)
            for person, heir in heirs.items():
                pass_holds_on(connection, person, heir)
                for row in connection.execute(sa.select(watched).filter_by(person=person)).mappings().all():
                    connection.execute(insert(connection, watched).on_conflict_do_nothing(), {**row, "person": heir})
                    reassess(connection, site, [heir], now)
                for table in (watched, exceptions):
                    connection.execute(sa.delete(table).filter_by(person=person))
                if number := connection.scalar(sa.select(incidents.c.id).filter_by(person=person, status="open")):
                    close(connection, number, "merged", now)
                    add_history(connection, number, now, SYSTEM, f"closed it: this is now {pseudonym(heir)}")

    def _watch_leavers(self, now: float) -> None:
        """List those whom the directory has leaving soon, and take everyone whose time is up off every list."""
        runtime, today = self._runtime, int(now // 86_400)
        leaving = _leaving(runtime, to_date(today))
        gone = runtime.people.departed()
        ends = {
            person: (day + _WATCHED_AFTER_LEAVING_DAYS) * 86_400.0
            for person, day in leaving.items()
            if -_WATCHED_AFTER_LEAVING_DAYS < day - today <= runtime.site.incidents.leaver_days and person not in gone
        }
        c = watched.c
        with runtime.database.write() as connection:
            changed = set()
            for row in connection.execute(
                sa.select(watched).where((c.expires_at <= now) | (c.added_by == _DIRECTORY))
            ).all():
                leaver = row.watchlist == "leavers" and row.person in ends
                if not leaver or (row.added_by == _DIRECTORY and row.expires_at != ends[row.person]):
                    connection.execute(sa.delete(watched).filter_by(person=row.person, watchlist=row.watchlist))
                    changed.add(row.person)
            listed = set(connection.scalars(sa.select(c.person).filter_by(watchlist="leavers")))
            for person in ends.keys() - listed:
                connection.execute(sa.insert(watched).values((person, "leavers", _DIRECTORY, ends[person])))
                changed.add(person)
            for person in sorted(changed):
                reassess(connection, runtime.site, [person], now)


def _leaving(runtime: Runtime, today: date) -> dict[int, int]:
    entries = {person: runtime.identities.entry(person, today) for person in runtime.identities.listed() or ()}
    return {person: to_day(entry.leaves) for person, entry in entries.items() if entry and entry.leaves}
