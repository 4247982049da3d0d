"""Moving a merged person's holds, watchlists and exceptions to the merge target."""

from collections.abc import Mapping

import sqlalchemy as sa

from feditd.alerts.findings.suppressions import exceptions
from feditd.alerts.incidents.assessment import reassess
from feditd.alerts.incidents.incidents import SYSTEM, add_history, close, incidents
from feditd.alerts.incidents.watchlists import watched
from feditd.alerts.privacy.holds import extend_holds
from feditd.config import Site
from feditd.storage.database import insert
from feditd.storage.encryption import Seal
from feditd.stream.identity.pseudonyms import pseudonym


def transfer_to_merge_target(
    connection: sa.Connection, site: Site, person: int, merge_target: int, seals: Mapping[int, Seal], now: float
) -> None:
    """Hand over holds, watchlists and exceptions, and close the old incident. Calling it again changes nothing."""
    extend_holds(connection, person, merge_target)
    for listed in connection.execute(sa.delete(watched).filter_by(person=person).returning(watched)).mappings().all():
        connection.execute(insert(connection, watched).on_conflict_do_nothing(), {**listed, "person": merge_target})
        reassess(connection, site, [merge_target], now)
    for row in connection.execute(sa.select(exceptions).filter_by(person=person)).all():
        resealed = seals[merge_target].seal(seals[person].open(row.reason))
        connection.execute(sa.update(exceptions).filter_by(id=row.id).values(person=merge_target, reason=resealed))
    if number := connection.scalar(sa.select(incidents.c.id).filter_by(person=person, status="open")):
        close(connection, number, "merged", now)
        add_history(connection, number, now, SYSTEM, f"closed it: this is now {pseudonym(merge_target)}")
