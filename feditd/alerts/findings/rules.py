"""Rules: conditions in Polars SQL on days, on single events and on addresses, which run beside the model."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from feditd.alerts.rules.day_columns import DAY_COLUMNS, OF_BEHAVIOUR, day_columns
from feditd.alerts.rules.event_columns import EVENT_COLUMNS, FROM_HISTORY, with_history, without_history
from feditd.alerts.rules.history import History, ReadHistory
from feditd.alerts.rules.person_columns import PERSON_COLUMNS, Watchlists, person_columns
from feditd.alerts.rules.sharing import ADDRESS_COLUMNS, SHARED_USES, VALUE_KEY
from feditd.config.alerts import RuleSettings
from feditd.config.feeds import Severity
from feditd.detector.scoring.reasons import Reason, seen_today
from feditd.errors import InputError
from feditd.stream.baselines.features import Deviations
from feditd.stream.columnar.grouping import find
from feditd.stream.days.days import KEY
from feditd.stream.identity.resolver import Identities
from feditd.stream.rules.conditions import Condition, condition_of
from feditd.stream.rules.definitions import enabled_rules
from feditd.stream.rules.matches import Matches
from feditd.stream.rules.sql import compile_sql
from feditd.stream.vocabulary.behaviours import BEHAVIOURS

_ON_DAYS = pl.Schema(DAY_COLUMNS | PERSON_COLUMNS)
COLUMNS = pl.Schema(_ON_DAYS | EVENT_COLUMNS)
# With these, a condition can be true or false because a column is null, and change once it is filled in.
_SEES_NULLS = re.compile(r"(?i)\b(?:is|isnull|notnull|case|if|ifnull|nullif|coalesce|greatest|least|concat\w*)\b|<=>")


class RuleHit(BaseModel):
    name: str
    title: str
    severity: Severity
    technique: str | None = None  # in MITRE ATT&CK


@dataclass(frozen=True, eq=False)
class Rule:
    hit: RuleHit
    settings: RuleSettings
    test: pl.Expr  # its `when`
    condition: Condition | None  # if it is on events
    behaviours: frozenset[str]  # that it looks at; of a rule that holds, those of the events that it matched

    @property
    def is_on_addresses(self) -> bool:
        return self.settings.subject == "address"

    @cached_property
    def columns(self) -> set[str]:
        return set(self.test.meta.root_names())

    @cached_property
    def is_monotonic(self) -> bool:
        """Whether `test`, if true or false while some columns are null, is so for all values of those."""
        return not _SEES_NULLS.search(self.settings.when or "")

    @property
    def when(self) -> str:
        """All that must hold, for a reader."""
        if self.settings.is_on_days:
            return self.settings.when or ""
        keys = self.settings.model_dump(include={"products", "operations", "behaviours", "event", "unless", "when"})
        texts = {key: value if isinstance(value, str) else ", ".join(value) for key, value in keys.items() if value}
        return "; ".join(f"{key}: {' '.join(text.split())}" for key, text in texts.items())


Hits = dict[tuple[int, int], list[Rule]]  # by subject and day


class Context(NamedTuple):
    """What rules see beside the days' behaviours."""

    identities: Identities | None = None
    matches: Matches = Matches()  # of those days
    read_history: ReadHistory = lambda _: History()
    uses: pl.DataFrame = SHARED_USES.to_frame()  # of those days
    watchlists: Watchlists | None = None


class Rules:
    def __init__(self, configured: Mapping[str, RuleSettings]) -> None:
        """The pack, with a site's changes. Raises `InputError` for a rule that cannot run."""
        self.rules = [compile_rule(name, rule) for name, rule in enabled_rules(configured).items()]

    def match(self, deviations: Deviations, context: Context | None = None) -> Hits:
        return match(self.rules, deviations, context or Context())

    def match_addresses(self, totals: pl.DataFrame) -> tuple[pl.DataFrame, Hits]:
        """Return the totals of addresses and dates with `raised`, and the rules that hold."""
        rules, failing = [rule for rule in self.rules if rule.is_on_addresses], totals.filter(pl.col("failures") > 0)
        hits = _hits(rules, failing[VALUE_KEY.names()], _tested(rules, failing))
        raised = find(totals, pl.DataFrame(list(hits), VALUE_KEY, orient="row"), VALUE_KEY) >= 0
        return totals.with_columns(raised=raised), hits


def match(rules: Sequence[Rule], deviations: Deviations, context: Context) -> Hits:
    """Return those of the rules on days and on events that hold, in their order."""
    keys, present = deviations.days[KEY.names()], set(context.matches.rows["condition"].unique())
    on_days = [rule for rule in rules if rule.settings.is_on_days]
    on_events = [rule for rule in rules if rule.condition and rule.condition.id in present]
    columns = {name for rule in (*on_days, *on_events) for name in rule.columns}
    days = day_columns(deviations, columns).hstack(
        person_columns(keys, columns, context.identities, context.watchlists)
    )
    found = _hits(on_days, keys, _tested(on_days, days))
    if on_events:
        for key, theirs in _match_events(on_events, keys, days, context).items():
            found.setdefault(key, []).extend(theirs)
    return found


