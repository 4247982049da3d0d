"""A rule on events against archived ones, which were counted without it."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import polars as pl

from feditd.alerts.findings.rules import Context, Rule
from feditd.alerts.rules.event_columns import OF_FIELD
from feditd.alerts.rules.history import History
from feditd.stream.days.classifier import ARCHIVED, with_columns_of
from feditd.stream.days.days import KEY
from feditd.stream.rules.conditions import Condition
from feditd.stream.rules.matcher import Matcher
from feditd.stream.rules.matches import Matches


def columns_read(rule: Rule, condition: Condition) -> set[str]:
    """Return the columns of the archive that `matches_of` needs."""
    compared = {OF_FIELD[name] for name in rule.columns if name in OF_FIELD}
    return {*KEY, "second", "behaviours", "failed"} | condition.columns | compared


def matches_of(
    rule: Rule, condition: Condition, parts: Iterable[pl.DataFrame], hash_value: Callable[[str], int]
) -> Matches:
    """Match archived events, which come in any parts."""
    matcher, found = Matcher({rule.hit.name: rule.settings}, hash_value), [Matches()]
    for events in parts:
        found.append(Matches.of(matcher.with_matches(with_columns_of(ARCHIVED, condition.matching(events)))))
    both = Matches.merge(found)
    return replace(both, rows=both.rows.filter(condition=condition.id))


def as_if_counted(context: Context, condition: Condition, tried: Matches) -> Context:
    """Put `tried` in the place of what is stored for the condition, for the days and for their history."""

    def with_tried(stored: Matches) -> Matches:
        others = replace(stored, rows=stored.rows.filter(pl.col("condition") != condition.id))
        return Matches.merge([others, tried])

    def read_history(asked: pl.DataFrame) -> History:
        stored = context.read_history(asked)
        return replace(stored, matches=with_tried(stored.matches))

    return context._replace(matches=with_tried(context.matches), read_history=read_history)
