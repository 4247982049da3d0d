"""What a rule on events may ask of a match: how it stands among the day's, among colleagues', and in history."""

from collections.abc import Callable, Collection

import polars as pl

from feditd.alerts.rules.history import History
from feditd.alerts.rules.sharing import SHARED_FIELDS, SHARING
from feditd.alerts.rules.travel import travel_kmh
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import KEY
from feditd.stream.rules.conditions import FAILED_SIGN_IN, SIGN_IN
from feditd.stream.rules.matches import COMPARED
from feditd.stream.vocabulary.behaviours import NUMBER

KNOWN_AFTER_DAYS = 5  # with a field, before a value of it can be new

_PER_FIELD = {"_distinct": pl.Int64(), "_days": pl.Int64(), "_new": pl.Boolean()}
# Each column that tells of one field, with that field. It is 0 or false for an event without the field.
OF_FIELD = (
    {name + ending: name for name in COMPARED for ending in _PER_FIELD}
    | {f"{name}_{ending}": name for name in SHARED_FIELDS for ending in SHARING}
    | {"travel_kmh": "country", "failures": "address", "failures_per_hour": "address"}
    | {"address_of_own_device": "address"}
)
EVENT_COLUMNS = pl.Schema(
    {name + ending: dtype for name in COMPARED for ending, dtype in _PER_FIELD.items()}
    | {f"{name}_{ending}": dtype for name in SHARED_FIELDS for ending, dtype in SHARING.items()}
    | dict.fromkeys(("events", "earlier_days", "idle_days", "failures"), pl.Int64())
    | dict.fromkeys(("travel_kmh", "failures_per_hour"), pl.Float64())
    | {"address_of_own_device": pl.Boolean()}
)
FROM_HISTORY = {"earlier_days", "idle_days", "travel_kmh", "address_of_own_device"}
FROM_HISTORY |= {name + ending for name in COMPARED for ending in ("_days", "_new")}
_OF_DAY = [*KEY, "condition"]
_SHORTEST_S = 60


def without_history(
    rows: pl.DataFrame, every: pl.DataFrame, uses: pl.DataFrame, columns: Collection[str]
) -> pl.DataFrame:
    """Add `columns` to matches. One that needs history is null. `every` has all the matches of their days."""
    added = {"events": pl.col("count").cast(pl.Int64).sum().over(_OF_DAY)}
    for name in COMPARED:
        added[f"{name}_distinct"] = pl.col(name).filter(pl.col(name) != 0).n_unique().over(_OF_DAY)
    for column in FROM_HISTORY:
        added[column] = pl.when(pl.col(OF_FIELD[column]) == 0).then(0) if column in OF_FIELD else pl.lit(None)
    rows = rows.with_columns(
        how.cast(EVENT_COLUMNS[name]).alias(name) for name, how in added.items() if name in columns
    )
    for name in SHARED_FIELDS:
        named = {ending: f"{name}_{ending}" for ending in SHARING}
        if any(column in columns for column in named.values()):
            theirs = uses.filter(failures=0).select(*KEY, "value", *SHARING).rename({"value": name} | named)
            rows = rows.join(theirs, on=[*KEY, name], how="left").with_columns(
                pl.col(*named.values()).fill_null(strategy="zero")
            )
    return _with_failures(rows, every) if {"failures", "failures_per_hour"} & {*columns} else rows


def with_history(
    rows: pl.DataFrame,
    every: pl.DataFrame,
    history: History,
    hash_value: Callable[[str], int],
    columns: Collection[str],
) -> pl.DataFrame:
    """Fill in what `without_history` left null."""
    rows = history.windows(rows)
    added = {"idle_days": (rows["day"] - rows["previous"]).fill_null(0)}
    if "earlier_days" in columns:
        added["earlier_days"] = pl.Series(history.days_with_condition(rows))
    for name in COMPARED:
        if f"{name}_days" in columns or f"{name}_new" in columns:
            days = added[f"{name}_days"] = pl.Series(history.days_with_value(rows, name))
            is_known = pl.Series(history.days_with_field(rows, name) >= KNOWN_AFTER_DAYS)
            added[f"{name}_new"] = (days == 0) & is_known & (rows[name] != 0)
    if "address_of_own_device" in columns:
        sign_ins = history.windows(every.filter(condition=SIGN_IN.id).join(rows, on=[*KEY], how="semi"))
        own = sign_ins.filter(history.days_with_value(sign_ins, "device") > 0)
        added["address_of_own_device"] = pl.Series(find(rows, own, [*KEY, "address"]) >= 0)
    if "travel_kmh" in columns:
        others = every.with_columns(of_day="day"), history.matches.rows.with_columns(of_day=pl.col("day") + 1)
        added["travel_kmh"] = travel_kmh(rows, pl.concat(others), hash_value)
    return rows.with_columns(values.cast(EVENT_COLUMNS[name]).alias(name) for name, values in added.items())


def _with_failures(rows: pl.DataFrame, every: pl.DataFrame) -> pl.DataFrame:
    """Count the day's failed logons from each match's address, if they began before its last event."""
    failed = every.filter(condition=FAILED_SIGN_IN.id, behaviour=NUMBER["failed_logon"])
    span = (pl.max("last") - pl.min("first")).clip(_SHORTEST_S)
    count = pl.col("count").cast(pl.Int64).sum()
    failed = failed.group_by(*KEY, "address").agg(
        failures=count, failures_per_hour=count * 3600 / span, began=pl.min("first")
    )
    counted = pl.when(pl.col("began") <= pl.col("last")).then(pl.col("failures", "failures_per_hour")).otherwise(0)
    return rows.join(failed, on=[*KEY, "address"], how="left").with_columns(counted).drop("began")
