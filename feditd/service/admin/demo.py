"""The demo's company: months of history to backfill, then a few days to stream."""

from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from feditd.alerts.incidents.assessment import reassess
from feditd.alerts.incidents.watchlists import watched
from feditd.config import Site
from feditd.config.alerts import PrivacySettings
from feditd.dates import DAY_S, to_day
from feditd.service.runtime import Runtime
from feditd.service.web.auth.accounts import add_account
from feditd.service.web.auth.credentials import issue
from feditd.simulator import Company, Plan, cloud, simulate
from feditd.simulator.sign_in_attacks import with_sign_in_attacks
from feditd.storage.database import upsert
from feditd.stream.vocabulary.behaviours import SOURCES

HISTORY_DAYS = 75
LIVE_DAYS = 7
_ACCOUNT = "demo"
# Simulated people do these innocently and often, so that a model learns that they can be innocent.
# Rules report a first time of each, which would bury the staged attacks.
_FIRST_TIMES = frozenset({cloud.RISKY_LOGON, cloud.DELEGATION, cloud.HIDING_RULE, cloud.MFA_REMOVED})


@dataclass(frozen=True)
class DemoCompany:
    company: Company
    history: pl.DataFrame
    live: pl.DataFrame

    @property
    def site(self) -> Site:
        """Whoever tries the demo is alone, so a reveal needs no second person."""
        return self.company.site.model_copy(update={"privacy": PrivacySettings(second_person=False)})


def simulate_demo(seed: int, people: int, today: date) -> DemoCompany:
    """Simulate a company whose last day is yesterday, and some of whose insiders act in its last week."""
    days = HISTORY_DAYS + LIVE_DAYS
    plan = Plan(
        seed,
        people,
        days,
        today - timedelta(days),
        insiders=0.12,
        attacks_begin=(HISTORY_DAYS - 6, days - 3),
        sources=frozenset({*SOURCES, cloud.SOURCE}),
        unlogged=_FIRST_TIMES,
    )
    company = with_sign_in_attacks(simulate(plan), seed, today - timedelta(LIVE_DAYS), today - timedelta(1))
    is_live = pl.col("time") >= to_day(today - timedelta(LIVE_DAYS)) * DAY_S
    return DemoCompany(company, company.events.filter(~is_live), company.events.filter(is_live))


def prepare_console(runtime: Runtime, simulated: DemoCompany) -> str:
    """Add an account, put privileged users on a watchlist, and return the code of a link that signs in."""
    add_account(runtime, "cli", _ACCOUNT, ["analyst", "privacy_officer"])
    privileged = simulated.history.filter(pl.col("action") == "privilege_use")["user"].unique()
    now = runtime.clock()
    row = {"watchlist": "privileged", "added_by": _ACCOUNT, "expires_at": now + 90 * DAY_S}
    with runtime.database.write() as connection:
        for person in map(runtime.identities.person, privileged):
            upsert(connection, watched, [{"person": person, **row}])
            reassess(connection, runtime.site, [person], now)
        return issue(connection, "link", _ACCOUNT, now + 7 * DAY_S)
