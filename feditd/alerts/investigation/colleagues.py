"""What a person's colleagues do: those of their team or, where that is too small, of the whole site.

Nothing says which of the two it was, or how many they are. Either would narrow down who the person is.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from functools import lru_cache
from typing import Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.findings.scores import scores
from feditd.alerts.investigation.past_days import read_days
from feditd.stream.days.evidence import LEAD_UP_DAYS
from feditd.stream.identity.pseudonyms import is_service
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.shard import Shard
from feditd.stream.vocabulary.behaviours import NUMBER, SINCE

SMALLEST_GROUP = 5
_SAMPLE = 24  # those with the lowest ids, which are hashes
_CANDIDATES = 500

Share = Literal["none", "few", "many", "most"]


class Comparison(BaseModel):
    share: Share  # of the colleagues who did it in the eight weeks up to the day
    share_that_day: Share | None  # of those who were active on it; none if they are too few
    usual: float | None  # the median of their usual counts; none if too few did it


def compare_with_colleagues(
    shards: Sequence[Shard], identities: Identities, person: int, day: int, behaviours: Collection[str], today: date
) -> dict[str, Comparison]:
    names = [name for name in behaviours if name in NUMBER]
    if not names or is_service(person):
        return {}
    first, entry = day - LEAD_UP_DAYS, identities.entry(person, today)
    # The `+ 0` has the database go through people in order, and stop early, rather than use the index of dates.
    active = sa.select(scores.c.person).where(
        scores.c.day + 0 >= first, scores.c.day + 0 <= day, scores.c.person != person
    )
    team = _teams(identities, today)[entry.team] if entry and entry.team else []
    with shards[0].archive.database.read() as connection:
        for among in (scores.c.person.in_(team[:_CANDIDATES]), ~is_service(scores.c.person)):
            group = connection.scalars(active.where(among).distinct().order_by("person").limit(_SAMPLE)).all()
            if len(group) >= SMALLEST_GROUP:
                break
    counts = read_days(shards, group, first, day).cells.group_by("person", "day", "behaviour")
    totals = counts.agg(pl.sum("count"), pl.min("vocabulary"))
    return {name: found for name in names if (found := _compare(totals, NUMBER[name], day))}


def _compare(totals: pl.DataFrame, behaviour: int, day: int) -> Comparison | None:
    known = totals.filter(pl.col("vocabulary") >= SINCE[behaviour])
    if (share := _share(known, behaviour)) is None:
        return None
    usual = known.filter(behaviour=behaviour).group_by("person").agg(pl.col("count").log1p().mean().exp() - 1)
    median = usual.select(pl.median("count").round()).item() if usual.height >= SMALLEST_GROUP else None
    return Comparison(share=share, share_that_day=_share(known.filter(day=day), behaviour), usual=median)


def _share(totals: pl.DataFrame, behaviour: int) -> Share | None:
    if (people := totals["person"].n_unique()) < SMALLEST_GROUP:
        return None
    share = totals.filter(behaviour=behaviour)["person"].n_unique() / people
    return "most" if share > 2 / 3 else "many" if share > 1 / 3 else "few" if share else "none"


@lru_cache(1)
def _teams(identities: Identities, on: date) -> dict[str, list[int]]:
    teams = defaultdict(list)
    for person in sorted(identities.listed() or ()):
        if (entry := identities.entry(person, on)) and entry.team and not is_service(person):
            teams[entry.team].append(person)
    return teams
