"""Addresses and devices across accounts. A *use* is one account's sign-ins with one of them on one date."""

import polars as pl

from feditd.alerts.rules.history import ReadHistory
from feditd.stream.days.days import KEY
from feditd.stream.rules.conditions import FAILED_SIGN_IN, SIGN_IN
from feditd.stream.rules.matches import Matches

SHARED_FIELDS = ("address", "device")
LOOKBACK_DAYS = 30
OWN_AFTER_DAYS = 3  # on which an account got in from an address
# Counts of people stop here, so that an office's next sign-in has nobody else's day looked at again.
MOST_PEOPLE = 10

VALUE_KEY = pl.Schema({"value": pl.Int64, "day": pl.Int32})
USES = pl.Schema(KEY | {"value": pl.Int64(), "failures": pl.Int64()})  # a use without failures is one that passed
SHARING = pl.Schema({"people": pl.Int64, "colleagues": pl.Int64, "raised": pl.Boolean})  # see `with_sharing`
SHARED_USES = pl.Schema(USES | SHARING)
ADDRESS_COLUMNS = pl.Schema(dict.fromkeys(("accounts_failed", "accounts_passed", "failures"), pl.Int64))
TOTALS = pl.Schema(VALUE_KEY | ADDRESS_COLUMNS | {"raised": pl.Boolean()})  # `raised` by a rule on addresses
# No totals are kept of what only one account used.
IS_SHARED = pl.col("accounts_failed") + pl.col("accounts_passed") >= 2


def uses_of(matches: Matches, read_history: ReadHistory) -> pl.DataFrame:
    """Failures count only from an address that is not the account's own, and from which it did not get in that day.

    That leaves out typing errors, and a phone at the office that retries an old password.
    """
    passed = matches.rows.filter(condition=SIGN_IN.id)
    passed = pl.concat(passed.select(*KEY, value=name) for name in SHARED_FIELDS).filter(pl.col("value") != 0).unique()
    failed = matches.rows.filter(condition=FAILED_SIGN_IN.id)
    failed = failed.group_by(*KEY, "address").agg(failures=pl.col("count").cast(pl.Int64).sum())
    failed = failed.join(passed, left_on=[*KEY, "address"], right_on=[*KEY, "value"], how="anti")
    if failed.height:
        history = read_history(failed)
        failed = failed.filter(history.days_with_value(history.windows(failed), "address") < OWN_AFTER_DAYS)
    return pl.concat([passed.with_columns(failures=pl.lit(0, pl.Int64)), failed.rename({"address": "value"})])


def totals_of(uses: pl.DataFrame) -> pl.DataFrame:
    failed = pl.col("failures") > 0
    totals = uses.group_by(*VALUE_KEY).agg(
        accounts_failed=failed.sum(), accounts_passed=(~failed).sum(), failures=pl.sum("failures")
    )
    return totals.cast(ADDRESS_COLUMNS).filter(IS_SHARED)


def with_sharing(asked: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Add to each `value` and `day` how many `people` passed with it, the most `colleagues` that did on one of the
    dates before, and whether it was `raised` on any of these dates.
    """
    totals = totals.join(asked, on="value", how="semi")
    passed = pl.col("accounts_passed").fill_null(0).clip(0, MOST_PEOPLE)
    dates = pl.concat([asked[VALUE_KEY.names()].join(totals, on="value", how="semi"), totals[VALUE_KEY.names()]])
    dates = dates.unique().join(totals, on=[*VALUE_KEY], how="left").sort(*VALUE_KEY)
    several, raised = pl.when(passed > 1).then(passed).otherwise(0), pl.col("raised").fill_null(False).cast(pl.Int32)
    found = dates.select(
        *VALUE_KEY,
        people=passed.clip(1),
        colleagues=several.rolling_max_by("day", f"{LOOKBACK_DAYS}i", closed="left").over("value"),
        raised=raised.rolling_max_by("day", f"{LOOKBACK_DAYS}i", closed="both").over("value") > 0,
    )
    return asked.join(found, on=[*VALUE_KEY], how="left", maintain_order="left").with_columns(
        pl.col("people").fill_null(1), pl.col("colleagues").fill_null(0), pl.col("raised").fill_null(False)
    )