def _match_events(rules: Sequence[Rule], keys: pl.DataFrame, days: pl.DataFrame, context: Context) -> Hits:
    """History is slow to read, so it is read only for the matches on which a rule is undecided without it."""
    every, columns = context.matches.only(keys).rows, {name for rule in rules for name in rule.columns}
    rows = every.filter(pl.col("condition").is_in({rule.condition.id for rule in rules if rule.condition}))
    places = find(rows, keys, KEY)
    rows = rows.hstack([column.gather(places) for column in days if column.name in columns])
    rows = without_history(rows, every, context.uses, columns)
    tests = _tested(rules, rows)
    found = _held(rules, rows, tests)
    undecided = {
        rule: tests[rule.hit.name].is_null() if rule.is_monotonic else rows["condition"] == rule.condition.id
        for rule in rules
        if rule.condition
        and rule.columns & FROM_HISTORY
        and (tests[rule.hit.name].has_nulls() or not rule.is_monotonic)
    }
    if undecided and context.identities:
        asked = rows.filter(np.any([which.to_numpy() for which in undecided.values()], axis=0))
        columns = {name for rule in undecided for name in rule.columns}
        asked = with_history(asked, every, context.read_history(asked), context.identities.hash_value, columns)
        for rule, held in _held(list(undecided), asked, _tested(list(undecided), asked)).items():
            found[rule] = found[rule] | held if rule.is_monotonic else held
    hits: Hits = {}
    for rule in rules:
        for key, theirs in itertools.groupby(sorted(found[rule]), lambda match: (match[0], match[1])):
            behaviours = _behaviours_in(rule.test) | {BEHAVIOURS[number].name for *_, number in theirs}
            hits.setdefault(key, []).append(replace(rule, behaviours=behaviours))
    return hits


def _held(rules: Sequence[Rule], rows: pl.DataFrame, tests: pl.DataFrame) -> dict[Rule, set[tuple[int, int, int]]]:
    """Return the person, day and behaviour of the matches for which each rule holds."""
    shown, passed = rows[[*KEY, "behaviour"]], {rule: tests[rule.hit.name] for rule in rules}
    return {rule: set(shown.filter(test).iter_rows()) if test.any() else set() for rule, test in passed.items()}


def _tested(rules: Sequence[Rule], rows: pl.DataFrame) -> pl.DataFrame:
    """Return a column for each rule. One on events is false for the matches of another condition."""
    tests = {
        rule.hit.name: (pl.col("condition") == rule.condition.id) & rule.test if rule.condition else rule.test
        for rule in rules
    }
    tested = rows.lazy().with_columns(test.alias(f"rule:{name}") for name, test in tests.items())
    tested = tested.select(pl.col(f"rule:{name}").alias(name) for name in tests)
    return tested.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def _hits(rules: Sequence[Rule], keys: pl.DataFrame, tests: pl.DataFrame) -> Hits:
    found: Hits = {}
    for rule in rules:
        for key in keys.filter(tests[rule.hit.name]).iter_rows() if tests[rule.hit.name].any() else ():
            found.setdefault(key, []).append(rule)
    return found


def rule_reasons(seen: Sequence[dict[str, Any]], reasons: Sequence[Reason], rules: Sequence[Rule]) -> list[Reason]:
    """Describe the behaviours that rules looked at, where the model's reasons do not."""
    named = {name for rule in rules for name in rule.behaviours} - {reason.behaviour for reason in reasons}
    return [seen_today(row, 0) for row in seen if BEHAVIOURS[row["behaviour"]].name in named]


@lru_cache(1024)
def compile_rule(name: str, rule: RuleSettings) -> Rule:
    """Raises `InputError` if it cannot run."""
    key = f"rules.{name}.when"
    if rule.subject == "address" and rule.is_on_events:
        raise InputError(f"rules.{name}: a rule on addresses takes only the condition 'when'")
    if not (rule.when or rule.is_on_events):
        raise InputError(f"{key} is missing")
    if rule.subject == "address":
        schema, each = ADDRESS_COLUMNS, "address, such as 'accounts_failed >= 5'"
    else:
        schema, each = COLUMNS if rule.is_on_events else _ON_DAYS, "day, such as 'upload > 10'"
    test = compile_sql(key, rule.when, schema, each) if rule.when else pl.lit(True)
    title = rule.title or name.replace("_", " ").capitalize()
    hit = RuleHit(name=name, title=title, severity=rule.severity or "medium", technique=rule.technique)
    condition = condition_of(name, rule) if rule.is_on_events else None
    return Rule(hit, rule, test, condition, _behaviours_in(test) | {*rule.behaviours})


def _behaviours_in(test: pl.Expr) -> frozenset[str]:
    columns = ("failed_logon" if name == "failures" else name for name in test.meta.root_names())
    return frozenset(OF_BEHAVIOUR[column][0] for column in columns if column in OF_BEHAVIOUR)
