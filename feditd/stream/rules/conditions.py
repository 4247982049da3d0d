"""Conditions: the part of a rule that looks at one event and at nothing else."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import polars as pl
from xxhash import xxh3_64_intdigest

from feditd.config.alerts import RuleSettings
from feditd.errors import InputError
from feditd.stream.columnar.distinct import each_distinct
from feditd.stream.events import EVENT
from feditd.stream.rules.sql import compile_sql
from feditd.stream.vocabulary.behaviours import NUMBER

# Each column that a condition may name, from the columns of an archived event.
_COLUMNS = (
    {name: pl.col(name) for name in EVENT if name not in ("line", "time", "zoned")}
    | {name: pl.col("behaviours").bin.contains(bytes([number])) for name, number in NUMBER.items()}
    | {
        "action": pl.col("action").cast(pl.String),
        "blocked": pl.col("blocked").fill_null(False),
        "hour": pl.col("second") // 3600,
        "weekday": pl.col("day").cast(pl.Date).dt.weekday(),
    }
)
_SOURCE = pl.Schema(EVENT | {"behaviours": pl.Binary(), "second": pl.Int32(), "day": pl.Int32()})
_SCHEMA = _SOURCE.to_frame().select(**_COLUMNS).schema
_EACH = "event, such as \"country = 'NL'\""


@dataclass(frozen=True, eq=False)
class Condition:
    """An event matches if it has one of each of the three lists that is not empty, and passes `test`."""

    id: int  # stored with the matches
    products: frozenset[str]
    operations: frozenset[str]  # in lower case
    behaviours: frozenset[str]
    test: pl.Expr | None

    @property
    def named(self) -> set[str]:
        """The columns that `test` names."""
        return set() if self.test is None else set(self.test.meta.root_names())

    @property
    def columns(self) -> set[str]:
        """The columns of an archived event that `matching` reads."""
        lists = {"product": self.products, "operation": self.operations, "behaviours": self.behaviours}
        tested = {column for name in self.named for column in _COLUMNS[name].meta.root_names()}
        return tested | {column for column, values in lists.items() if values}

    def selects(self, product: str | None, operation: str | None, behaviours: bytes) -> bool:
        """Whether the lists leave such an event to the test."""
        return (
            (not self.products or product in self.products)
            and (not self.operations or (operation or "").lower() in self.operations)
            and (not self.behaviours or any(NUMBER[name] in behaviours for name in self.behaviours))
        )

    def matching(self, events: pl.DataFrame) -> pl.DataFrame:
        """Return the archived events that match."""
        if self.products:
            events = events.filter(pl.col("product").is_in(self.products))
        if self.behaviours:
            events = events.filter(pl.any_horizontal(_COLUMNS[name] for name in self.behaviours))
        if self.operations:
            events = events.filter(each_distinct(events["operation"], str.lower).is_in(self.operations))
        return events if self.test is None else events.filter(tested(events, [self]).to_series())


def tested(events: pl.DataFrame, conditions: Collection[Condition]) -> pl.DataFrame:
    """Return whether each event passes the test of each of `conditions`, which must all have one."""
    named = {name: _COLUMNS[name] for condition in conditions for name in condition.named}
    tests = {str(one.id): one.test.fill_null(False) for one in conditions if one.test is not None}
    columns = events.lazy().with_columns(**named).with_columns(**tests).select(*tests)
    return columns.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def condition_of(name: str, rule: RuleSettings) -> Condition:
    """Raises `InputError` if it cannot run."""
    selection = rule.products, rule.operations, rule.behaviours, rule.event, rule.unless
    return _BUILT_IN.get(selection) or _compile(name, *selection)


@lru_cache(1024)
def _compile(
    name: str,
    products: tuple[str, ...],
    operations: tuple[str, ...],
    behaviours: tuple[str, ...],
    event: str | None,
    unless: str | None,
) -> Condition:
    if unknown := set(behaviours) - NUMBER.keys():
        raise InputError(f"rules.{name}.behaviours: there is no behaviour {min(unknown)!r}")
    tests = [compile_sql(f"rules.{name}.event", event, _SCHEMA, _EACH)] if event else []
    tests += [~compile_sql(f"rules.{name}.unless", unless, _SCHEMA, _EACH).fill_null(False)] if unless else []
    # The id is of the name alone, so that a rule's findings and its count of earlier days outlast a change to it.
    return Condition(
        xxh3_64_intdigest(name.encode()) >> 1,
        frozenset(products),
        frozenset(map(str.lower, operations)),
        frozenset(behaviours),
        pl.all_horizontal(tests) if tests else None,
    )


# These are matched whatever the rules are. A rule that selects the same events shares their stored matches.
_PASSED = (), (), ("logon", "network_logon"), "address IS NOT NULL", None
_FAILED = (), (), ("failed_logon", "denied_mfa"), "address IS NOT NULL", None
SIGN_IN, FAILED_SIGN_IN = _compile("a sign-in", *_PASSED), _compile("a failed sign-in", *_FAILED)
_BUILT_IN: dict[tuple[object, ...], Condition] = {_PASSED: SIGN_IN, _FAILED: FAILED_SIGN_IN}
