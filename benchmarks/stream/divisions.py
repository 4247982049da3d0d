"""A large site as many divisions, each simulated from a seed of its own. No two people are alike."""

from dataclasses import dataclass

import polars as pl

from benchmarks import crowd
from feditd.dates import DAY_S, to_day
from feditd.simulator import Plan
from feditd.stream.baselines.peers import SiteCounts, count_site
from feditd.stream.baselines.site_activity import SiteActivity, no_teams
from feditd.stream.days.classifier import Classifier
from feditd.stream.days.days import Days
from feditd.stream.events import without_null_columns
from feditd.stream.identity.resolver import Identities
from feditd.stream.state.records import DayKey, encode, pack_days

HISTORY_DAYS = 92  # from a Monday, so that the first timed events fall on a Tuesday
TODAY = to_day(Plan.first_day) + HISTORY_DAYS
SITE, _ = crowd.company_of(Plan(days=1))


@dataclass
class Division:
    accounts: dict[int, str]
    records: dict[DayKey, bytes]  # of the days before today
    site_counts: dict[int, SiteCounts]
    activity: SiteActivity
    events: pl.DataFrame  # from today on, each with its `local` time in seconds since today began


def simulate_division(seed: int, number: int, later_days: int, secret: bytes) -> Division:
    """Divisions have their own machines, addresses, files and colleagues, and share programs and well-known sites."""
    _, events = crowd.company_of(Plan(seed + number, days=HISTORY_DAYS + later_days, insiders=0.01))
    wall = pl.from_epoch("time").dt.convert_time_zone(SITE.timezone).dt.replace_time_zone(None).dt.epoch("s")
    events = events.with_columns(
        pl.col("user", "host") + f"-{number}",
        pl.col("address").str.replace(r"198\.1(\d)\.(\d+)\.(\d+)", f"3fff:{number}:$1$2:$3::1"),
        pl.col("target").str.replace(r"projects|colleague|site-", f"${{0}}{number}x"),
        local=wall - TODAY * DAY_S,
    )
    classifier = Classifier(SITE, Identities(SITE, secret))
    classified, accounts = classifier.classify(events.filter(pl.col("local") < 0).drop("local"), live=False)
    days = Days.fold(classified)
    keys = days.keys()
    return Division(
        dict(accounts["person", "user"].iter_rows()),
        dict(zip(keys.iter_rows(), map(encode, pack_days(keys, days)), strict=True)),
        count_site(days),
        SiteActivity.of(days, no_teams),
        without_null_columns(events.filter(pl.col("local") >= 0)),
    )
