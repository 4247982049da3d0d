"""Hot state: open days, baselines and pending scores, as bytes by shard, table and key."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol, get_args

Table = Literal[
    "progress",  # one record: how far the shard has got
    "positions",  # origin -> the highest position counted
    "days",  # person:day -> an open day
    "segments",  # revision:count -> a batch's events, sealed
    "segment_people",  # revision:count -> whose they are
    "evidence",  # only in format 1, until it is upgraded
    "open",  # person -> which of their days are open
    "baselines",  # person -> their closed days, in brief
    "routines",  # person -> what their ordinary days keep within
    "tallies",  # `SITE_COUNTS`: day -> this shard's part of the site counts
    "owed",  # `PENDING`: person -> the days that have changed since they were scored
    "owed_soon",  # `PENDING_URGENT`: the same, where the change may well raise a finding
]
SITE_COUNTS: Table = "tallies"
PENDING: Table = "owed"
PENDING_URGENT: Table = "owed_soon"
TABLES: tuple[Table, ...] = get_args(Table)

# `None` deletes the key.
Writes = Mapping[Table, Mapping[str, bytes | None]]


class State(Protocol):
    """Every method raises `UnavailableError` if the store cannot be reached."""

    def claim(self, shard: int, token: int) -> None:
        """Accept writes under `token` alone from now on. Raises `StaleOwnerError` if a higher one has claimed."""

    def commit(self, shard: int, token: int, writes: Writes, *, replace: bool = False) -> None:
        """Write everything or nothing, after emptying the shard if `replace`.

        Raises `StaleOwnerError` under any token but the last claim's, or if an earlier commit under it has been lost.
        """

    def read(self, shard: int, table: Table, keys: Sequence[str]) -> list[bytes | None]: ...

    def read_all(self, shard: int, table: Table) -> dict[str, bytes]: ...

    def sample(self, shard: int, table: Table, most: int) -> dict[str, bytes]:
        """Return up to `most` entries, chosen so that none is passed over for ever."""

    def count(self, shard: int, table: Table) -> int: ...

    def delete_unchanged(self, shard: int, table: Table, entries: Mapping[str, bytes]) -> None:
        """Delete those entries that still have the value given. Needs no token."""

    def close(self) -> None: ...
