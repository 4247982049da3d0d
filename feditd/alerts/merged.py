"""What a merged person passes on to the person they are now."""

from collections.abc import Mapping

import sqlalchemy as sa

from feditd.alerts.exceptions import exceptions
from feditd.alerts.holds import pass_holds_on
from feditd.alerts.incidents import SYSTEM, add_history, close, incidents
from feditd.alerts.merging import reassess
from feditd.alerts.watchlists import watched
from feditd.site import Site
from feditd.storage.database import insert
from feditd.storage.seals import Seal
from feditd.stream.identity import pseudonym


def pass_case_on(
    connection: sa.Connection, site: Site, person: int, heir: int, seals: Mapping[int, Seal], now: float
) -> None:
    """Hand over holds, watchlists and exceptions, and close the old incident. Calling it again changes nothing."""
    pass_holds_on(connection, person, heir)
    for listed in connection.execute(sa.delete(watched).filter_by(person=person).returning(watched)).mappings().all():
        connection.execute(insert(connection, watched).on_conflict_do_nothing(), {**listed, "person": heir})
        reassess(connection, site, [heir], now)
    for row in connection.execute(sa.select(exceptions).filter_by(person=person)).all():
        resealed = seals[heir].seal(seals[person].open(row.reason))
        connection.execute(sa.update(exceptions).filter_by(id=row.id).values(person=heir, reason=resealed))
    if number := connection.scalar(sa.select(incidents.c.id).filter_by(person=person, status="open")):
        close(connection, number, "merged", now)
        add_history(connection, number, now, SYSTEM, f"closed it: this is now {pseudonym(heir)}")
