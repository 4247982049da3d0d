"""Drift: whether the last week's scores are distributed like those of the four weeks before."""

import itertools
import math
from collections.abc import Collection
from datetime import date

import msgspec
import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel

from feditd.alerts.findings.scores import scores
from feditd.dates import to_date
from feditd.stream.state.archive import Checkpoint, shards

EDGES = (0.00001, 0.0001, 0.001, 0.01, 0.1, 0.5, 0.9)
DRIFTED_PSI = 0.25
FEWEST_DAYS = 200  # with fewer, chance alone gives a high index
_RECENT_DATES, _REFERENCE_DATES = 7, 28
_MOST_PEOPLE = 2000
_FLAG_RATE_FACTOR, _STANDARD_ERRORS = 3, 4


class Window(BaseModel):
    first: date
    last: date
    days: int
    flag_rate: float
    shares: list[float]  # of the days, below the first edge, between each two, and above the last


class Drift(BaseModel):
    model: str
    psi: float  # the population stability index
    drifted: bool
    recent: Window
    reference: Window
    edges: list[float]


def measure_drift(connection: sa.Connection, today: int, hidden: Collection[int] = ()) -> Drift | None:
    """Compare whole dates up to `today` that one model scored, or return `None` while there are too few of them."""
    today = min(today, max(_plausible_dates(connection), default=today))
    latest = connection.scalar(sa.select(sa.func.max(scores.c.day)).where(scores.c.day <= today))
    if latest is None:
        return None
    counts = _counts(connection, latest - _RECENT_DATES - _REFERENCE_DATES, latest - 1, hidden)
    # A new model shifts the scores on purpose, and the few older days that it has rescored are no fair sample.
    counts = counts.filter(2 * pl.col("days").sum().over("day", "model") > pl.col("days").sum().over("day"))
    counts = counts.filter(pl.col("model") == pl.col("model").sort_by("day").last())
    is_recent = pl.col("day") >= latest - _RECENT_DATES
    if min(counts.filter(part)["days"].sum() for part in (is_recent, ~is_recent)) < FEWEST_DAYS:
        return None
    recent, reference = _window(counts.filter(is_recent)), _window(counts.filter(~is_recent))
    # The same floor in both windows, so that a bin which is empty in both adds nothing.
    now, before = (np.maximum(w.shares, 0.5 / min(recent.days, reference.days)) for w in (recent, reference))
    psi = float(((now - before) * np.log(now / before)).sum())
    return Drift(
        model=counts["model"][0],
        psi=psi,
        drifted=psi > DRIFTED_PSI or _flag_rate_shifted(recent, reference),
        recent=recent,
        reference=reference,
        edges=list(EDGES),
    )


def _plausible_dates(connection: sa.Connection) -> list[int]:
    """Return each source's latest date from the checkpoints, since `feditd model drift` cannot read hot state."""
    stored = (
        msgspec.msgpack.decode(data, type=Checkpoint) for data in connection.scalars(sa.select(shards.c.checkpoint))
    )
    return [day for checkpoint in stored for day in (checkpoint.progress.last_heard or {}).values()]


def _counts(connection: sa.Connection, first: int, last: int, hidden: Collection[int]) -> pl.DataFrame:
    """Person ids are hashes, so those below a bound are a fair sample of a large site."""
    c = scores.c
    bound = sa.select(c.person).where(c.day.between(first, last)).distinct().order_by(c.person).offset(_MOST_PEOPLE)
    above = zip(itertools.count(), EDGES)
    bins = sa.select(
        c.day, c.model, c.flagged, sa.case(*((c.score < e, n) for n, e in above), else_=len(EDGES)).label("bin")
    )
    bins = bins.where(c.day.between(first, last), c.person < (connection.scalar(bound.limit(1)) or 2**63 - 1))
    binned = bins.where(c.person.not_in(hidden)).subquery()
    rows = connection.execute(sa.select(binned, sa.func.count()).group_by(*binned.c))
    schema = {"day": pl.Int32, "model": pl.String, "flagged": pl.Boolean, "bin": pl.Int64, "days": pl.Int64}
    return pl.DataFrame(list(map(tuple, rows)), schema, orient="row")


def _window(counts: pl.DataFrame) -> Window:
    days, dates = counts["days"].to_numpy(), counts["day"].to_numpy()
    return Window(
        first=to_date(int(dates.min())),
        last=to_date(int(dates.max())),
        days=int(days.sum()),
        flag_rate=days[counts["flagged"].to_numpy()].sum() / days.sum(),
        shares=(np.bincount(counts["bin"].to_numpy(), days, len(EDGES) + 1) / days.sum()).tolist(),
    )


def _flag_rate_shifted(recent: Window, reference: Window) -> bool:
    """Flags are too rare to move the index, and they are what analysts see."""
    low, high = sorted((recent.flag_rate, reference.flag_rate))
    pooled = (recent.flag_rate * recent.days + reference.flag_rate * reference.days) / (recent.days + reference.days)
    error = math.sqrt(pooled * (1 - pooled) * (1 / recent.days + 1 / reference.days))
    return high > _FLAG_RATE_FACTOR * low and high - low > _STANDARD_ERRORS * error
