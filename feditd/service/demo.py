"""The demo's company: months of history to backfill, then a few days to stream."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from feditd.simulator import Company, Plan, simulate
from feditd.stream.days import to_day

HISTORY_DAYS = 75
LIVE_DAYS = 7


@dataclass(frozen=True)
class Story:
    company: Company
    history: pl.DataFrame
    live: pl.DataFrame


def tell(seed: int, people: int, today: date) -> Story:
    """Simulate a company whose last day is yesterday, and some of whose insiders act in its last week."""
    days = HISTORY_DAYS + LIVE_DAYS
    plan = Plan(seed, people, days, today - timedelta(days), insiders=0.12, attacks_begin=(HISTORY_DAYS - 6, days - 3))
    company = simulate(plan)
    is_live = pl.col("time") >= to_day(today - timedelta(LIVE_DAYS)) * 86_400
    return Story(company, company.events.filter(~is_live), company.events.filter(is_live))
