"""What a rule may ask of the person."""

from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl

from feditd.dates import to_date
from feditd.stream.identity.directory import DirectoryEntry
from feditd.stream.identity.pseudonyms import is_service
from feditd.stream.identity.resolver import Identities

Watchlists = Callable[[Sequence[int]], Mapping[int, Collection[str]]]

FROM_DIRECTORY = pl.Schema({"team": pl.String(), "tenure_days": pl.Int64(), "days_to_leaving": pl.Int64()})
PERSON_COLUMNS = pl.Schema(FROM_DIRECTORY | {"service": pl.Boolean(), "watchlists": pl.List(pl.String)})
_UNLISTED = DirectoryEntry()


def person_columns(
    days: pl.DataFrame, columns: Collection[str], identities: Identities | None, watchlists: Watchlists | None
) -> pl.DataFrame:
    """Return a row for each `person` and `day`. What the directory does not say is null."""
    found = FROM_DIRECTORY.to_frame().clear(days.height)
    if identities and identities.has_directory and FROM_DIRECTORY.keys() & columns:
        rows = [_listed(identities, person, day) for person, day in days["person", "day"].iter_rows()]
        found = pl.DataFrame(rows, FROM_DIRECTORY, orient="row")
    added = [is_service(days["person"]).alias("service")]
    if "watchlists" in columns:
        lists = watchlists(days["person"].unique().to_list()) if watchlists else {}
        theirs = [sorted(lists.get(person, ())) for person in days["person"]]
        added.append(pl.Series("watchlists", theirs, PERSON_COLUMNS["watchlists"]))
    return found.hstack(added)


def _listed(identities: Identities, person: int, day: int) -> tuple[str | None, int | None, int | None]:
    entry = identities.entry(person, on := to_date(day)) or _UNLISTED
    return (
        entry.team,
        (on - entry.joined).days if entry.joined else None,
        (entry.leaves - on).days if entry.leaves else None,
    )
