"""Watchlists: people whose findings weigh more for a while."""

from collections.abc import Sequence

import sqlalchemy as sa

from feditd.config import Site
from feditd.storage.database import metadata

DIRECTORY = "directory"  # who adds the leavers

watched = sa.Table(
    "watched",
    metadata,
    sa.Column("person", sa.BigInteger, primary_key=True),
    sa.Column("watchlist", sa.String, primary_key=True),
    sa.Column("added_by", sa.String, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
)


def factors(site: Site) -> dict[str, float]:
    """Return each watchlist, with what it multiplies a person's points by."""
    return {"leavers": 2.0, "privileged": 1.5} | site.watchlists


def watchlists_of(
    connection: sa.Connection, site: Site, people: Sequence[int], now: float
) -> dict[int, dict[str, float]]:
    theirs = sa.select(watched.c.person, watched.c.watchlist).where(watched.c.person.in_(people))
    known = factors(site)
    found: dict[int, dict[str, float]] = {person: {} for person in people}
    for person, name in sorted(connection.execute(theirs.where(watched.c.expires_at > now))):
        if name in known:
            found[person][name] = known[name]
    return found
